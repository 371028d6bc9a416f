"""Whether a vehicle knows its place well enough for the distances that the filter keeps."""

import math
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from covey.sites.distances import LEAST_APART_M
from covey_flight.onboard.link import Link
from covey_flight.onboard.px4.motion_capture import ignores_receivers
from covey_flight.plan import FlightPlan

ERROR_PER_ACCURACY = 2.0  # an accuracy is the RMS error, and twice that holds 95% of errors or more
UNSTATED_ACCURACY_M = 3.0  # the worst with which PX4 starts to use a receiver: EKF2_REQ_EPH
HEADROOM = 1.5  # of an advised separation, since a receiver's accuracy varies over a flight
RECEIVER_SILENT_S = 3.0
PATIENCE_S = 0.6  # one poor report is not acted on
LARGE_SHORTFALL_M = 0.75  # of accuracy. A smaller one is flown on with a wider margin,
LASTING_S = 10.0  # for this long
# EKF2 takes no fix to be better than this parameter, and so settles at just under half of it, even on RTK.
NOISE_FLOOR, STOCK_NOISE_FLOOR_M, ACCURACY_PER_NOISE_FLOOR = "EKF2_GPS_P_NOISE", 0.5, 0.5
RTK_ESTIMATE_M = 0.1  # the least error that is allowed for in such an estimate
LESS_LOAD = "lower --speed, fly fewer vehicles, or close other programs"


class Accuracy:
    def __init__(self, link: Link, plan: FlightPlan) -> None:
        self._link, self._plan = link, plan
        self._good_s = self._bearable_s = -math.inf

    @property
    def simulated(self) -> bool:
        """A simulated PX4 claims 0.9 m, and is several times better. Only a simulator sends its truth."""
        return "HIL_STATE_QUATERNION" in self._link.latest or (
            self._plan.simulated and self._plan.autopilot == "px4"
        )

    @property
    def reported_m(self) -> float:
        """The worse of the receiver's and the estimator's.

        The estimator's alone is far too good: it averages a receiver's errors as if they were independent.
        """
        return max(self._receiver_m, self._estimator_m)

    @property
    def enough(self) -> bool:
        return not self._fix_lost() and self._shortfall_m <= 0

    @property
    def margin_m(self) -> float:
        """What the filter adds to its distances, for an error beyond the one that they allow for."""
        if self.simulated or "ESTIMATOR_STATUS" not in self._link.latest:
            return 0.0
        return self._plan.limits.accuracy_margin_m(self.reported_m)

    @property
    def receiver_sound(self) -> bool:
        """False only if a receiver says that it has no fix."""
        return self._receiver() is not None or not self._reports()

    def ask_for_ground_truth(self) -> None:
        self._link.ask_for("HIL_STATE_QUATERNION")

    def shortfall(self) -> str:
        if self._fix_lost():
            return self._fix_trouble()
        advised_m = math.ceil(LEAST_APART_M + 2 * ERROR_PER_ACCURACY * HEADROOM * self.reported_m)
        return (
            f"its position is good to only {self.reported_m:.2f} m, too poor for a separation of "
            f"{self._plan.limits.separation_m:g} m: {self._advice()}, or give --separation {advised_m}"
        )

    def trouble(self) -> tuple[str, str] | None:
        """The kind and text of a fault to land for. Call it at every tick in the air."""
        now_s, first = self._link.now_s, math.isinf(self._good_s)
        shortfall_m = math.inf if self._fix_lost() else self._shortfall_m
        if first or shortfall_m <= 0:
            self._good_s = now_s
        if first or shortfall_m <= LARGE_SHORTFALL_M:
            self._bearable_s = now_s
        if now_s - self._bearable_s <= PATIENCE_S and now_s - self._good_s <= LASTING_S:
            return None
        # PX4 reckons on for 5 s without a fix. That time is best spent stopping and coming down.
        return "gnss_lost" if self._fix_lost() else "poor_position", self.shortfall()

    def why_position_lost(self) -> str:
        """The text for a position that is invalid or has stopped coming."""
        link = self._link
        if link.position_valid:
            late = f"no position came for {link.age_s('LOCAL_POSITION_NED'):.1f} s from a sound estimate"
            if self.simulated:
                return f"{late}: the simulation is overloaded, so {LESS_LOAD}"
            return f"{late}: its MAVLink link is too slow, or loses too much"
        if self._fix_lost():
            return f"the position estimate was lost: {self._fix_trouble()}"
        if self._receiver() is None:
            return "the position estimate was lost"
        if self.simulated:
            return (
                "the position estimate was lost though its simulated receiver has a fix, "
                f"as happens when the simulation is overloaded: {LESS_LOAD}"
            )
        return "the position estimate was lost though its receiver has a fix: see its compass and vibration"

    @property
    def _shortfall_m(self) -> float:
        allowed_m = self._plan.limits.position_error_m / ERROR_PER_ACCURACY
        return 0.0 if self.simulated else self.reported_m - allowed_m

    @property
    def _receiver_m(self) -> float:
        if (receiver := self._receiver()) is None:
            return 0.0
        return receiver.h_acc / 1000 or (0.0 if _rtk_fixed(receiver) else UNSTATED_ACCURACY_M)

    @property
    def _estimator_m(self) -> float:
        """On RTK, only the variance above what the stock noise floor gives is a sign of error."""
        stated_m = self._link.latest["ESTIMATOR_STATUS"].pos_horiz_accuracy
        if not math.isfinite(stated_m):
            return UNSTATED_ACCURACY_M
        if not _rtk_fixed(self._receiver()):
            return stated_m
        floor_m = ACCURACY_PER_NOISE_FLOOR * min(self._noise_floor_m, STOCK_NOISE_FLOOR_M)
        return max(math.sqrt(max(stated_m**2 - floor_m**2, 0)), min(stated_m, RTK_ESTIMATE_M))

    @property
    def _noise_floor_m(self) -> float:
        return self._link.parameters.get(NOISE_FLOOR, STOCK_NOISE_FLOOR_M)

    def _advice(self) -> str:
        receiver = self._receiver()
        if receiver is None:
            return "check the rate of its motion capture and EKF2_EVP_NOISE"
        if _rtk_fixed(receiver):
            if self._receiver_m >= self._estimator_m:
                return "its RTK fix is poor, so check the base station and the antenna's view of the sky"
            if self._noise_floor_m > STOCK_NOISE_FLOOR_M:
                return f"its RTK fix is good, so lower {NOISE_FLOOR} from {self._noise_floor_m:g}"
            return "its RTK fix is good but reaches the estimator too seldom, so check the receiver's rate"
        if receiver.fix_type == mavlink.GPS_FIX_TYPE_RTK_FLOAT:
            return "its RTK solution is only float, so wait for it to fix"
        if self._link.fix_types & {mavlink.GPS_FIX_TYPE_RTK_FLOAT, mavlink.GPS_FIX_TYPE_RTK_FIXED}:
            return "its RTK corrections have stopped, so check the link from the base station"
        return "use RTK"

    def _fix_lost(self) -> bool:
        """No fix passes for motion capture only if there never was one."""
        had_fix = max(self._link.fix_types, default=0) >= mavlink.GPS_FIX_TYPE_3D_FIX
        return had_fix and not ignores_receivers(self._link) and self._receiver() is None

    def _fix_trouble(self) -> str:
        if self._reports():
            return "its GNSS fix was lost"
        if self.simulated:
            return f"its simulated receiver went silent, as in an overloaded simulation: {LESS_LOAD}"
        return f"nothing came from its GNSS receiver for {RECEIVER_SILENT_S:g} s"

    def _reports(self) -> list[Any]:
        link = self._link
        kinds = () if ignores_receivers(link) else ("GPS_RAW_INT", "GPS2_RAW")
        return [link.latest[kind] for kind in kinds if link.age_s(kind) < RECEIVER_SILENT_S]

    def _receiver(self) -> Any:
        """The report of the first receiver that has a fix. A vehicle under motion capture may have none."""
        return next((each for each in self._reports() if each.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX), None)


def _rtk_fixed(report: Any) -> bool:
    return report is not None and report.fix_type == mavlink.GPS_FIX_TYPE_RTK_FIXED
