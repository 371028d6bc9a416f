"""An explanation as a picture: the scene, and beside it the features' effects and the actions' values."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from covey.errors import InputError
from covey.files import atomic, check_output_file

if TYPE_CHECKING:
    from covey.explaining.explanation import Explanation

FORMATS = (".png", ".svg", ".pdf")
MAX_BARS = 40
BLUE, ORANGE, GREEN, PURPLE, GREY, INK = "#0072b2", "#d55e00", "#009e73", "#8e5ea2", "#9aa0a6", "#202124"
PALE = "#b8d8ea"
_SHAPES = {"target": "*", "node": "^", "passenger": "o", "vertiport": "H", "opponent": "X"}
_COLOURS = {"idle": ORANGE, "served": GREEN, "out": GREY}
_STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def check_picture_file(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"the picture's name must end in {', '.join(FORMATS)}, and {path} does not")
    check_output_file(path, overwrite)


def draw(explanation: "Explanation", path: Path, top: int, overwrite: bool) -> None:
    check_picture_file(path, overwrite)
    panels = [
        ["features", "values"],
        ["features", "values" if explanation.attention is None else "attention"],
    ]
    widths = [4.5, 3.0]
    if explanation.spec.motion or explanation.moment.scene.markers:
        panels, widths = [["scene", *row] for row in panels], [6.0, *widths]
    with matplotlib.rc_context(_STYLE):
        figure = Figure((sum(widths) + 1, 6), dpi=110, layout="constrained")
        figure.suptitle("\n".join([explanation.title, *explanation.notes]))
        axes = figure.subplot_mosaic(panels, width_ratios=widths)  # type: ignore[arg-type]
        _features(axes["features"], explanation, min(top, MAX_BARS))
        _values(axes["values"], explanation)
        if "scene" in axes:
            _scene(axes["scene"], explanation)
        if explanation.attention is not None:
            _attention(axes["attention"], explanation.attention)
        with atomic(path) as scratch:
            figure.savefig(scratch, format=path.suffix[1:].lower())


def _features(axes: Axes, explanation: "Explanation", top: int) -> None:
    spec, shown = explanation.spec, explanation.ranking[:top]
    labels = [f"{spec.observation_names[k]:.40} = {explanation.observation[k] + 0:.3g}" for k in shown]
    rows, effects = range(len(shown)), explanation.effects[shown]
    axes.barh(rows, effects, color=PALE if spec.discrete else BLUE, tick_label=labels, label="its value")
    if spec.discrete:
        axes.barh(rows, explanation.lead_effects[shown], 0.35, color=BLUE, label="its lead over the others")
        axes.legend(loc="best", frameon=False)
    axes.axvline(0, color=INK, linewidth=0.6)
    axes.invert_yaxis()
    axes.set_title(f"What moves “{spec.action_names[explanation.explained]}”")
    axes.set_xlabel("∂value/∂feature × the feature's typical size")


def _values(axes: Axes, explanation: "Explanation") -> None:
    spec, values = explanation.spec, explanation.values
    shown = np.sort(
        np.argsort(np.where(explanation.legal, -values, np.inf))[: explanation.legal.sum()][:MAX_BARS]
    )
    chosen = shown == explanation.action if spec.discrete else np.ones(len(shown), bool)
    axes.scatter(values[shown], range(len(shown)), color=np.where(chosen, BLUE, GREY), zorder=2)
    axes.set_yticks(range(len(shown)), [f"{spec.action_names[action]:.30}" for action in shown])
    axes.set_ylim(len(shown) - 0.5, -0.5)
    axes.grid(axis="y", linewidth=0.4)
    if spec.action_limits:
        axes.set_xlim(1.1 * np.array([np.min(spec.action_limits), np.max(spec.action_limits)]))
        axes.axvline(0, color=INK, linewidth=0.6)
    axes.set_title("Value of each legal action" if spec.discrete else "The action")


def _attention(axes: Axes, weights: np.ndarray) -> None:
    axes.imshow(weights.T, cmap="Purples", vmin=0, vmax=1, aspect="auto")
    axes.set_title("Attention")
    if weights.size > 64:
        axes.set(xlabel="head", ylabel="slot")
        return
    axes.set_xticks(range(len(weights)), [f"head {head}" for head in range(len(weights))])
    axes.set_yticks(range(weights.shape[1]), [f"slot {slot}" for slot in range(weights.shape[1])])
    for (head, slot), weight in np.ndenumerate(weights):
        axes.text(
            head, slot, f"{weight:.2f}", ha="center", va="center", color="white" if weight > 0.5 else INK
        )


def _scene(axes: Axes, explanation: "Explanation") -> None:
    moment, vehicle, motion = explanation.moment, explanation.vehicle, explanation.spec.motion
    scene, team, here = moment.scene, moment.paths[-1, moment.active], moment.paths[-1, vehicle]
    for one, other in scene.links:
        axes.plot(*np.transpose([one[:2], other[:2]]), color=GREEN, linewidth=1)
    for kind, status in dict.fromkeys((marker.kind, marker.status) for marker in scene.markers):
        east, north = np.transpose(
            [m.position[:2] for m in scene.markers if (m.kind, m.status) == (kind, status)]
        )
        label = kind if status == "idle" else f"{kind}, {status}"
        axes.scatter(east, north, s=70, c=_COLOURS[status], marker=_SHAPES[kind], label=label, zorder=3)
    rings = [(m.position, m.radius, _COLOURS[m.status]) for m in scene.markers if m.status != "out"]
    for centre, radius, colour in [*rings, (here, scene.vehicle_radius, BLUE)]:
        axes.add_patch(Circle((centre[0], centre[1]), radius, fill=False, color=colour, linewidth=0.7))
    if len(team) > 1:
        axes.scatter(team[:, 0], team[:, 1], s=25, c=GREY, marker="s", label="team", zorder=3)
    axes.plot(*moment.paths[:, vehicle].T[:2], color=BLUE, linewidth=1, linestyle=":")
    height = f", at height {here[2]:.3g}" if len(here) == 3 else ""
    axes.scatter(here[0], here[1], s=45, c=BLUE, marker="s", label=f"vehicle {vehicle}{height}", zorder=4)
    _attended(axes, explanation, here[:2])
    if motion:
        _heading(axes, here[:2], (motion.after(here[None], explanation.action[None])[0] - here)[:2])
        if len(team) < 10:  # a large team would be a blot on the whole map
            axes.update_datalim([motion.low[:2], motion.high[:2]])
    axes.set_aspect("equal", "datalim")
    axes.margins(0.1)
    axes.set(xlabel="east", ylabel="north")
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)


def _heading(axes: Axes, here: np.ndarray, move: np.ndarray) -> None:
    """An arrow of fixed length, since a step may be too short to see."""
    if move.any():
        arrow = {"arrowstyle": "<|-", "color": BLUE, "shrinkA": 0, "shrinkB": 0}
        tip = tuple(28 * move / np.linalg.norm(move))
        axes.annotate("", tuple(here), tip, textcoords="offset points", arrowprops=arrow, zorder=5)


def _attended(axes: Axes, explanation: "Explanation", here: np.ndarray) -> None:
    """A line to each slot that has `east` and `north` offsets, as thick as the heads' mean weight."""
    if explanation.attention is None or explanation.mirroring:
        return
    observed = dict(zip(explanation.spec.observation_names, explanation.observation, strict=True))
    for slot, weight in enumerate(explanation.attention.mean(axis=0)):
        offset = [observed.get(f"slot_{slot}_{axis}") for axis in ("east", "north")]
        if weight > 0 and None not in offset:
            there = here + np.array(offset)
            axes.plot(*np.transpose([here, there]), color=PURPLE, linewidth=0.4 + 6 * weight, alpha=0.45)
            label = f"slot {slot}: {weight:.2f}"
            axes.annotate(label, tuple(there), (0, 8), textcoords="offset points", ha="center", color=PURPLE)
