"""The ``learn`` of the tabular agents."""

import math
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from tqdm.auto import tqdm

from sb3_ou_explore import checks
from sb3_ou_explore.envs.inspection import masks_of, mdp_of, step_limit, why_no_mdp
from sb3_ou_explore.exploration.rule import Rule
from sb3_ou_explore.jit import JIT_ENABLED, record
from sb3_ou_explore.mdp.arrays import FiniteMDP
from sb3_ou_explore.tabular import routes, schedule
from sb3_ou_explore.tabular.learner import EPISODE, NO_STATE, SETTINGS, Learner, Update
from sb3_ou_explore.tabular.table import Table

DEFAULT_TIMESTEPS = 1_000_000
#: When learning by episodes, one that lasts this long is taken never to end.
MAX_EPISODE_STEPS = 1_000_000
#: How much to do at a time so that Ctrl-C and the progress bar keep up: steps of an env, or compiled steps × actions.
_STEPPED_CHUNK, _COMPILED_CHUNK = 1024, 2**20


class _Plan(NamedTuple):
    """All that a route is built from, beside the agent's arrays. Without an ``mdp``, the env is stepped."""

    env: Any
    rule: Rule
    settings: dict[str, float]
    use_masking: bool
    visits_id: int
    mdp: FiniteMDP | None = None
    limit: float = math.inf
    masks: bytes = b""


class Training(Table):
    """The part of a tabular agent that runs it on an env."""

    #: How the agent learns from one step. It is compiled into both routes.
    _update: ClassVar[Update]
    _known_masks: np.ndarray | None = None
    #: Whether the env was last stepped with masking on; None if it was not stepped.
    _stepped_with_masks: bool | None = None

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: Callable[[Self], bool | None] | None = None,
        *,
        total_episodes: int | None = None,
        callback_at: int | Iterable[int] = 1000,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train on from the present table. Ctrl-C stops it and keeps what was learned.

        :param total_timesteps: How many steps to take; 1,000,000 unless ``total_episodes`` is given.
        :param callback: Called with the agent; it may change the agent's arguments and the env. False stops training.
        :param total_episodes: How many episodes to finish, in place of ``total_timesteps``.
        :param callback_at: When to call it: every so many steps (or episodes), or at each of a rising list of them.
        :param reset_num_timesteps: False goes on with the step count, the ε schedule and the unfinished episode.
        :param progress_bar: Show one.
        """
        if total_episodes is None:
            steps = DEFAULT_TIMESTEPS if total_timesteps is None else total_timesteps
            unit, total = "steps", checks.integer("total_timesteps", steps)
        elif total_timesteps is None:
            unit, total = "episodes", checks.integer("total_episodes", total_episodes)
        else:
            raise ValueError("total_timesteps and total_episodes are both given; pass one of them.")
        if callback is not None and not callable(callback):
            raise ValueError(f"callback={callback!r} is not valid; pass a function that takes the agent.")
        marks = iter(schedule.marks(callback_at, total) if callback else ())
        schedule.sample(self.epsilon)  # A bad value is refused now, and not when the run gets to it.
        plan, progress = self._plan(), self._progress[0]
        advance = self._advancer(plan, unit)
        if reset_num_timesteps:
            progress["steps"], progress["explored"], progress["state"] = 0, 0, NO_STATE
        first, done, mark = int(progress[unit]), 0, next(marks, math.inf)
        before = 0 if reset_num_timesteps else first
        with tqdm(total=total, unit=f" {unit}", unit_scale=True, disable=not progress_bar) as bar:
            while done < total:
                epsilon, unchanged_for = schedule.at(self.epsilon, before + done, before + total)
                self.exploration_rate = epsilon
                advance(int(min(unchanged_for, mark - done)))
                done = int(progress[unit]) - first
                bar.update(done - bar.n)
                if callback and done == mark:
                    if callback(self) in (False,):  # NumPy's False too, but not None.
                        break
                    if self.exploration_rate != epsilon:
                        raise ValueError("The callback set exploration_rate, which follows epsilon; set epsilon.")
                    if (latest := self._plan()) != plan:
                        plan, advance = latest, self._advancer(latest, unit)
                    mark = next(marks, math.inf)
        return self

    def why_not_compiled(self) -> str | None:
        """Why ``learn`` goes through ``env.step`` and not through the compiled loop, or None."""
        self._take_up_changes()
        if self.env is None:
            return "the agent has no env"
        if not JIT_ENABLED:
            return "NUMBA_DISABLE_JIT is set"
        if not self._rule.compiled:
            return "the exploration rule does not set compiled = True"
        return why_no_mdp(self.env, self.use_masking)

    def _plan(self) -> _Plan:
        if self.env is None:
            raise ValueError("env is missing; pass one to load(path, env) to go on training.")
        is_stepped = self.why_not_compiled()
        settings = SETTINGS | self._settings() | {"memoryless": bool(self._rule.memoryless)}
        plan = _Plan(self.env, self._rule, settings, self.use_masking, id(self._visits))
        if is_stepped:
            return plan
        masks = masks_of(self.env).tobytes() if self.use_masking else b""
        return plan._replace(mdp=mdp_of(self.env), limit=step_limit(self.env) or math.inf, masks=masks)

    def _advancer(self, plan: _Plan, unit: str) -> Callable[[int], None]:
        """Return a function that trains for at most so many steps or episodes."""
        (run, chunk), progress = self._route(plan), self._progress[0]

        def advance(amount: int) -> None:
            if progress["episodes"] == len(self._log):
                # Zeros take no memory until they are written, and bytes copy faster than records.
                longer = np.zeros(max(1024, 4 * len(self._log)), EPISODE)
                longer.view(np.uint8)[: self._log.nbytes] = self._log.view(np.uint8)
                self._log = longer
            room = len(self._log) - int(progress["episodes"])
            if unit == "steps":
                return run(self._log, self.exploration_rate, min(amount, chunk), room)
            run(self._log, self.exploration_rate, chunk, min(amount, room))
            if progress["step"] >= MAX_EPISODE_STEPS and progress["state"] != NO_STATE:
                raise ValueError(
                    f"total_episodes cannot be reached: an episode has lasted {MAX_EPISODE_STEPS:,} steps. "
                    "Pass total_timesteps instead, or wrap the env in TimeLimit."
                )

        return advance

    def _route(self, plan: _Plan) -> tuple[routes.Route, int]:
        """How to run, and how many steps to ask for at a time."""
        rngs, update = self._rngs, type(self)._update
        outings = self._scout.outings(plan.rule, rngs["exploration"]) if self._scout else None  # type: ignore[arg-type]
        arrays = self._q, self._counts, self._visits, self._masks(plan), self._stand_in, outings
        learner = Learner(*arrays, record(plan.settings), self._progress, rngs["ties"], rngs["reward noise"])
        exploring = routes.Exploring(plan.rule, self._rule_state, rngs["exploration"])
        if plan.mdp is not None:
            self._stepped_with_masks = None
            run = routes.compiled_route(learner, update, exploring, plan.mdp, plan.limit, rngs["world"])
            return run, _COMPILED_CHUNK // self._spaces.n_actions + 1
        if self._stepped_with_masks != plan.use_masking:  # The env, or its mask, is not where the agent left off.
            self._stepped_with_masks, self._progress["state"] = plan.use_masking, NO_STATE
        run = routes.stepping_route(learner, update, exploring, plan.env, self._spaces.states, self._reset_env)
        return run, _STEPPED_CHUNK

    def _masks(self, plan: _Plan) -> np.ndarray | None:
        if not plan.use_masking:
            return None
        if self._known_masks is None:
            self._known_masks = np.zeros(self._q.shape[1:], bool)
        if plan.mdp is not None:
            self._known_masks[:] = masks_of(plan.env)
        return self._known_masks

    def _reset_env(self) -> tuple[Any, dict[str, Any]]:
        assert self.env is not None
        seed, self._env_seed = self._env_seed, None
        return self.env.reset(seed=seed)
