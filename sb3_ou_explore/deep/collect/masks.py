"""Following a vector env's action masks from step to step."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper

from sb3_ou_explore.deep.collect.stepping import TERMINAL_MASK, innermost
from sb3_ou_explore.exploration.masks import INFO_KEY, METHOD, MaskReader, checked_mask, has_mask_method
from sb3_ou_explore.mirrors import users_own


class _Nearby:
    """Calls a ``DummyVecEnv``'s ``action_masks()`` without searching each env's wrappers for it at every step."""

    def __init__(self, inner: Any) -> None:
        self.has_attr, self._envs = inner.has_attr, inner.envs
        self._methods: list[Any] = [None] * inner.num_envs

    def look_up(self, indices: Iterable[int]) -> None:
        """To be called after a reset, at which a wrapper may have replaced the env inside it."""
        for index in indices:
            self._methods[index] = self._envs[index].get_wrapper_attr(METHOD)

    def env_method(self, _: str) -> list[Any]:
        return [method() for method in self._methods]


def _is_nearby(env: VecEnv) -> bool:
    """Whether ``env_method`` would only call the method of envs in this process."""
    if not isinstance(env, VecEnv) or users_own(env.env_method):
        return False
    return _is_nearby(env.venv) if isinstance(env, VecEnvWrapper) else isinstance(env, DummyVecEnv)


class Masks:
    """Call :meth:`start` once the envs have been reset, and :meth:`advance` after each step."""

    #: The legal actions for the observations that the envs are in, a row for each.
    now: np.ndarray

    def __init__(self, env: VecEnv, n_actions: int) -> None:
        self.env, self._n_actions, self.has_method = env, n_actions, has_mask_method(env)
        self._inner, self._all_known = innermost(env), np.zeros(env.num_envs, bool)
        self._nearby = _Nearby(self._inner) if self.has_method and _is_nearby(env) else None
        self._reader = MaskReader(self._nearby or env, n_actions)

    def start(self) -> None:
        if self._nearby:
            self._nearby.look_up(range(self.env.num_envs))
        self.now = self._reader.read_all(self._inner.reset_infos)

    def advance(self, ended: list[int], infos: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of the states that the step reached, and for which envs those are unknown.

        No action is legal at a true end. At a time limit, any vector env but ``DummyVecEnv`` has reset before we can
        call ``action_masks()``, or copy a mask that is changed in place.
        """
        if not ended:
            self.now = self._reader.read_all(infos)
            return self.now, self._all_known
        latest = list(infos)
        if self._nearby:
            self._nearby.look_up(ended)
        for env in ended:
            latest[env] = self._inner.reset_infos[env]
        self.now = self._reader.read_all(latest)
        reached, unknown = self.now.copy(), self._all_known.copy()
        for env in ended:
            mask = self._last_mask(env, infos)
            if not infos[env].get("TimeLimit.truncated"):
                reached[env] = False
            elif mask is None:
                unknown[env] = True
            else:
                reached[env] = checked_mask(mask, self._n_actions, may_be_empty=True)
        return reached, unknown

    def _last_mask(self, env: int, infos: Any) -> Any:
        if self.has_method:
            return infos[env].get(TERMINAL_MASK)
        inner = self._inner
        uncopied = getattr(inner, "buf_infos", infos)[env].get(INFO_KEY)
        return None if uncopied is inner.reset_infos[env].get(INFO_KEY) else infos[env].get(INFO_KEY)
