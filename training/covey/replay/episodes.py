"""Prioritised replay of a team's episodes, stored end to end with no padding."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covey.replay.sum_tree import SumTree


class Steps(NamedTuple):
    """Instants, each with the actions and the reward that followed. The first axis of each is the slot."""

    observation: NDArray[np.float32]  # [slots, vehicles, features]
    active: NDArray[np.bool_]  # [slots, vehicles]; all false once the rules have ended the episode
    mask: NDArray[np.bool_]  # [slots, vehicles, actions]
    state: NDArray[np.float32]  # [slots, size]
    actions: np.ndarray  # [slots, vehicles]
    reward: NDArray[np.float32]  # [slots, 1], or [slots, vehicles] where each has its own


class Episodes(NamedTuple):
    """Some episodes, or segments of longer ones. One of n steps has n + 1 slots: the last is where it led."""

    steps: Steps
    slots: NDArray[np.int64]  # the first episode's, then the second's, and so on
    lengths: NDArray[np.int64]  # [episodes], in steps
    memory: NDArray[np.float32]  # [episodes, vehicles, size] at each one's start
    weights: NDArray[np.float32]  # [episodes], which undo the bias of drawing by priority

    @property
    def firsts(self) -> NDArray[np.int64]:
        """Where in `slots` each episode starts."""
        return np.cumsum(self.lengths + 1) - self.lengths - 1


class EpisodeReplay:
    """Each environment writes round a ring of its own. An episode is known by the slot where it starts.

    An episode is drawn in proportion to its priority to the power `alpha`, so 0 is uniform replay.
    """

    saved = ("contents", "tree", "lengths", "written", "opened", "open_memory", "top_priority")

    def __init__(self, example: Steps, memory_size: int, ring: int, alpha: float) -> None:
        """`example` has one slot for each environment, and gives the shapes."""
        self.rings, vehicles = example.active.shape
        self.ring, self.alpha = ring, alpha
        slots = self.rings * ring
        self.steps = Steps(*(np.zeros((slots, *part.shape[1:]), part.dtype) for part in example))
        self.tree = SumTree(slots)
        self.lengths = np.zeros(slots, np.int64)  # of the episode that starts here, or 0
        self.memories: dict[int, np.ndarray] = {}  # at the start of each
        self.written = np.zeros(self.rings, np.int64)  # instants so far, in each environment
        self.opened = np.zeros(self.rings, np.int64)  # which of them starts its unfinished episode
        self.open_memory = np.zeros((self.rings, vehicles, memory_size), np.float32)
        self.top_priority = 1.0

    def __len__(self) -> int:
        return len(self.memories)

    def _slots(self, envs: np.ndarray, instants: np.ndarray) -> np.ndarray:
        return envs + instants % self.ring * self.rings

    @property
    def latest(self) -> NDArray[np.int64]:
        """Each environment's latest slot."""
        return self._slots(np.arange(self.rings), self.written - 1)

    @property
    def open_lengths(self) -> NDArray[np.int64]:
        return self.written - 1 - self.opened

    @property
    def filled(self) -> int:
        """No slot from this one on has been written."""
        return min(int(self.written.max()), self.ring) * self.rings

    def see(self, envs: np.ndarray, *instant: np.ndarray) -> None:
        """Add an instant in these environments: the first four parts of `Steps`."""
        slots = self._slots(envs, self.written[envs])
        for stored, part in zip(self.steps, instant, strict=False):
            stored[slots] = part
        self.written[envs] += 1
        if len(lost := slots[self.lengths[slots] > 0]):  # a ring reaches an episode's first slot first
            self.tree[lost] = self.lengths[lost] = 0
            for slot in lost.tolist():
                del self.memories[slot]

    def act(self, actions: np.ndarray, reward: np.ndarray) -> None:
        """What followed each environment's latest instant."""
        self.steps.actions[self.latest], self.steps.reward[self.latest] = actions, reward

    def open(self, envs: np.ndarray, memory: np.ndarray | float) -> None:
        """An episode starts at the latest instant."""
        self.opened[envs], self.open_memory[envs] = self.written[envs] - 1, memory

    def close(self, envs: np.ndarray) -> None:
        """The open episode ends at the latest instant. It gets the top priority, so it is soon drawn."""
        starts = self._slots(envs, self.opened[envs])
        self.lengths[starts] = self.open_lengths[envs]
        self.tree[starts] = self.top_priority**self.alpha
        for start, env in zip(starts.tolist(), envs, strict=True):
            self.memories[start] = self.open_memory[env].copy()

    def sample(self, count: int, beta: float, rng: np.random.Generator) -> Episodes:
        starts = self.tree.draw(count, rng)
        lengths, chances = self.lengths[starts], self.tree[starts]
        ends = np.cumsum(lengths + 1)
        instants = np.arange(ends[-1]) - np.repeat(ends - lengths - 1, lengths + 1)
        slots = (np.repeat(starts, lengths + 1) + instants * self.rings) % len(self.lengths)
        memory = np.stack([self.memories[start] for start in starts.tolist()])
        weights = (chances / chances.min()) ** -beta
        return Episodes(self.steps, slots, lengths, memory, weights.astype(np.float32))

    def prioritise(self, episodes: Episodes, priorities: np.ndarray) -> None:
        self.tree[episodes.slots[episodes.firsts]] = priorities.astype(np.float64) ** self.alpha
        self.top_priority = max(self.top_priority, float(priorities.max()))

    @property
    def contents(self) -> dict[str, Any]:
        """For a checkpoint: only what has been written."""
        memories = np.array(list(self.memories.values()), np.float32)
        steps = [part[: self.filled] for part in self.steps]
        return {"steps": steps, "starts": np.array(list(self.memories), np.int64), "memories": memories}

    @contents.setter
    def contents(self, contents: dict[str, Any]) -> None:
        for stored, part in zip(self.steps, contents["steps"], strict=True):
            stored[: len(part)] = part
        self.memories = dict(zip(contents["starts"].tolist(), contents["memories"], strict=True))
