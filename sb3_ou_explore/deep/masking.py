"""Following a vector env's action masks from step to step."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from sb3_ou_explore.deep.stepping import TERMINAL_MASK
from sb3_ou_explore.exploration.masks import INFO_KEY, MaskReader, checked_mask


class Masks:
    """Call :meth:`start` once the envs have been reset, and :meth:`advance` after each step."""

    #: The legal actions for the observations that the envs are in, a row for each.
    now: np.ndarray

    def __init__(self, env: VecEnv, n_actions: int) -> None:
        self.env, self.reader = env, MaskReader(env, n_actions)
        self._all_known = np.zeros(env.num_envs, bool)

    def start(self) -> None:
        self.now = self.reader.read_all(self.env.unwrapped.reset_infos)

    def of(self, env: Any) -> np.ndarray:
        """The masks to act by. ``env`` is the model's, which a callback may have replaced."""
        if env is not self.env:
            self.env, self.reader = env, MaskReader(env, self.now.shape[1])
            self.start()
        return self.now

    def advance(self, ended: list[int], infos: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the masks of the states that the step reached, and for which envs those are unknown.

        No action is legal at a true end. At a time limit, an env in another process has been reset before we can call
        its ``action_masks()``, or copy a mask that it changes in place. The mask from before the step is then
        returned.
        """
        if not ended:
            self.now = self.reader.read_all(infos)
            return self.now, self._all_known
        before, latest = self.now, list(infos)
        for env in ended:
            latest[env] = self.env.unwrapped.reset_infos[env]
        self.now = self.reader.read_all(latest)
        reached, unknown = self.now.copy(), self._all_known.copy()
        for env in ended:
            mask = self._last_mask(env, infos)
            if not infos[env].get("TimeLimit.truncated"):
                reached[env] = False
            elif mask is None:
                reached[env], unknown[env] = before[env], True
            else:
                reached[env] = checked_mask(mask, before.shape[1], may_be_empty=True)
        return reached, unknown

    def _last_mask(self, env: int, infos: Any) -> Any:
        if self.reader.has_method:
            return infos[env].get(TERMINAL_MASK)
        inner = self.env.unwrapped
        uncopied = getattr(inner, "buf_infos", infos)[env].get(INFO_KEY)
        return None if uncopied is inner.reset_infos[env].get(INFO_KEY) else infos[env].get(INFO_KEY)
