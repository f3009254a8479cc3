"""Which of SB3's methods an agent may do its own faster way, and which of the user's it has to run or to refuse."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from sb3_ou_explore.deep import mirrored
from sb3_ou_explore.deep.collect.stepping import stepping_change
from sb3_ou_explore.deep.replay.replay import Replay
from sb3_ou_explore.mirrors import Mirror, users_own


class Shortcuts(NamedTuple):
    """Which of SB3's methods ours stand in for, in one call to ``learn``."""

    predicts: bool = False
    collects: bool = False
    stores: bool = False
    #: Whether the env might write its next observations into the array that it returned.
    copies: bool = False


def shortcuts(agent: Any, algorithm: type) -> Shortcuts:
    return Shortcuts(
        predicts=not Mirror(algorithm, "predict").changed(agent),
        collects=not mirrored.base_change(agent, algorithm, "collect_rollouts"),
        stores=not mirrored.base_change(agent, algorithm, "_store_transition"),
        copies=type(agent.env) not in (DummyVecEnv, SubprocVecEnv, VecNormalize),
    )


def changed_methods(agent: Any, algorithm: type, replay: Replay) -> Iterator[str | None]:
    """The methods that run themselves while the rest stays compiled."""
    if not replay.drawer or users_own(agent.train):
        yield Mirror(algorithm, "train").changed(agent)
    if not isinstance(agent.replay_buffer, HerReplayBuffer) and agent.replay_buffer is not None:
        yield None if replay.drawer else mirrored.sampling_change(agent.replay_buffer)
        yield mirrored.adding_change(agent.replay_buffer)
    if normalizer := agent.get_vec_normalize_env():
        yield mirrored.NORMALISING.changed(normalizer)
    yield Mirror(algorithm, "predict").changed(agent)
    yield from (mirrored.base_change(agent, algorithm, name) for name in ("collect_rollouts", "_store_transition"))
    yield stepping_change(agent.env) if agent.env else None


def refuse_bypassed_train(agent: Any, algorithm: type, who: str) -> None:
    """``who`` has targets of its own, which replace the stock ``train``."""
    if name := mirrored.base_change(agent, algorithm, "train"):
        raise ValueError(f"{who} has an update of its own, so the changed {name} would never run; use one of them.")


class OwnTrainCheck:
    """With masks, a user's ``train`` has to hand over to ours. This refuses one that moves the weights without."""

    def __init__(self, agent: Any) -> None:
        self._agent, self._weights = agent, None

    def before(self) -> None:
        self._weights = self._agent.policy.parameters_to_vector()

    def after(self) -> None:
        weights, self._weights, policy = self._weights, None, self._agent.policy
        if weights is not None and not np.array_equal(weights, policy.parameters_to_vector(), equal_nan=True):
            policy.load_from_vector(weights)
            raise ValueError(
                f"use_masking=True, but {type(self._agent).__name__}.train computes its own targets, which would "
                "bootstrap from illegal actions; call super().train() in it, or pass use_masking=False."
            )
