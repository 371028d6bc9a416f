"""The parameters that the embedded autopilot has, with the defaults of PX4 SITL's x500."""

import struct
from collections.abc import Mapping

from covey.errors import InputError
from covey.sites.distances import ENDURANCE_MINUTES

# A whole number here is an INT32 parameter; the others are floats.
DEFAULTS: dict[str, float] = {
    "BAT_CRIT_THR": 0.07,
    "BAT_EMERGEN_THR": 0.05,
    "BAT_LOW_THR": 0.15,
    "COM_DISARM_LAND": 2.0,
    "COM_DISARM_PRFLT": 10.0,
    "COM_DL_LOSS_T": 10,
    "COM_FAIL_ACT_T": 5.0,
    "COM_LOW_BAT_ACT": 3,
    "COM_OBL_RC_ACT": 0,
    "COM_OF_LOSS_T": 1.0,
    "COM_SPOOLUP_TIME": 1.0,
    "GF_ACTION": 2,
    "GF_MAX_HOR_DIST": 0.0,
    "GF_MAX_VER_DIST": 0.0,
    "MPC_LAND_ALT1": 10.0,
    "MPC_LAND_ALT2": 5.0,
    "MPC_LAND_SPEED": 0.7,
    "MPC_TILTMAX_AIR": 45.0,
    "MPC_TKO_RAMP_T": 3.0,
    "MPC_XY_CRUISE": 5.0,
    "MPC_XY_P": 0.95,
    "MPC_XY_VEL_D_ACC": 0.2,
    "MPC_XY_VEL_I_ACC": 0.4,
    "MPC_XY_VEL_MAX": 12.0,
    "MPC_XY_VEL_P_ACC": 1.8,
    "MPC_Z_P": 1.0,
    "MPC_Z_VEL_I_ACC": 2.0,
    "MPC_Z_VEL_MAX_DN": 1.5,
    "MPC_Z_VEL_MAX_UP": 3.0,
    "MPC_Z_VEL_P_ACC": 4.0,
    "NAV_DLL_ACT": 2,
    "NAV_RCL_ACT": 2,
    "RTL_CONE_ANG": 45,
    "RTL_MIN_DIST": 10.0,
    "RTL_RETURN_ALT": 30.0,
    # PX4 SITL has 60 s and 50%: a battery that never empties.
    "SIM_BAT_DRAIN": ENDURANCE_MINUTES * 60,
    "SIM_BAT_MIN_PCT": 0.0,
    # Stored, but without effect here.
    "COM_OBC_LOSS_T": 5.0,
    "COM_RCL_EXCEPT": 0,
    "COM_RC_IN_MODE": 1,
    "COM_RC_OVERRIDE": 1,
    "MPC_ACC_HOR_MAX": 5.0,
    "MPC_VEL_MANUAL": 10.0,
}
NAMES = tuple(DEFAULTS)


def is_integer(name: str) -> bool:
    return isinstance(DEFAULTS[name], int)


def with_defaults(overrides: Mapping[str, float]) -> dict[str, float]:
    if unknown := sorted(set(overrides) - set(DEFAULTS)):
        raise InputError(f"the embedded autopilot has no parameter {unknown[0]}")
    return {name: type(value)(overrides.get(name, value)) for name, value in DEFAULTS.items()}


def to_wire(name: str, value: float) -> float:
    """An integer's bytes travel in the float field."""
    return struct.unpack("<f", struct.pack("<i", value))[0] if is_integer(name) else value


def from_wire(name: str, field: float) -> float:
    return struct.unpack("<i", struct.pack("<f", field))[0] if is_integer(name) else field
