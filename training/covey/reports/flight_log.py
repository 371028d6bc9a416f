"""The documented way in to a recorded flight."""

from covey.recordings.log import read_flight

__all__ = ["read_flight"]
