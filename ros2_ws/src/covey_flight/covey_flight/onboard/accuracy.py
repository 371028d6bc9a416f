"""Whether a vehicle knows its place well enough for the distances that the filter keeps."""

import math
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from covey.sites.distances import LEAST_APART_M
from covey_flight.onboard.link import Link
from covey_flight.plan import FlightPlan

ERROR_PER_ACCURACY = 2.0  # an accuracy is the RMS error, and twice that holds 95% of errors or more
UNSTATED_ACCURACY_M = 3.0  # the worst with which PX4 starts to use a receiver: EKF2_REQ_EPH
HEADROOM = 1.5  # of an advised separation, since a receiver's accuracy varies over a flight
RECEIVER_SILENT_S = 3.0
PATIENCE_S = 0.6  # one poor report is not acted on


class Accuracy:
    def __init__(self, link: Link, plan: FlightPlan) -> None:
        self._link, self._plan = link, plan
        self._had_fix = False
        self._good_s = -math.inf

    @property
    def reported_m(self) -> float:
        """The worse of the receiver's and the estimator's.

        The estimator's alone is far too good: it averages a receiver's errors as if they were independent.
        """
        estimator_m = self._link.latest["ESTIMATOR_STATUS"].pos_horiz_accuracy
        estimator_m = estimator_m if math.isfinite(estimator_m) else UNSTATED_ACCURACY_M
        if (receiver := self._receiver()) is None:
            return estimator_m
        rtk = receiver.fix_type == mavlink.GPS_FIX_TYPE_RTK_FIXED
        return max(estimator_m, receiver.h_acc / 1000 or (0.0 if rtk else UNSTATED_ACCURACY_M))

    def _fix_lost(self) -> bool:
        """No fix passes for motion capture only if there never was one."""
        has_fix = self._receiver() is not None
        self._had_fix |= has_fix
        return self._had_fix and not has_fix

    @property
    def enough(self) -> bool:
        """Only a simulator has ground truth to send. PX4's claim 0.9 m, and are several times better."""
        if self._fix_lost():
            return False
        simulated = self._plan.simulated or "HIL_STATE_QUATERNION" in self._link.latest
        return simulated or ERROR_PER_ACCURACY * self.reported_m <= self._plan.limits.position_error_m

    @property
    def margin_m(self) -> float:
        """What the filter adds to its distances, for an error beyond the one that they allow for."""
        return 0.0

    def ask_for_ground_truth(self) -> None:
        self._link.command(mavlink.MAV_CMD_REQUEST_MESSAGE, mavlink.MAVLINK_MSG_ID_HIL_STATE_QUATERNION)

    def shortfall(self) -> str:
        if self._fix_lost():
            return "its GNSS fix was lost"
        advised_m = math.ceil(LEAST_APART_M + 2 * ERROR_PER_ACCURACY * HEADROOM * self.reported_m)
        return (
            f"its position is good to only {self.reported_m:.2f} m, too poor for a separation of "
            f"{self._plan.limits.separation_m:g} m: use RTK, or give --separation {advised_m}"
        )

    def trouble(self) -> tuple[str, str] | None:
        """The kind and text of a fault to land for. Call it at every tick in the air."""
        if self.enough or math.isinf(self._good_s):
            self._good_s = self._link.now_s
        if self._link.now_s - self._good_s <= PATIENCE_S:
            return None
        # PX4 reckons on for 5 s without a fix. That time is best spent stopping and coming down.
        return "gnss_lost" if self._fix_lost() else "poor_position", self.shortfall()

    def _receiver(self) -> Any:
        """The report of the first receiver that has a fix. A vehicle under motion capture may have none."""
        link = self._link
        reports = (
            link.latest[kind] for kind in ("GPS_RAW_INT", "GPS2_RAW") if link.age_s(kind) < RECEIVER_SILENT_S
        )
        return next((report for report in reports if report.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX), None)
