"""The filter between any policy and the autopilot: separation, fence, height and speed.

Horizontal vectors are complex numbers here, east + north·i: cheap both one at a time and in arrays.
"""

from covey_flight.onboard.safety.airspace import Airspace
from covey_flight.onboard.safety.filter import Safe, SafetyFilter
from covey_flight.onboard.safety.limits import Limits
from covey_flight.onboard.safety.pads import place_pads
from covey_flight.onboard.safety.peer_table import Posture, beacon_size

__all__ = ["Airspace", "Limits", "Posture", "Safe", "SafetyFilter", "beacon_size", "place_pads"]
