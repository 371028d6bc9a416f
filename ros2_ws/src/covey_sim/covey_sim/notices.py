"""What a crew should know of a flight before it takes off."""

import numpy as np

from covey.terminal import counted
from covey_flight.ground.mission.forecast import farthest_m
from covey_flight.onboard.safety.layers import layer_count
from covey_flight.plan import FlightPlan


def notices(plan: FlightPlan, pads_enu_m: np.ndarray) -> tuple[str, ...]:
    fence, limits, found = plan.layout.fence, plan.limits, []
    if plan.has_site or limits.wind_m_s or not plan.simulated:
        wind = f"in a wind of {limits.wind_m_s:g} m/s" if limits.wind_m_s else "in still air (see --wind)"
        found.append(
            f"{wind}, a vehicle that loses its position could come down "
            f"up to {plan.drift_m:.0f} m beyond the fence"
        )
    reach_m = plan.ground_reach.range_m
    if reach_m and plan.simulated and (far_m := farthest_m(plan, pads_enu_m)) > reach_m:
        beyond = "flies on, and hears no command" if plan.spec.mission else "leaves the task and comes home"
        found.append(
            f"the task reaches {far_m:.0f} m from the pads, and the ground's link only {reach_m:g} m: "
            f"a vehicle that flies beyond it {beyond}"
        )
    if plan.vehicles > 1 and (count := layer_count(fence.max_height_m, limits)) < plan.vehicles:
        found.append(
            f"a ceiling of {fence.max_height_m:g} m leaves room for {counted(count, 'height layer')}, not "
            f"{plan.vehicles}: a vehicle that hears neither the ground nor a peer nearby may land where it is"
        )
    return tuple(found)
