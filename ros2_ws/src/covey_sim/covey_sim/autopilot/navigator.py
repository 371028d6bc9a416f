"""Turns a vehicle's mode into the controller's target, and knows when it takes off and when it has landed."""

import math
from collections.abc import Iterator

from covey_sim.autopilot.control import ROTORS_OFF, Setpoint, target_row
from covey_sim.autopilot.status import TICK_S, Mode, Status
from covey_sim.physics.airframe import GRAVITY_M_S2

NAN = math.nan
_BRAKING_M_S2 = 3.0
_REACHED_HEIGHT_M, _REACHED_HOME_M = 0.8, 2.0
_EASING_PER_S = 0.45  # PX4's own trajectories ease into a waypoint about this fast
_IN_AIR_AFTER_S = 0.9  # of the take-off ramp
_CONTACT_S = 1.5
_MIN_LANDING_M_S = 0.275  # a slower descent is not taken for a landing


class Navigator:
    def __init__(self, status: Status) -> None:
        self.status = status
        self._flying: tuple[Mode, bool] | None = None
        self._plan: Iterator[Setpoint] = iter(())
        self._ramp_s: float | None = None
        self._contact_s = 0.0

    def target(self) -> tuple[float, ...]:
        """Called once a tick."""
        status, parameters = self.status, self.status.parameters
        if not (status.armed and status.battery_share):
            self._flying, self._ramp_s, status.landing = None, None, False
            return ROTORS_OFF
        if self._flying != (flying := (status.mode, status.position_lost)):
            self._flying, self._plan, status.landing = flying, self._new_plan(), False
        setpoint = next(self._plan)

        rise_m = setpoint.position_enu_m[2] - status.position_enu_m[2]
        feed_m_s = setpoint.velocity_enu_m_s[2]
        climb_m_s = sum(term for term in (parameters["MPC_Z_P"] * rise_m, feed_m_s) if not math.isnan(term))
        if self._ramp_s is None:
            spooled = status.since(status.armed_at_s) >= parameters["COM_SPOOLUP_TIME"]
            if not (spooled and status.mode is Mode.OFFBOARD and (rise_m > 0 or feed_m_s > 0)):
                return ROTORS_OFF
            self._ramp_s = 0.0
        self._ramp_s += TICK_S
        if self._ramp_s >= min(_IN_AIR_AFTER_S, parameters["MPC_TKO_RAMP_T"]):
            status.landed = False

        pressing = status.touching and climb_m_s <= -_MIN_LANDING_M_S
        self._contact_s = self._contact_s + TICK_S if pressing else 0.0
        if self._contact_s >= _CONTACT_S:
            status.landed, status.landed_at_s, self._ramp_s = True, status.time_s, None
            return ROTORS_OFF

        # The ramp starts from the speed limit that gives no thrust.
        share = min(self._ramp_s / max(parameters["MPC_TKO_RAMP_T"], TICK_S), 1)
        no_thrust_m_s = -GRAVITY_M_S2 / max(parameters["MPC_Z_VEL_P_ACC"], 0.01)
        return target_row(setpoint, no_thrust_m_s + share * (parameters["MPC_Z_VEL_MAX_UP"] - no_thrust_m_s))

    def _new_plan(self) -> Iterator[Setpoint]:
        status = self.status
        if status.position_lost:
            status.landing = True
            while True:  # level and sinking, wherever the wind takes it
                yield Setpoint(velocity_enu_m_s=(NAN, NAN, -status.parameters["MPC_LAND_SPEED"]))
        while status.mode is Mode.OFFBOARD:
            yield status.offboard

        braking_s = math.hypot(*status.velocity_enu_m_s) / (2 * _BRAKING_M_S2)
        east, north, up = (
            at + speed * braking_s
            for at, speed in zip(status.position_enu_m, status.velocity_enu_m_s, strict=True)
        )
        if status.mode is Mode.RTL:
            yield from self._return(east, north, up)
            east, north, _ = status.home_enu_m
        while status.mode in (Mode.LOITER, Mode.POSCTL):
            yield Setpoint((east, north, up))
        status.landing = True
        while True:
            yield Setpoint((east, north, NAN), (NAN, NAN, -self._landing_speed_m_s()))

    def _return(self, east: float, north: float, up: float) -> Iterator[Setpoint]:
        status, parameters = self.status, self.status.parameters
        home = status.home_enu_m
        distance_m = math.dist((east, north), home[:2])
        height_m = parameters["RTL_RETURN_ALT"]
        if distance_m <= parameters["RTL_MIN_DIST"] and parameters["RTL_CONE_ANG"] > 0:
            height_m = min(height_m, distance_m / math.tan(math.radians(parameters["RTL_CONE_ANG"])))
        up = max(up, home[2] + height_m)
        while (left_m := up - status.position_enu_m[2]) > _REACHED_HEIGHT_M:
            yield Setpoint((east, north, NAN), (NAN, NAN, _EASING_PER_S * left_m))
        while (left_m := math.dist(status.position_enu_m[:2], home[:2])) > _REACHED_HOME_M:
            per_s = min(parameters["MPC_XY_CRUISE"] / left_m, _EASING_PER_S)
            east, north, _ = status.position_enu_m
            yield Setpoint((NAN, NAN, up), ((home[0] - east) * per_s, (home[1] - north) * per_s, NAN))

    def _landing_speed_m_s(self) -> float:
        parameters = self.status.parameters
        low_m, high_m = parameters["MPC_LAND_ALT2"], parameters["MPC_LAND_ALT1"]
        height_m = self.status.position_enu_m[2] - self.status.home_enu_m[2]
        share = min(max((height_m - low_m) / max(high_m - low_m, 0.01), 0), 1)
        return (1 - share) * parameters["MPC_LAND_SPEED"] + share * parameters["MPC_Z_VEL_MAX_DN"]
