"""Where the flight is: finding the vehicles' place on the ground, and describing it to the recorder."""

from pathlib import Path

import numpy as np
import shapely

from covey.sites.distances import FENCE_MARGIN_M
from covey.sites.geometry import Origin
from covey_flight.ground.recording import Fence, FlightInfo, Recorder, Zone
from covey_flight.plan import FlightPlan

PAD_TOLERANCE_M = 0.5  # for the error of two estimates


def origin_around(lat_lon_deg: np.ndarray, starts_enu_m: np.ndarray, plan: FlightPlan) -> Origin:
    """The origin that puts the middle of the first episode's starts in the middle of the vehicles."""
    first = Origin(lat_deg=lat_lon_deg[0, 0], lon_deg=lat_lon_deg[0, 1], alt_m=plan.layout.origin.alt_m)
    middle_m = np.mean(first.to_enu(*lat_lon_deg.T), axis=1)
    lat_deg, lon_deg = first.to_lat_lon(*(middle_m - starts_enu_m[:, :2].mean(axis=0)))
    return Origin(lat_deg=lat_deg, lon_deg=lon_deg, alt_m=first.alt_m)


def unsafe_pads(positions_enu_m: np.ndarray, plan: FlightPlan) -> str | None:
    """Why vehicles that stand here must not take off, if they must not."""
    outside = np.flatnonzero(plan.layout.fence.outside(positions_enu_m))
    if len(outside):
        return f"vehicle {outside[0]} stands outside the fence"
    inside_m = shapely.distance(plan.layout.fence.free.boundary, shapely.points(positions_enu_m[:, :2]))
    if (gap_m := inside_m.min()) < plan.limits.fence_buffer_m:
        nearest, wanted_m = inside_m.argmin(), plan.limits.fence_buffer_m + FENCE_MARGIN_M
        return f"vehicle {nearest} stands {gap_m:.1f} m from the fence: give it {wanted_m:g} m or more"
    spacing_m = np.linalg.norm(positions_enu_m[:, None, :2] - positions_enu_m[:, :2], axis=-1)
    np.fill_diagonal(spacing_m, np.inf)
    one, other = np.unravel_index(spacing_m.argmin(), spacing_m.shape)
    apart_m, wanted_m = spacing_m[one, other], plan.limits.separation_m
    if apart_m < wanted_m - PAD_TOLERANCE_M and not plan.simulated:
        return f"vehicles {one} and {other} stand {apart_m:.1f} m apart: give them {wanted_m:g} m or more"
    return None


def open_recorder(folder: Path, plan: FlightPlan, origin: Origin, headline: str) -> Recorder:
    fence = plan.layout.fence
    keep_out = tuple(
        Zone(name=zone.name, centre=zone.circle[:2], radius_m=zone.circle[2])
        if zone.circle
        else Zone(name=zone.name, outline=zone.vertices)
        for zone in fence.keep_out
    )
    shared = (
        "task",
        "rules",
        "spec",
        "policy",
        "policy_sha256",
        "autopilot",
        "physics",
        "mode",
        "seed",
        "radio",
    )
    info = FlightInfo(
        **{name: getattr(plan, name) for name in shared},
        headline=headline,
        episodes=len(plan.episode_keys),
        origin=(origin.lat_deg, origin.lon_deg, origin.alt_m),
        site=plan.layout.name or None,
        fence=Fence(keep_in=fence.keep_in.vertices, keep_out=keep_out, ceiling_m=fence.max_height_m),
    )
    return Recorder(folder, info, plan.to_enu)
