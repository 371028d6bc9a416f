"""How long a battery lasts, and how much of it the way home takes. Training and flight share these."""

from typing import Any

RESERVE = 0.2  # every vehicle lands with this much left
RESOLUTION = 0.01  # MAVLink gives whole percents
DOUBLING_WIND_M_S = 25.0  # the air speed at which a small quadrotor draws twice a hover's power
MAX_AIR_SPEED_M_S, LEAST_SPEED_M_S = 16.0, 1.0
CLIMB_M_S, SINK_M_S = 2.5, 1.4
WINDING = 1.1  # corners and peers lengthen a route
ARRIVAL_S, QUEUE_S = 10.0, 1.5  # to stop and touch down; and for each other vehicle at the pads
MOST_QUEUED = 20


def drain_per_s(endurance_s: float, wind_m_s: Any) -> Any:
    """The share of a full battery that a second's flight in this wind is expected to take."""
    return (1 + (wind_m_s / DOUBLING_WIND_M_S) ** 2) / endurance_s


def usable_s(share: Any, drain: Any) -> Any:
    return (share - RESERVE - RESOLUTION) / drain


def upwind_m_s(wind_m_s: float) -> float:
    """The most that a vehicle makes over the ground with this wind dead ahead."""
    return max(MAX_AIR_SPEED_M_S - wind_m_s, LEAST_SPEED_M_S)


def arrival_s(vehicles: int) -> float:
    return ARRIVAL_S + QUEUE_S * min(vehicles - 1, MOST_QUEUED)
