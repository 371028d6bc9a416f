"""A simulated detector: it finds each of a mission's hidden things once it lies under a footprint."""

import numpy as np

from covey.tasks.base import Scene
from covey.tasks.mission.sortie import SEES_FROM_BELOW_M
from covey_flight.onboard.finds import MAX_LABEL, Detection
from covey_flight.plan import FlightPlan


class Detector:
    def __init__(self, plan: FlightPlan) -> None:
        self._lowest_m = plan.scale.base_height_m - SEES_FROM_BELOW_M
        self._found: set[int] = set()
        self._mapped = {tuple(target["spot"]) for target in plan.rules["site"]["targets"]}
        self.show(Scene())

    def show(self, scene: Scene) -> None:
        """Markers keep their order from scene to scene. One of the site's own targets is not hidden."""
        self._radius_m = scene.vehicle_radius
        hidden = [marker for marker in scene.markers if tuple(marker.position[:2]) not in self._mapped]
        self._names = [marker.name for marker in hidden]
        self._spots = np.array([complex(*marker.position[:2]) for marker in hidden], complex)

    def look(self, positions_enu_m: np.ndarray) -> list[tuple[int, Detection]]:
        """What is found from these true positions, and by which vehicle."""
        near = np.abs(self._spots[:, None] - positions_enu_m[:, :2] @ (1, 1j)) <= self._radius_m
        detections = []
        for thing, vehicle in np.argwhere(near & (positions_enu_m[:, 2] >= self._lowest_m)).tolist():
            if thing not in self._found:
                self._found.add(thing)
                spot, label = self._spots.item(thing), self._names[thing][:MAX_LABEL]
                detections.append((vehicle, Detection(label=label, east_m=spot.real, north_m=spot.imag)))
        return detections
