"""rl-zoo3's tuned settings, read from its files. Importing the zoo would patch Gymnasium for the whole process."""

import pkgutil
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

#: The folder of our own files in the zoo's form, which ``sb3-ou-zoo`` reads too. Their default is meant for any env.
_OURS = Path(__file__).parents[1]
#: The zoo's file for a class, where that is not its name in lower case.
_FILES = {"RecurrentPPO": "ppo_lstm", "MaskablePPO": "ppo"}
#: Keys that are about the zoo's own scripts, or about the task, which all arms share.
_NOT_THE_AGENTS = "n_timesteps", "env_kwargs", "monitor_kwargs", "callback"


def entry(agent: type, env: Any) -> dict[str, Any] | None:
    """The zoo's entry for an algorithm on the env with that spec, or None."""
    found = find_spec("rl_zoo3")
    if found is None:
        raise ValueError('zoo needs the zoo extra; install it with: pip install ".[zoo]"')
    import yaml  # type: ignore[import-untyped]

    folders = _OURS, Path(str(found.origin)).parent / "hyperparams"
    names = (f"{_FILES.get(base.__name__, base.__name__.lower())}.yml" for base in agent.__mro__)
    file = next(filter(Path.exists, (folder / name for name in names for folder in folders)), None)
    if file is None:
        raise ValueError(f"zoo is on, but rl-zoo3 has no settings for {agent.__name__}; leave it out.")
    tables = yaml.safe_load(file.read_text("utf-8"))
    tuned = env and tables.get(env.id, tables.get("atari") if "AtariEnv" in str(env.entry_point) else None)
    return tuned or (tables["default"] if file.parent == _OURS else None)


def setup_keys(table: dict[str, Any]) -> dict[str, Any]:
    """An entry as a setup's ``settings``, ``wrappers``, ``n_envs`` and ``normalize``, read as the zoo reads it."""
    from stable_baselines3 import HerReplayBuffer
    from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
    from stable_baselines3.common.utils import LinearSchedule
    from torch import nn

    names = {"nn": nn, "RMSpropTFLike": RMSpropTFLike, "HerReplayBuffer": HerReplayBuffer}
    settings = {key: value for key, value in table.items() if key not in _NOT_THE_AGENTS}
    for key, value in settings.items():
        if isinstance(value, str) and value.startswith("lin_"):
            settings[key] = LinearSchedule(float(value.removeprefix("lin_")), 0.0, 1.0)
        elif isinstance(value, str) and (key == "normalize" or key.endswith(("_kwargs", "_class"))):
            settings[key] = eval(value, names)  # Python text, from the files of an installed package.
    listed = settings.pop("env_wrapper", None) or []
    wrappers = [
        partial(pkgutil.resolve_name(name), **kwargs)
        for item in (listed if isinstance(listed, list) else [listed])
        for name, kwargs in (item if isinstance(item, dict) else {item: {}}).items()
    ]
    if frames := settings.pop("frame_stack", None):
        wrappers.append(partial(stack_frames, frames=frames))
    if settings.get("policy") in ("MlpPolicy", "MlpLstmPolicy"):
        del settings["policy"]
    keys = {"wrappers": wrappers, "n_envs": settings.pop("n_envs", 1), "normalize": settings.pop("normalize", False)}
    return keys | {"settings": settings}


def stack_frames(env: gym.Env, frames: int) -> gym.Env:
    """Join the latest observations along their last axis, with zeros before the first, as ``VecFrameStack`` does."""
    stacked: Any = gym.wrappers.FrameStackObservation(env, frames, padding_type="zero")
    join, space = partial(np.concatenate, axis=-1), stacked.observation_space
    joined = gym.spaces.Box(join(space.low), join(space.high), dtype=space.dtype)
    return gym.wrappers.TransformObservation(stacked, join, joined)
