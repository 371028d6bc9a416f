"""Where the flight is: finding the vehicles' place on the ground, and describing it to the recorder."""

import math
from pathlib import Path

import numpy as np
import shapely

from covey.sites.distances import FENCE_MARGIN_M
from covey.sites.geometry import Origin
from covey_flight.ground.recording import FenceRecord, FlightInfo, Recorder, ZoneRecord
from covey_flight.onboard.safety.airspace import WALL_MARGIN_M
from covey_flight.plan import FlightPlan

PAD_TOLERANCE_M = 0.1
ESTIMATED_PAD_TOLERANCE_M = 0.5  # for the error of two estimates


def origin_around(lat_lon_deg: np.ndarray, starts_enu_m: np.ndarray, plan: FlightPlan) -> Origin:
    """The origin that puts the middle of the first episode's starts in the middle of the vehicles."""
    first = Origin(lat_deg=lat_lon_deg[0, 0], lon_deg=lat_lon_deg[0, 1], alt_m=plan.layout.origin.alt_m)
    middle_m = np.mean(first.to_enu(*lat_lon_deg.T), axis=1)
    lat_deg, lon_deg = first.to_lat_lon(*(middle_m - starts_enu_m[:, :2].mean(axis=0)))
    return Origin(lat_deg=lat_deg, lon_deg=lon_deg, alt_m=first.alt_m)


def unsafe_pads(positions_enu_m: np.ndarray, margins_m: np.ndarray, plan: FlightPlan) -> str | None:
    """Why vehicles that stand here, and add these margins to their distances, must not take off."""
    limits, fence = plan.limits, plan.layout.fence
    outside = np.flatnonzero(fence.outside(positions_enu_m))
    if len(outside):
        return f"vehicle {outside[0]} stands outside the fence"
    causes = [f"a wind of {limits.wind_m_s:g} m/s"] * bool(limits.wander_m(0))
    causes += [
        "the position's error" + " or the link's delay" * (plan.link_delay_s > 0 or not plan.simulated)
    ] * bool(margins_m.max() > limits.wander_m(0) + 0.01)
    why = f", to allow for {' and '.join(causes)}" * bool(causes)
    tolerance_m = PAD_TOLERANCE_M if plan.simulated else ESTIMATED_PAD_TOLERANCE_M

    inside_m = shapely.distance(fence.free.boundary, shapely.points(positions_enu_m[:, :2]))
    wanted_m = limits.fence_buffer_m + WALL_MARGIN_M + margins_m
    if inside_m[nearest := (inside_m - wanted_m).argmin()] < wanted_m[nearest] - tolerance_m:
        advised_m = _rounded_up(max(wanted_m[nearest], limits.fence_buffer_m + FENCE_MARGIN_M))
        stands = f"vehicle {nearest} stands {inside_m[nearest]:.1f} m from the fence"
        return f"{stands}: give it {advised_m} or more{why}"

    spacing_m = np.linalg.norm(positions_enu_m[:, None, :2] - positions_enu_m[:, :2], axis=-1)
    np.fill_diagonal(spacing_m, np.inf)
    wanted_m = limits.separation_m + margins_m + margins_m[:, None]
    one, other = pair = np.unravel_index((spacing_m - wanted_m).argmin(), spacing_m.shape)
    if spacing_m[pair] < wanted_m[pair] - tolerance_m:
        advised_m = _rounded_up(wanted_m[pair])
        stand = f"vehicles {one} and {other} stand {spacing_m[pair]:.1f} m apart"
        return f"{stand}: give them {advised_m} or more{why}"
    return None


def _rounded_up(distance_m: float) -> str:
    return f"{math.ceil(round(10 * distance_m, 6)) / 10:g} m"


def open_recorder(folder: Path, plan: FlightPlan, origin: Origin, headline: str) -> Recorder:
    fence = plan.layout.fence
    keep_out = tuple(
        ZoneRecord(name=zone.name, centre=zone.circle[:2], radius_m=zone.circle[2])
        if zone.circle
        else ZoneRecord(name=zone.name, outline=zone.vertices)
        for zone in fence.keep_out
    )
    shared = (
        "task",
        "rules",
        "spec",
        "policy",
        "policy_sha256",
        "baseline",
        "autopilot",
        "physics",
        "mode",
        "seed",
        "radio",
    )
    info = FlightInfo(
        **{name: getattr(plan, name) for name in shared},
        headline=headline,
        wind_m_s=plan.limits.wind_m_s,
        drift_m=round(plan.drift_m),
        endurance_s=plan.endurance_s,
        episodes=len(plan.episode_keys),
        origin=(origin.lat_deg, origin.lon_deg, origin.alt_m),
        site=plan.layout.name or None,
        fence=FenceRecord(keep_in=fence.keep_in.vertices, keep_out=keep_out, ceiling_m=fence.max_height_m),
    )
    return Recorder(folder, info, plan.to_enu)
