"""Training with a user's own ``predict``, which picks the greedy actions and may veto the rule's."""

import copy
from typing import Any, Protocol

import numpy as np

from sb3_ou_explore.exploration.masks import has_mask_method

#: A ``predict`` that was only ever greedy on this many exploring steps is taken to leave exploring to the rule.
PATIENCE = 50


class Predictor(Protocol):
    env: Any
    action_space: Any
    exploration_rate: float

    def predict(self, *args: Any, **kwargs: Any) -> Any: ...


def greedy_actions(agent: Predictor, observations: Any, legal: np.ndarray | None) -> np.ndarray:
    if legal is None:
        return agent.predict(observations, deterministic=True)[0]
    actions = agent.predict(observations, deterministic=True, action_masks=legal)[0]
    if not legal[np.arange(len(legal)), actions].all():
        raise ValueError(f"{type(agent).__name__}.predict chose an illegal action; have it obey action_masks.")
    return actions


class Veto:
    """Asks ``predict`` to explore, and gives it the rule's actions in place of the action space's samples."""

    def __init__(self, agent: Predictor) -> None:
        self._agent, self._explores, self._greedy_answers = agent, False, 0

    def __call__(self, observations: Any, actions: np.ndarray) -> np.ndarray:
        answer, took_sample = self._ask(observations, actions)
        if not (self._explores or took_sample):
            differs = not np.array_equal(answer, greedy_actions(self._agent, observations, None))
            self._explores = differs or has_mask_method(self._agent.env)
            self._greedy_answers += 1
        return answer if self._explores or took_sample or self._greedy_answers <= PATIENCE else actions

    def _ask(self, observations: Any, actions: np.ndarray) -> tuple[np.ndarray, bool]:
        agent, offered = self._agent, actions.clip(0).tolist()
        space, rate = agent.action_space, agent.exploration_rate

        def sample(*args: Any, **kwargs: Any) -> Any:
            return offered.pop(0) if offered and not (args or kwargs) else space.sample(*args, **kwargs)

        try:
            agent.action_space, agent.exploration_rate = copy.copy(space), 1.0
            agent.action_space.sample = sample
            return np.asarray(agent.predict(observations, deterministic=False)[0]), len(offered) < len(actions)
        finally:
            agent.action_space, agent.exploration_rate = space, rate
