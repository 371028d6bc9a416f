"""The PX4 versions that Covey flies."""

from typing import Any, NamedTuple, Self

from pymavlink.dialects.v20 import common as mavlink

OLDEST = (1, 16)
_WHY = "up to v1.15 any passing fault of its estimator reads as a lost position"


class Version(NamedTuple):
    major: int
    minor: int
    patch: int
    kind: int  # a FIRMWARE_VERSION_TYPE

    @classmethod
    def of(cls, message: Any) -> Self:
        """From AUTOPILOT_VERSION."""
        return cls(*message.flight_sw_version.to_bytes(4, "big"))

    @property
    def refusal(self) -> str:
        """A development build takes its number from whatever git tag it finds, so that proves nothing."""
        if self.major < 1 or self.kind == mavlink.FIRMWARE_VERSION_TYPE_DEV or not self._too_old:
            return ""
        return f"it runs PX4 {self}, and Covey needs v{OLDEST[0]}.{OLDEST[1]} or newer: {_WHY}"

    @property
    def doubt(self) -> str:
        if not self._too_old:
            return ""
        return (
            f"its firmware is a development build that calls itself {self}: "
            f"make sure that it is PX4 v{OLDEST[0]}.{OLDEST[1]} or newer, since {_WHY}"
        )

    @property
    def _too_old(self) -> bool:
        return (self.major, self.minor) < OLDEST

    def __str__(self) -> str:
        return f"v{self.major}.{self.minor}.{self.patch}"
