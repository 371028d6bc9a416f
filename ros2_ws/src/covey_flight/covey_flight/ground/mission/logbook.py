"""Holds a flight's first events until the world's origin is known and the recorder can start."""

from pathlib import Path

from covey.sites.geometry import Origin
from covey.terminal import printable
from covey_flight.ground.mission.ground_plan import open_recorder
from covey_flight.ground.recording import Recorder
from covey_flight.plan import FlightPlan


class Logbook:
    def __init__(self, folder: Path, plan: FlightPlan, headline: str) -> None:
        self._folder, self._plan, self._headline = folder, plan, headline
        self.origin: Origin | None = None
        self.time_s = 0.0
        self.news: list[tuple[str, bool]] = []  # lines for a console, and whether each is a fault
        self._held: list[tuple] = []
        self._recorder: Recorder | None = None
        if plan.origin_known:
            self.open(plan.layout.origin)

    def open(self, origin: Origin) -> None:
        self.origin = origin
        self._recorder = open_recorder(self._folder, self._plan, origin, self._headline)
        for event in self._held:
            self._recorder.event(*event)

    @property
    def recorder(self) -> Recorder:
        """A flight that ends before the vehicles were found is recorded at the default origin."""
        if self._recorder is None:
            self.open(self._plan.layout.origin)
        assert self._recorder
        return self._recorder

    def note(self, kind: str, text: str, vehicle: int | None = None, outcome: str = "") -> None:
        """An event with an `outcome` is a fault."""
        event = (self.time_s, kind, text, vehicle, bool(outcome), outcome)
        if self._recorder:
            self._recorder.event(*event)
        else:
            self._held.append(event)
        who = "" if vehicle is None else f"vehicle {vehicle}: "
        self.tell(who + text + (f" ({outcome})" if outcome else ""), bool(outcome))

    def tell(self, line: str, fault: bool = False) -> None:
        self.news.append((printable(f"{self.time_s:7.1f} s  {line}"), fault))
