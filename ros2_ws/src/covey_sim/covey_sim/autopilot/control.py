"""The position and velocity loops of every vehicle at once: a P loop around a PID loop, as in PX4."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from covey.tasks.draws import kernel
from covey_sim.physics.airframe import (
    COMMAND_SIZE,
    CONTROL_STEP_S,
    GRAVITY_M_S2,
    HOVER_THROTTLE,
    THROTTLE,
    YAW_ENU,
)

Vector = tuple[float, float, float]
FREE: Vector = (math.nan, math.nan, math.nan)

_GAINS = (
    "MPC_XY_P",
    "MPC_Z_P",
    "MPC_XY_VEL_P_ACC",
    "MPC_XY_VEL_I_ACC",
    "MPC_XY_VEL_D_ACC",
    "MPC_Z_VEL_P_ACC",
    "MPC_Z_VEL_I_ACC",
    "MPC_XY_VEL_MAX",
    "MPC_Z_VEL_MAX_DN",
    "MPC_TILTMAX_AIR",
)
_MIN_THROTTLE = 0.12
_DERIVATIVE_LAG_S = 0.03


class Setpoint(NamedTuple):
    """In the world's frame. NaN leaves a term out; the later terms are feed-forward for the earlier."""

    position_enu_m: Vector = FREE
    velocity_enu_m_s: Vector = FREE
    acceleration_enu_m_s2: Vector = FREE
    yaw_enu_rad: float = math.nan


def target_row(setpoint: Setpoint, max_climb_m_s: float) -> tuple[float, ...]:
    return (*setpoint[0], *setpoint[1], *setpoint[2], setpoint[3], max_climb_m_s)


ROTORS_OFF = target_row(Setpoint(), math.nan)


@kernel
def _control(
    state: np.ndarray,
    error: np.ndarray,
    targets: np.ndarray,
    gains: np.ndarray,
    memory: np.ndarray,
    commands: np.ndarray,
) -> None:
    speed, push = np.empty(3), np.empty(3)
    for i in range(len(state)):
        xy_p, z_p, xy_vel_p, xy_vel_i, xy_vel_d, z_vel_p, z_vel_i, max_speed, max_sink, max_tilt = gains[i]
        target, command, velocity = targets[i], commands[i], state[i, 3:6] + error[i, 3:]
        integral, smoothed = memory[i, 0], memory[i, 1]
        max_climb = target[10]
        if math.isnan(max_climb):
            integral[:] = 0
            smoothed[:] = velocity
            command[0], command[1], command[2], command[THROTTLE], command[YAW_ENU] = 0, 0, 1, 0, state[i, 9]
            continue

        for k in range(3):
            speed[k] = (z_p if k == 2 else xy_p) * (target[k] - state[i, k] - error[i, k])
            if not math.isnan(target[3 + k]):
                speed[k] = target[3 + k] + (0 if math.isnan(speed[k]) else speed[k])
        level_speed = math.hypot(speed[0], speed[1])
        if level_speed > max_speed:
            speed[:2] *= max_speed / level_speed
        if not math.isnan(speed[2]):
            speed[2] = min(max(speed[2], -max_sink), max_climb)

        for k in range(3):
            acceleration = (velocity[k] - smoothed[k]) / (_DERIVATIVE_LAG_S + CONTROL_STEP_S)
            smoothed[k] += acceleration * CONTROL_STEP_S
            push[k] = 0 if math.isnan(target[6 + k]) else target[6 + k]
            if math.isnan(speed[k]):
                integral[k] = 0
            elif k == 2:
                push[k] += z_vel_p * (speed[k] - velocity[k]) + integral[k]
            else:
                push[k] += xy_vel_p * (speed[k] - velocity[k]) + integral[k] - xy_vel_d * acceleration

        level_push = math.hypot(push[0], push[1])
        tilt = min(math.atan2(level_push, GRAVITY_M_S2), math.radians(max_tilt))
        throttle = HOVER_THROTTLE * (1 + push[2] / GRAVITY_M_S2) / math.cos(tilt)
        for k in range(2):
            command[k] = math.sin(tilt) * push[k] / level_push if level_push else 0
        command[2] = math.cos(tilt)
        command[THROTTLE] = min(max(throttle, _MIN_THROTTLE), 1)
        if not math.isnan(target[9]):
            command[YAW_ENU] = target[9]

        # The integrals unwind what the limits withheld, and rest while the ground holds the vehicle.
        grounded = state[i, 2] < 0.02
        produced = math.sin(tilt) * GRAVITY_M_S2 * command[THROTTLE] / HOVER_THROTTLE
        withheld = 1 - produced / level_push if level_push > produced else 0
        for k in range(2):
            if not grounded and not math.isnan(speed[k]):
                shortfall = speed[k] - velocity[k] - 2 * withheld * push[k] / max(xy_vel_p, 0.01)
                integral[k] += xy_vel_i * shortfall * CONTROL_STEP_S
        if not grounded and not math.isnan(speed[2]) and _MIN_THROTTLE < throttle < 1:
            integral[2] += z_vel_i * (speed[2] - velocity[2]) * CONTROL_STEP_S


class Controller:
    def __init__(self, vehicles: int) -> None:
        self._gains = np.zeros((vehicles, len(_GAINS)))
        self._memory = np.zeros((vehicles, 2, 3))
        self._commands = np.zeros((vehicles, COMMAND_SIZE))

    def tune(self, vehicle: int, parameters: Mapping[str, float]) -> None:
        self._gains[vehicle] = [parameters[name] for name in _GAINS]

    def commands(self, state: np.ndarray, error: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """One step towards `targets`, a `target_row` for each vehicle, by an estimate with `error`."""
        _control(state, error, targets, self._gains, self._memory, self._commands)
        return self._commands
