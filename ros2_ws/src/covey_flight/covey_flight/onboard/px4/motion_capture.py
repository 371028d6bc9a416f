"""Under motion capture PX4 has only a local position, until it is told where on Earth that frame lies."""

import math

from pymavlink.dialects.v20 import common as mavlink

from covey.sites.geometry import Origin
from covey_flight.onboard.link import Link

PARAMETERS = ("EKF2_GPS_CTRL", "EKF2_EV_CTRL")
SURE_AFTER_S = 5.0  # a receiver that is there has reported by then
_VISION_POSITION = 1  # of EKF2_EV_CTRL


def ignores_receivers(link: Link) -> bool:
    return link.parameters.get("EKF2_GPS_CTRL") == 0


class MotionCapture:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._since_s = math.inf

    @property
    def only_local(self) -> bool:
        estimator = self._link.latest.get("ESTIMATOR_STATUS")
        horizontal = mavlink.ESTIMATOR_POS_HORIZ_REL | mavlink.ESTIMATOR_POS_HORIZ_ABS
        return bool(estimator and estimator.flags & horizontal == mavlink.ESTIMATOR_POS_HORIZ_REL)

    def needs_origin(self) -> bool:
        """Call it at every tick of the wait. Optical flow does not count: its frame is each vehicle's own."""
        link = self._link
        has_receiver = link.latest.keys() & {"GPS_RAW_INT", "GPS2_RAW"} and not ignores_receivers(link)
        sees = int(link.parameters.get("EKF2_EV_CTRL", 0)) & _VISION_POSITION
        self._since_s = (
            min(self._since_s, link.now_s) if self.only_local and sees and not has_receiver else math.inf
        )
        return link.now_s - self._since_s >= SURE_AFTER_S

    def send_origin(self, origin: Origin) -> None:
        place = round(origin.lat_deg * 1e7), round(origin.lon_deg * 1e7), round(origin.alt_m * 1000)
        self._link.mav.set_gps_global_origin_send(self._link.system, *place)
