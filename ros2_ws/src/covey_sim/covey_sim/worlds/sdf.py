"""Fills a world of sim_worlds/ for one flight."""

import math
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from covey.files import write_atomic
from covey.tasks.base import Marker
from covey.tasks.registry import BUILT_IN
from covey_sim.worlds.props import Pose, Props, marker_models
from covey_sim.worlds.world import Ring, World

WORLDS = Path(__file__).parents[1] / "data" / "sim_worlds"
TASK_WORLDS = tuple(task for task in BUILT_IN if (WORLDS / f"{task}.sdf").exists())

_KINDS = ("target", "node", "passenger", "vertiport")
_STATUS_COLOURS = {"idle": "0.95 0.45 0.1", "served": "0.1 0.6 0.95", "out": "0.15 0.15 0.15"}
_FENCE_COLOUR, _KEEP_OUT_COLOUR, _PAD_COLOUR = "0.95 0.85 0.2", "0.85 0.1 0.1", "0.85 0.85 0.85"


def world_name(world: World) -> str:
    return world.task if world.task in TASK_WORLDS else "plain"


def quadrotor(name: str, pose: Pose) -> Element:
    return _copy(_read("quadrotor"), name, pose)


def included_model(uri: str, name: str, pose: Pose) -> Element:
    include = Element("include")
    SubElement(include, "uri").text = uri
    SubElement(include, "name").text = name
    _place(include, pose)
    return include


def fill(world: World, vehicles: Iterable[Element], step_s: float, speed: float) -> Element:
    """The <world> element for this flight. A `speed` of 0 means as fast as it can."""
    root = _read(world_name(world))
    kinds = {model.attrib["name"]: model for model in _read("plain").findall("model")}
    for model in root.findall("model"):
        if model.attrib["name"] in _KINDS:
            kinds[model.attrib["name"]] = model
            root.remove(model)
    settings = {"max_step_size": step_s, "real_time_factor": speed}
    settings |= zip(("latitude_deg", "longitude_deg", "elevation"), world.origin, strict=True)
    for tag, value in settings.items():
        next(root.iter(tag)).text = str(float(value))

    root.extend(vehicles)
    props = Props(world.scene)
    for name, marker, status in marker_models(world.scene):
        model = _copy(kinds.get(marker.kind, kinds["target"]), name, props.poses[name])
        _dress(model, marker, status)
        root.append(model)
    for name in props.dashes:
        _shape(
            _scenery(root, name, props.poses[name]), _STATUS_COLOURS["served"], "box", size="1.5 0.25 0.25"
        )

    site = _scenery(root, "site", (0, 0, 0, 0, 0))
    for east, north, *_ in world.pads_enu_m:
        _shape(site, _PAD_COLOUR, "cylinder", (east, north, 0.01, 0, 0), radius=0.7, length=0.02)
    _walls(site, world.fence_enu_m, _FENCE_COLOUR, height_m=1, transparency=0)
    for ring in world.keep_outs_enu_m:
        _walls(site, ring, _KEEP_OUT_COLOUR, height_m=15, transparency=0.6)
    return root


def write(root: Element, path: Path) -> Path:
    document = Element("sdf", version="1.9")
    document.append(root)
    ElementTree.indent(document)
    write_atomic(path, ElementTree.tostring(document, encoding="utf-8", xml_declaration=True))
    return path


def _read(file: str) -> Element:
    return ElementTree.parse(WORLDS / f"{file}.sdf").getroot()[0]


def _copy(original: Element, name: str, pose: Pose) -> Element:
    model = deepcopy(original)
    model.set("name", name)
    for old_pose in model.findall("pose"):
        model.remove(old_pose)
    _place(model, pose)
    return model


def _dress(model: Element, marker: Marker, status: str) -> None:
    for visual in model.iter("visual"):
        if visual.attrib["name"].startswith("status"):
            for colour in visual.iterfind("material/*"):
                colour.text = f"{_STATUS_COLOURS[status]} 1"
    if marker.radius:
        link, colour_text = next(model.iter("link")), _STATUS_COLOURS[status]
        disc = _shape(link, colour_text, "cylinder", (0, 0, 0.03, 0, 0), radius=marker.radius, length=0.02)
        SubElement(disc, "transparency").text = "0.75"


def _walls(link: Element, ring: Ring, colour: str, height_m: float, transparency: float) -> None:
    corners = [(corner[0], corner[1]) for corner in ring]
    for start, end in zip(corners, corners[1:] + corners[:1], strict=True):
        if length_m := math.dist(start, end):
            yaw = math.atan2(end[1] - start[1], end[0] - start[0])
            pose = ((start[0] + end[0]) / 2, (start[1] + end[1]) / 2, height_m / 2, 0, yaw)
            wall = _shape(link, colour, "box", pose, size=f"{length_m:.3f} 0.2 {height_m}")
            SubElement(wall, "transparency").text = str(transparency)


def _scenery(root: Element, name: str, pose: Pose) -> Element:
    """A model that nothing collides with; returns its link."""
    model = SubElement(root, "model", name=name)
    SubElement(model, "static").text = "true"
    _place(model, pose)
    return SubElement(model, "link", name="body")


def _shape(link: Element, colour: str, kind: str, pose: Pose = (0, 0, 0, 0, 0), **sizes: object) -> Element:
    visual = SubElement(link, "visual", name=f"shape_{len(link)}")
    _place(visual, pose)
    shape = SubElement(SubElement(visual, "geometry"), kind)
    for tag, size in sizes.items():
        SubElement(shape, tag).text = str(size)
    material = SubElement(visual, "material")
    for tag in ("ambient", "diffuse"):
        SubElement(material, tag).text = f"{colour} 1"
    return visual


def _place(element: Element, pose: Pose) -> None:
    east, north, up, pitch, yaw = pose
    SubElement(element, "pose").text = f"{east:.4f} {north:.4f} {up:.4f} 0 {pitch:.4f} {yaw:.4f}"
