"""ScoutDQN: a DQN whose defaults need no tuning, and whose learner makes the most of a reward that it has seen once."""

import warnings
from typing import Any, ClassVar, Self

import torch as th
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from sb3_ou_explore import checks
from sb3_ou_explore.deep import policies
from sb3_ou_explore.deep.families import SCOUT_FAMILY
from sb3_ou_explore.deep.recipe import FORMAT_3, Recipe
from sb3_ou_explore.deep.steps import Step
from sb3_ou_explore.deep.tracking import TrackingMixin
from sb3_ou_explore.exploration.rule import Rule
from sb3_ou_explore.observations import parts_of

#: By default the replay buffer holds this many transitions, or as many as fit in this many bytes.
BUFFER_SIZE, BUFFER_BYTES = 1_000_000, 2**31


class ScoutDQN(TrackingMixin, DQN):  # type: ignore[misc]
    """It takes the arguments of :class:`OUDQN`, with other defaults. These differ in meaning:

    :param buffer_size: By default a million transitions, or fewer if those would take over 2 GiB.
    :param gradient_steps: By default one for each transition, however many envs there are.
    :param n_steps: The longest return, for any observations. It stops before an action that is not the greedy one.
    :param target_update_interval: The number of gradient steps after which the target network moves by ``tau``.
    :param use_masking: By default, whether the env has ``action_masks()``.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": policies.ScoutPolicy,
        "CnnPolicy": policies.CnnPolicy,
        "MultiInputPolicy": policies.MultiInputPolicy,
    }
    #: The recipe of new models. A saved one keeps its own, as ``policy.recipe``.
    recipe: ClassVar[Recipe] = Recipe()
    policy: policies.ScoutPolicy
    _family = SCOUT_FAMILY
    _transient = *TrackingMixin._transient, "_continues"
    #: Whether the next step goes on from the last one in the buffer.
    _continues = False

    def __init__(
        self,
        policy: str | type[policies.ScoutPolicy],
        env: GymEnv | str,
        learning_rate: float | Schedule = 7e-4,
        buffer_size: int | None = None,
        learning_starts: int = 300,
        batch_size: int = 64,
        tau: float = 0.1,
        gamma: float = 0.99,
        train_freq: int | tuple[int, str] = 1,
        gradient_steps: int = -1,
        replay_buffer_class: type[ReplayBuffer] | None = None,
        replay_buffer_kwargs: dict[str, Any] | None = None,
        optimize_memory_usage: bool = False,
        n_steps: int = 5,
        target_update_interval: int = 1,
        exploration_fraction: float = 0.1,
        exploration_initial_eps: float = 0.1,
        exploration_final_eps: float = 0.1,
        max_grad_norm: float | None = None,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
        *,
        exploration: str | type[Rule] = "scout",
        exploration_kwargs: dict[str, Any] | None = None,
        reward_noise: float = 0.0,
        compiled: bool = True,
        use_masking: bool | None = None,
        **unknown: Any,
    ) -> None:
        arguments = {name: value for name, value in locals().items() if name not in ("self", "unknown", "__class__")}
        arguments["policy_kwargs"] = _with_recipe(policy_kwargs, self.recipe)
        super().__init__(**arguments, **unknown)

    @classmethod
    def load(cls, path: Any, *args: Any, **kwargs: Any) -> Self:
        """As in SB3, ``policy_kwargs`` may only repeat what the model was made with."""
        given = kwargs.pop("policy_kwargs", None)
        model = super().load(path, *args, **kwargs)
        if given is not None and _with_recipe(given, model.policy.recipe) != model.policy_kwargs:
            raise ValueError(f"policy_kwargs={given} differ from the saved {model.policy_kwargs}; leave them out.")
        return model

    def _check_arguments(self) -> None:
        super()._check_arguments()
        for name in ("n_steps", "batch_size", "target_update_interval"):
            setattr(self, name, checks.integer(name, getattr(self, name), 1))
        self.gamma, self.tau = checks.number("gamma", self.gamma, 0, 1), checks.number("tau", self.tau, 0, 1)
        if self.optimize_memory_usage:
            raise ValueError("ScoutDQN does not work with optimize_memory_usage=True; pass a smaller buffer_size.")
        if self.buffer_size is None:
            size = sum(2 * part.width * part.space.dtype.itemsize for part in parts_of(self.observation_space))
            size += 2 * int(self.action_space.n) * bool(self.use_masking)  # type: ignore[attr-defined]
            self.buffer_size = max(1, min(BUFFER_SIZE, BUFFER_BYTES // size))

    def _setup_model(self) -> None:
        if vars(self).get("_ou_state", {}).get("format") == 3 and "recipe" in self.policy_kwargs:
            self.policy_kwargs["recipe"] = FORMAT_3 | self.policy_kwargs["recipe"]
        is_dict = isinstance(self.observation_space, spaces.Dict)
        self.replay_buffer_class = self.replay_buffer_class or (DictReplayBuffer if is_dict else ReplayBuffer)
        with warnings.catch_warnings():  # Neither is true here: we sum the returns, and count the interval in updates.
            warnings.filterwarnings("ignore", "`n_steps=|The number of environments used is greater")
            super()._setup_model()

    def _is_blank(self) -> bool:
        """With the scout, exploration goes on until the first reward, before which the network has nothing to say."""
        waits = self._explorer.scout and self.exploration_rate and self.policy.recipe.await_reward
        return bool(waits) and not self.policy.scaling.has_seen_reward

    def _horizon(self) -> tuple[int, float]:
        return self.n_steps, self.gamma

    def _tau_after(self, step: int) -> float:
        """How far the target network moves after a gradient step, counted from 0 in this call to ``train``."""
        return 0.0 if (self._n_updates + step + 1) % self.target_update_interval else self.tau

    def _start_acting(self) -> None:
        self.exploration_rate = self.exploration_schedule(1 - self.num_timesteps / max(self._total_timesteps, 1))
        super()._start_acting()

    def _after_reset(self) -> None:
        super()._after_reset()
        self._continues = False

    def _mark(self, buffer: Any, position: int, step: Step) -> None:
        super()._mark(buffer, position, step)
        buffer.follows[position], buffer.off_policy[position] = self._continues, self.explored
        buffer.loops[position] = scout.trail.looped if (scout := self._explorer.scout) else False
        self._continues = True

    def _adopt_buffer(self, buffer: Any) -> None:
        super()._adopt_buffer(buffer)
        self._continues = False

    def _on_step(self) -> None:
        """Unlike DQN's, this leaves the target network to the update."""
        self._n_calls += 1
        self.exploration_rate = self.exploration_schedule(self._current_progress_remaining)
        self._logger.record("rollout/exploration_rate", self.exploration_rate)
        self._end_step()


def _with_recipe(policy_kwargs: dict[str, Any] | None, recipe: Recipe) -> dict[str, Any]:
    """The whole recipe is saved, so that a model keeps it when the defaults change."""
    given = policy_kwargs or {}
    return given | {"recipe": recipe._asdict() | given.get("recipe", {})}
