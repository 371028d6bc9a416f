"""One step of an episode or of a recorded flight, with all that the policy was fed at it."""

from dataclasses import dataclass

import numpy as np

from covey.errors import InputError
from covey.evaluation.rollout import Driver
from covey.policy.radio import Radio
from covey.policy.runner import Outputs, Policy, Runner
from covey.recordings.log import Episode, Flight
from covey.tasks.base import Scene, Task
from covey.tasks.batch import checked_actions
from covey.tasks.draws import episode_keys


@dataclass(frozen=True)
class Moment:
    feed: dict[str, np.ndarray]  # the policy's inputs, each [vehicles, ...]
    actions: np.ndarray  # [vehicles, ...], as the policy chooses from `feed`
    active: np.ndarray  # [vehicles]
    paths: np.ndarray  # [steps so far + 1, vehicles, axes] in task units
    scene: Scene
    flown: np.ndarray | None = None  # the actions in the recording


class _Watched(Runner):
    """Keeps the last inputs. A step's last pass is the one that has the whole inbox."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        super().__init__(policy)
        self.feed: dict[str, np.ndarray] = {}

    def compute(self, feed: dict[str, np.ndarray]) -> Outputs:
        self.feed = feed
        return self.policy.compute(feed)


def _past_the_end(step: int, steps: int) -> InputError:
    return InputError(f"this episode has steps 0 to {steps - 1}, and no step {step}")


def played(policy: Policy, task: Task, radio: Radio, seed: int, episode: int, step: int) -> Moment:
    """A step of the episode that `covey eval --seed` plays. `task` has one environment."""
    watched = _Watched(policy)
    driver = Driver(watched, radio)
    task.begin(np.zeros(1, np.int64), episode_keys(seed, episode))
    paths, actions = [task.positions[0].copy()], driver(task)
    while task.steps[0] < step:
        task.step(checked_actions(task.spec, 1, actions))
        if task.finished[0]:
            raise _past_the_end(step, int(task.steps[0]))
        paths.append(task.positions[0].copy())
        actions = driver(task)
    return Moment(watched.feed, actions[0], task.active[0], np.stack(paths), task.scene(0))


def _heard_weights(flight: Flight, episode: Episode, step: int, layers: int) -> np.ndarray:
    """The radio model says which layers' messages were lost, and the recording which peers were not heard."""
    weights = flight.info.radio.mean_weights(
        np.array([episode.key]),
        np.array([step]),
        episode.active[step][None],
        layers,
        flight.header.to_world(episode.positions[step])[None],
    )
    heard = (weights > 0) & (True if episode.heard is None else episode.heard[step])
    return (heard / np.maximum(heard.sum(-1, keepdims=True), 1)).astype(np.float32)


def recorded(policy: Policy, flight: Flight, index: int, step: int) -> Moment:
    """A step of a flight. Memory and messages are not recorded: the policy rebuilds them from what was."""
    for part in ("observation_names", "action_names"):
        if getattr(flight.info.spec, part) != getattr(policy.spec, part):
            raise InputError(f"the policy does not fit this flight: the {part.replace('_', ' ')} differ")
    episode = flight.episode(index)
    if step >= len(episode.actions):
        raise _past_the_end(step, len(episode.actions))
    watched, state = _Watched(policy), None
    for now in range(0 if policy.state_size else step, step + 1):
        observation, inbox = episode.observations[now], None
        mask = None if episode.masks is None else episode.masks[now]
        if policy.layers:
            inbox = policy.exchange(
                observation, state, _heard_weights(flight, episode, now, policy.layers), mask
            )
        actions, state, _ = watched.run(observation, state, inbox, mask)
    paths = episode.positions[: step + 1]
    return Moment(
        watched.feed, actions, episode.active[step], paths, episode.scenes[step], episode.actions[step]
    )
