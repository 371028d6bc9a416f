"""What a mission's journal adds to a flight's: batteries, reach, finds, baselines and signs of life."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covey.recordings.log import Flight, Record, is_fault, unpack_bits
from covey.recordings.tracks import Block
from covey.sites.geometry import Origin
from covey.sites.mission_site import MissionSite

HEARD_WITHIN_S = 1.0  # a vehicle that is in reach sent a beacon at most this long ago

Span = tuple[float, float]


class Find(NamedTuple):
    label: str
    vehicle: int
    found_s: float
    received_s: float
    east_m: float
    north_m: float
    lat_deg: float
    lon_deg: float


@dataclass(frozen=True)
class MissionLog:
    site: MissionSite
    origin: Origin
    footprint_radius_m: float
    height_m: float
    start_s: float | None  # of the sortie
    view: Record  # empty if the sortie never began
    baselines: dict[str, dict[str, float | None]]
    finds: list[Find]  # in the order that they were found
    status_s: np.ndarray  # [statuses]
    batteries: np.ndarray  # [statuses, vehicles] as last heard, NaN before that
    in_reach: np.ndarray  # [statuses, vehicles]
    scored: Block  # the positions at each step
    failed: list[list[Span]]  # for each vehicle, when it may have been dead or in a failsafe


def read_mission_log(flight: Flight) -> MissionLog:
    info, vehicles = flight.info, flight.info.spec.vehicles
    origin = Origin(lat_deg=info.origin[0], lon_deg=info.origin[1], alt_m=info.origin[2])
    start_s, view, baselines = None, {}, {}
    finds, statuses, faults, steps = [], [], [], []
    for record in flight.records():
        match record["record"]:
            case "episode":
                start_s = record["time_s"]
            case "view":
                view = record
            case "baselines":
                baselines = record["metrics"]
            case "find":
                finds.append(_find(record, origin))
            case "status":
                statuses.append(record)
            case "step":
                steps.append({key: record[key] for key in ("time_s", "active", "measured_enu_m")})
            case "event" if is_fault(record):
                faults.append(record)

    def flags(records: list[Record], key: str) -> np.ndarray:
        return np.array([unpack_bits(each[key], vehicles) for each in records], bool).reshape(-1, vehicles)

    status_s, steps_s = (np.array([each["time_s"] for each in records]) for records in (statuses, steps))
    in_reach, decided = flags(statuses, "in_reach"), flags(steps, "active")
    measured = np.array([step["measured_enu_m"] for step in steps], float).reshape(-1, vehicles, 3)
    failed = [
        _failed(
            [fault["time_s"] for fault in faults if fault["vehicle"] == vehicle],
            heard_s=status_s[in_reach[:, vehicle]] - HEARD_WITHIN_S,
            decided_s=steps_s[decided[:, vehicle]] - info.rules["step_s"],
        )
        for vehicle in range(vehicles)
    ]
    return MissionLog(
        site=MissionSite.parse(info.rules["site"], f"the site of the recording in {flight.folder}: "),
        origin=origin,
        footprint_radius_m=info.rules["footprint_radius_m"],
        height_m=info.rules["height_m"],
        start_s=start_s,
        view=view,
        baselines=baselines,
        finds=sorted(finds, key=lambda find: find.found_s),
        status_s=status_s,
        batteries=np.array([each["batteries"] for each in statuses], float).reshape(-1, vehicles),
        in_reach=in_reach,
        scored=Block(steps_s, measured),
        failed=failed,
    )


def _find(record: Record, origin: Origin) -> Find:
    told = {key: record[key] for key in ("label", "vehicle", "found_s", "east_m", "north_m")}
    lat_deg, lon_deg = map(float, origin.to_lat_lon(record["east_m"], record["north_m"]))
    return Find(**told, received_s=record["time_s"], lat_deg=lat_deg, lon_deg=lon_deg)


def _failed(faults_s: list[float], heard_s: np.ndarray, decided_s: np.ndarray) -> list[Span]:
    """A death is noticed late, so each span runs from the last sign of life to the next decision, if any."""
    signs_s = np.concatenate([heard_s, decided_s])
    return [
        (
            signs_s[signs_s <= fault_s].max(initial=-math.inf),
            decided_s[decided_s > fault_s].min(initial=math.inf),
        )
        for fault_s in faults_s
    ]
