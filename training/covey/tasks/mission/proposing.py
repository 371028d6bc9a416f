"""For missions whose policy chooses among a planner's proposals."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from covey.tasks.base import Envs
from covey.tasks.mission.onboard import KEEP_COURSE, Onboard


class ProposingOnboard(Onboard):
    """The observation is the vehicle's own features, and then the same features of each proposal."""

    actions: ClassVar[tuple[str, ...]]
    own_features: ClassVar[tuple[str, ...]]
    each_features: ClassVar[tuple[str, ...]]

    @classmethod
    def shape(cls) -> dict[str, Any]:
        """The part of the `Spec` that describes the observation and the actions."""
        of_actions = (f"{action}.{name}" for action in cls.actions for name in cls.each_features)
        return {
            "observation_names": (*cls.own_features, *of_actions),
            "action_names": cls.actions,
            "action_features": len(cls.each_features),
            "masked": True,
        }

    def __init__(self, briefing: Any, numbers: Sequence[int]) -> None:
        super().__init__(briefing, numbers)
        shape, features = self.goals.shape, len(self.shape()["observation_names"])
        self.features = np.zeros((*shape, features), np.float32)
        self.proposed = np.zeros((*shape, len(self.actions)), complex)  # NaN where an action is illegal
        self.proposed_at = np.full(shape[0], -1)  # the step

    @abstractmethod
    def propose(self, envs: Envs) -> None:
        """Fill in `features` and `proposed` for the vehicles that are `working`."""

    def reset(self, envs: Envs) -> None:
        super().reset(envs)
        self.proposed_at[envs] = -1

    def observe(self, envs: Envs) -> NDArray[np.float32]:
        self._bring_up_to_date(envs)
        return self.features[envs]

    def mask(self, envs: Envs) -> NDArray[np.bool_]:
        self._bring_up_to_date(envs)
        return np.isfinite(self.proposed[envs])

    def legal_choices(self, actions: np.ndarray, among: NDArray[np.bool_]) -> tuple[tuple, tuple]:
        """Indices of the vehicles whose action is legal, and of those actions in `proposed`."""
        self._bring_up_to_date(np.arange(len(actions)))
        which = np.nonzero(
            among & np.isfinite(np.take_along_axis(self.proposed, actions[..., None], 2)[..., 0])
        )
        return which, (*which, actions[which])

    def _bring_up_to_date(self, envs: Envs) -> None:
        """Scripts never ask, and so never pay for proposals."""
        if len(envs := envs[self.proposed_at[envs] != self.steps[envs]]):
            self.features[envs], self.proposed[envs] = 0, np.nan
            self.proposed[envs, :, KEEP_COURSE] = self.goals["spot"][envs]
            self.propose(envs)
            self.proposed_at[envs] = self.steps[envs]
