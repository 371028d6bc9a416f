"""Flights for tests: the real recorder, fed by vehicles that reach each waypoint exactly."""

import numpy as np

from covey.tasks.batch import random_actions
from covey.tasks.draws import episode_keys
from covey.tasks.registry import make_task
from covey_flight.ground.recording import FlightInfo, Recorder

ORIGIN = (47.397971, 8.546164, 0.0)
ONLY = np.zeros(1, np.int64)


def flight_info(task, name, **changes):
    values = {
        "task": name,
        "rules": task.rules.model_dump(mode="json"),
        "spec": task.spec,
        "headline": task.headline,
        "policy": "policy.onnx",
        "policy_sha256": "0" * 64,
        "autopilot": "embedded",
        "physics": "embedded",
        "mode": "rehearse",
        "seed": 0,
        "episodes": 1,
        "origin": ORIGIN,
    }
    return FlightInfo(**values | changes)


class IdealFlight:
    def __init__(self, folder, name="coverage", rules=None, act=None, to_world=None, **info):
        self.task = make_task(name, rules)
        self.to_world = to_world or self.task.spec.flight.to_metres
        self.recorder = Recorder(folder, flight_info(self.task, name, **info), to_world)
        rng = np.random.default_rng(0)
        self.act = act or (lambda task: random_actions(task.spec, 1, task.mask(ONLY), rng))
        self.time_s, self.episodes, self.where = 0.0, 0, None

    def glide(self):
        goal = self.to_world(self.task.positions[0])
        start = goal * (1, 1, 0) if self.where is None else self.where
        for share in np.linspace(0, 1, 21)[1:]:
            self.time_s += 0.1
            self.recorder.track(self.time_s, start + share * (goal - start))
        self.where = goal

    def begin(self, reference=None):
        self.task.begin(ONLY, episode_keys(0, [self.episodes]))
        self.episodes += 1
        self.glide()
        self.recorder.begin_episode(self.time_s, self.task, reference)

    def step(self, heard=None):
        task = self.task
        observation, mask, actions = task.observe(ONLY)[0], task.mask(ONLY), self.act(task)
        reward = task.step(actions)[0]
        self.glide()
        mask = None if mask is None else mask[0]
        self.recorder.step(self.time_s, task, observation, actions[0], reward, mask, heard, self.where)
        return observation, actions[0], reward

    def episode(self, reference=None, heard=None):
        self.begin(reference)
        steps = []
        while not self.task.finished[0]:
            steps.append(self.step(heard))
        self.recorder.end_episode(self.time_s, self.task)
        return steps

    def close(self, **outcome):
        everyone = list(range(self.task.spec.vehicles))
        return self.recorder.close(**{"failure": None, "on_ground": everyone, "due_home": []} | outcome)


def record_flight(folder, name="coverage", episodes=1, **options):
    """Random actions unless `act` is given. Returns the summary."""
    flight = IdealFlight(folder, name, **options)
    for _ in range(episodes):
        flight.episode()
    return flight.close()
