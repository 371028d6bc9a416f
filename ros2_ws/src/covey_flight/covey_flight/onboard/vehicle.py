"""Everything on one vehicle, wired together. The ROS nodes and the rehearsal are both shells around this."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from covey.policy.messages import step_bytes
from covey.policy.runner import Runner
from covey_flight.ground_link import RELIABLE_TRIES, GroundLink
from covey_flight.onboard.agent import Agent
from covey_flight.onboard.duty import Duty, Game, Guidance
from covey_flight.onboard.finds import Detection, Find
from covey_flight.onboard.helm import Helm
from covey_flight.onboard.inbox import Inbox
from covey_flight.onboard.link import Link
from covey_flight.onboard.messages import (
    Beacon,
    Command,
    Decision,
    Fault,
    Hidden,
    Observation,
    Order,
    Phase,
    Relay,
    Report,
)
from covey_flight.onboard.peers import Peers
from covey_flight.onboard.pilot import Pilot
from covey_flight.onboard.safety import Airspace, SafetyFilter
from covey_flight.onboard.sortie import Sortie
from covey_flight.plan import FlightPlan

Outgoing = Hidden | Report | Decision | Find | Fault

_BEFORE_THE_TASK = 10_000_000  # a step number for the radio model that no partition covers
_NOTHING = np.empty(0, np.float32)


class Vehicle:
    """Call `link.receive`, then `tick`, every 0.1 s, and the other methods as messages come.

    After each call, send what `link.drain()` and `drain()` return.
    """

    def __init__(
        self,
        me: int,
        plan: FlightPlan,
        policy: Runner,
        airspace: Airspace,
        log: Callable[[float, bytes], None],
    ) -> None:
        self.me, self._plan, self._layers = me, plan, policy.layers
        pads = np.array(plan.pads_enu_m) if plan.pads_enu_m else np.full((plan.vehicles, 2), np.nan)
        guard = SafetyFilter(airspace, me=me, pads=pads)
        self.link = Link(log)
        self.helm = Helm(self.link, guard, plan.layout.origin if plan.origin_known else None, self._report)
        self.pilot = Pilot(me, plan, self.link, self.helm, self._report)
        self.agent = Agent(policy, plan.vehicles)
        mission = plan.spec.mission
        self.duty: Duty = Sortie(me, plan, self.pilot, self.helm, self._send) if mission else Game(plan)
        self._peers = Peers(me, plan.vehicles, plan.radio, guard, Phase.ARMING if mission else Phase.FLYING)
        self._ground = GroundLink(plan)
        self._pads_m = self._peers.pads.places_m.copy()  # as the filter was last told
        self._inbox = Inbox(me, plan.vehicles, policy, plan.radio, plan.episode_keys, level=mission)
        self._outgoing: list[Outgoing] = []
        self._heartbeat_s, self._speaking = -math.inf, True
        self._layer: int | None = None  # of the round that is open
        self._live: set[int] = set()
        self._began_s = 0.0
        self._began_enu_m = self.helm.position_enu_m
        self._delayed: tuple[float, Callable[[], Guidance]] | None = None

    @property
    def deciding(self) -> bool:
        """Whether a round still waits for a peer's message."""
        return self._layer is not None

    def drain(self) -> list[Outgoing]:
        messages, self._outgoing = self._outgoing, []
        return messages

    def tick(self, now_s: float, beacons: np.ndarray) -> tuple[float, ...]:
        """Take the beacons that have come since the last tick, fly, and return this vehicle's own."""
        link, helm, pilot = self.link, self.helm, self.pilot
        link.now_s = now_s
        if now_s - self._heartbeat_s > 0.95:
            self._heartbeat_s = now_s
            link.send_heartbeat()
        helm.locate(pilot.phase <= Phase.ARMING, self._datum_m)
        self._peers.hear(now_s, beacons, helm.position_enu_m, *self._radio_clock(now_s))
        self._share_pads()
        if self._delayed and now_s >= self._delayed[0]:
            pilot.leg, self._delayed = self._delayed[1](), None
        pilot.tick()
        self._begin_step()
        self._run_rounds()
        head = (self.me, now_s, pilot.phase, helm.reasons, *helm.estimate.lat_lon_deg)
        tail = (*helm.pad_m, helm.timing.delay_s, pilot.battery.share, pilot.spare_s)
        return (*head, *helm.state(pilot.posture), *tail)

    def obey(self, order: Order) -> None:
        last, estimate = self.agent.observation, self.helm.estimate
        if order.command is Command.GO and last and order.time_s <= last.time_s:
            return  # overtaken by the episode's first observation
        recall = order.command in (Command.HOME, Command.LAND) and not self._plan.simulated
        if not (order.command is Command.END or (recall and self._plan.spec.mission) or self._hears_ground()):
            return
        if estimate.origin is None and math.isfinite(sum(order.origin_deg)):
            place = dict(zip(("lat_deg", "lon_deg"), map(float, order.origin_deg), strict=True))
            estimate.origin = self._plan.layout.origin.model_copy(update=place)
        if len(order.given_up):
            self._peers.take(self.link.now_s, order.given_up)
            self.pilot.hear_given_up(order.given_up[:, Beacon.VEHICLE].astype(int).tolist())
        if isinstance(self.duty, Sortie):
            self.duty.obey(order)
            self._ground.start_s = self.duty.start_s
        elif order.command is Command.GO:
            self._ground.start_s = min(self._ground.start_s, order.time_s)
        self.pilot.obey(self.link.now_s, order)

    def hear_relay(self, relay: Relay) -> None:
        # In its own layer, a vehicle needs no second copy of what it hears for itself.
        needed = not self._plan.spec.mission or self._peers.misses(self.link.now_s, relay.beacons)
        if needed and self._hears_ground():
            self._peers.take(self.link.now_s, relay.beacons)

    def sense(self, reading: Observation) -> None:
        if isinstance(self.duty, Game):
            self.duty.read(reading)
            self._begin_step()

    def hear(self, messages: Iterable[Hidden]) -> None:
        self._inbox.hear(messages)
        self._run_rounds()

    def hear_report(self, report: Report) -> None:
        if isinstance(self.duty, Sortie):
            self.duty.hear(report)

    def detect(self, detection: Detection) -> None:
        if isinstance(self.duty, Sortie):
            self.duty.detect(self.link.now_s, detection)

    def _begin_step(self) -> None:
        now_s, last = self.link.now_s, self.agent.observation
        observation = self.duty.due(now_s)
        if observation is None or (last and last.episode_step == observation.episode_step):
            return
        if isinstance(self.duty, Game):
            if arrived := self._hears_ground(RELIABLE_TRIES):
                self.pilot.mission_heard_s = now_s
            # It still answers, so that nobody waits for it.
            if not arrived or self.pilot.phase is not Phase.FLYING:
                observation = observation._replace(active=False)
        self._began_s = now_s
        self._began_enu_m = self.helm.position_enu_m
        speakers = self._speakers(observation)
        self._speaking, self._live = self.me in speakers, self._peers.live(now_s) & speakers
        self.agent.begin(observation)
        self._inbox.begin_step(observation.episode, observation.step)
        self._open(0)
        self._run_rounds()

    def _run_rounds(self) -> None:
        inbox, observation = self._inbox, self.agent.observation
        while self._layer is not None and observation:
            which = (observation.episode, observation.step, self._layer)
            overdue = self.link.now_s >= self._began_s + (self._layer + 1) * inbox.deadline_s
            if not (overdue or inbox.complete(which, self._live)):
                return
            self.agent.inbox[0, self._layer] = inbox.close(which, self._began_enu_m)
            self._open(self._layer + 1)

    def _open(self, layer: int) -> None:
        observation = self.agent.observation
        assert observation
        self._layer = layer if layer < self._layers else None
        if self._layer is None:
            self._decide(observation)
            return
        if self._speaking:
            vector = self.agent.hidden(layer) if observation.active else _NOTHING
            episode, step = observation.episode_step
            self._outgoing.append(
                Hidden(self.me, episode, step, layer, self._inbox.after_s, self._began_enu_m, vector)
            )

    def _speakers(self, observation: Observation) -> set[int]:
        """Those whose radio budget lets them send in this step. Nobody waits for the others."""
        plan, everyone = self._plan, np.arange(self._plan.vehicles)
        key = plan.episode_keys[observation.episode % len(plan.episode_keys)]
        wanted = step_bytes(self.agent.policy) / plan.scale.step_s
        return set(everyone[self.duty.radio.sends(key, everyone, observation.step, wanted)].tolist())

    def _decide(self, observation: Observation) -> None:
        plan, inbox = self._plan, self._inbox
        action = self._action(observation)
        carry_out = partial(self.duty.carry_out, action, self._began_s, self._began_enu_m)
        start_s = self._began_s + inbox.after_s - 1e-6
        if self._delayed and plan.spec.mission:  # its report must still go out
            self.pilot.leg = self._delayed[1]()
        self._delayed = (start_s, carry_out) if self.link.now_s < start_s else None
        if not self._delayed:
            self.pilot.follow(carry_out())
        if action is None:
            action = np.full(1 if plan.spec.discrete else plan.spec.actions, np.nan)
        heard = tuple(sorted(inbox.heard))
        self._outgoing.append(
            Decision(self.me, *observation.episode_step, inbox.used, np.atleast_1d(action), heard)
        )

    def _action(self, observation: Observation) -> np.ndarray | None:
        spec = self._plan.spec
        if not self._plan.baseline:
            action = self.agent.act()  # its memory moves on even while it is out of the task
        elif observation.active:
            action = self.duty.scripted(observation)
        if not observation.active:
            return None
        if not (0 <= action < spec.actions if spec.discrete else np.isfinite(action).all()):
            self.pilot.go_home("policy_failed", "the policy returned NaN")
            return None
        return np.clip(action, *np.transpose(spec.action_limits)) if spec.action_limits else action

    @property
    def _datum_m(self) -> float | None:
        """The highest pad's height above the sea, NaN until all are known. A simulated site is level."""
        return None if self._plan.simulated else float(self._peers.pads.places_m[:, 2].max())

    def _share_pads(self) -> None:
        pads_m = self._peers.pads.places_m
        pads_m[self.me] = self.helm.pad_m
        if pads_m.tobytes() != self._pads_m.tobytes() and np.isfinite(pads_m).all():
            self._pads_m, datum_m = pads_m.copy(), self._datum_m
            heights_m = np.zeros(len(pads_m)) if datum_m is None else pads_m[:, 2] - datum_m
            self.helm.guard.set_pads(np.column_stack([pads_m[:, :2], heights_m]))

    def _hears_ground(self, tries: int = 1) -> bool:
        place = self.helm.position_enu_m, self._peers.pads.places_m
        return self._ground.carries_one(self.link.now_s, self.me, *place, upwards=True, tries=tries)

    def _radio_clock(self, now_s: float) -> tuple[int, int]:
        """The episode's key and step for the radio model. Steps count on while no task runs."""
        keys, last, step_s = self._plan.episode_keys, self.agent.observation, self._plan.scale.step_s
        if last is None:
            return keys[0], _BEFORE_THE_TASK + int(now_s / step_s)
        return keys[last.episode % len(keys)], last.step + int((now_s - self._began_s) / step_s + 1e-6)

    def _report(self, kind: str, text: str, outcome: str = "") -> None:
        self._send(Fault(self.me, kind, text, outcome))

    def _send(self, message: Outgoing) -> None:
        self._outgoing.append(message)
