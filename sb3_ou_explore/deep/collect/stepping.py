"""``DummyVecEnv.step_wait`` without its deep copies, which cost more than a small env and the network together.

Unlike SB3's, it copies an episode's last observation and info before the reset, which may overwrite them.
"""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper

from sb3_ou_explore.deep.mirrored import STEPPING
from sb3_ou_explore.exploration.masks import METHOD
from sb3_ou_explore.observations import copied

#: Where a step that reached a time limit keeps what ``action_masks()`` said before the reset.
TERMINAL_MASK = "terminal_action_mask"


class _StepWait:
    def __init__(self, env: Any, asks_masks: bool) -> None:
        self.env, self.asks_masks = env, asks_masks

    def __call__(self) -> Any:
        env, infos = self.env, []
        arrays, rewards, dones, actions = env.buf_obs, env.buf_rews, env.buf_dones, env.actions
        plain = arrays.get(None)
        for i, single in enumerate(env.envs):
            observation, rewards[i], terminated, truncated, info = single.step(actions[i])
            info = env.buf_infos[i] = copied(info) if info else {}
            info["TimeLimit.truncated"] = truncated and not terminated
            dones[i] = done = terminated or truncated
            if done:
                info["terminal_observation"] = copied(observation)
                if self.asks_masks and not terminated:
                    info[TERMINAL_MASK] = copied(single.get_wrapper_attr(METHOD)())
                observation, env.reset_infos[i] = single.reset()
            if plain is None:
                for key, array in arrays.items():
                    array[i] = observation[key]
            else:
                plain[i] = observation
            infos.append(info)
        observations = OrderedDict([(key, a.copy()) for key, a in arrays.items()]) if plain is None else plain.copy()
        return observations, rewards.copy(), dones.copy(), infos


def innermost(env: VecEnv) -> Any:
    """Like ``env.unwrapped``, but it stops at a wrapper that adapts another library's vector env."""
    while isinstance(env, VecEnvWrapper) and isinstance(env.venv, VecEnv):
        env = env.venv
    return env


def keeps_last_steps(env: VecEnv) -> bool:
    """Whether an episode's last observation is safe from the reset that follows it."""
    return isinstance(getattr(innermost(env), "step_wait", None), _StepWait)


def stepping_change(env: VecEnv) -> str | None:
    """The first method with which a ``DummyVecEnv`` steps that we do not mirror."""
    inner = innermost(env)
    if isinstance(inner, DummyVecEnv) and not isinstance(inner.step_wait, _StepWait):
        return STEPPING.changed(inner)
    return None


@contextmanager
def lean_stepping(env: VecEnv, asks_masks: bool) -> Iterator[None]:
    """Within the block, the ``DummyVecEnv`` inside ``env`` steps by our code, for wrappers around it too."""
    inner = innermost(env)
    if not isinstance(inner, DummyVecEnv) or stepping_change(inner):
        yield
        return
    ours = inner.step_wait = _StepWait(inner, asks_masks)  # type: ignore[method-assign]
    try:
        yield
    finally:
        if vars(inner).get("step_wait") is ours:
            del inner.step_wait
