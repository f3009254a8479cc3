"""Replay buffers that store each frame of a large picture once, however many observations hold it."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.preprocessing import get_obs_shape

from sb3_ou_explore.observations import image_axes, parts_of


def count_frames(space: Any) -> int:
    """How many frames an observation is stored as: one for each channel if those come first. 0 if it is no picture."""
    axes = image_axes(space) if isinstance(space, spaces.Box) else []
    return 0 if not axes else 1 if 0 in axes else space.shape[0]


class Frames:
    """Stands in for an array of (positions, envs, *shape). Frames are shared objects, which Python frees.

    :param latest: Each env's frames as they were last written, here or to the array of next observations.
    """

    def __init__(self, size: int, space: spaces.Box, latest: list[list[bytes]]) -> None:
        self.shape, self.ndim, self.dtype = (size, len(latest), *space.shape), 2 + len(space.shape), space.dtype
        self._frames, self._latest = np.empty((size, len(latest), count_frames(space)), object), latest
        self._frames.fill(np.zeros(space.shape, space.dtype).reshape(count_frames(space), -1)[0].tobytes())

    def __len__(self) -> int:
        return self.shape[0]

    def __setitem__(self, position: int, observations: Any) -> None:
        if not isinstance(position, int | np.integer):
            raise TypeError("Frames are written a whole position at a time; pass replay_buffer_class=ReplayBuffer.")
        given = np.asarray(observations, self.dtype).reshape(*self._frames.shape[1:], -1)
        for env, frames in enumerate(given):
            known = self._latest[env]
            fresh = (frame.tobytes() for frame in frames)
            self._latest[env] = [next((each for each in known if each == frame), frame) for frame in fresh]
            self._frames[position, env] = np.array(self._latest[env], object)

    def __getitem__(self, key: Any) -> np.ndarray:
        """A copy. The position and the env are indexed first, and then the rest."""
        key = key if isinstance(key, tuple) else (key,)
        frames = self._frames[key[:2]]
        joined = np.frombuffer(bytearray().join(frames.ravel().tolist()), self.dtype)
        return joined.reshape(*frames.shape[:-1], *self.shape[2:])[(slice(None),) * (frames.ndim - 1) + key[2:]]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


class FrameBuffer(ReplayBuffer):
    def __init__(self, buffer_size: int, observation_space: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(buffer_size, _without_pictures(observation_space), *args, **kwargs)
        _add_frames(self, observation_space)


class DictFrameBuffer(DictReplayBuffer):
    def __init__(self, buffer_size: int, observation_space: Any, *args: Any, **kwargs: Any) -> None:
        super().__init__(buffer_size, _without_pictures(observation_space), *args, **kwargs)
        _add_frames(self, observation_space)


def buffer_class_for(space: spaces.Space) -> type[ReplayBuffer]:
    if any(count_frames(part.space) for part in parts_of(space)):
        return DictFrameBuffer if isinstance(space, spaces.Dict) else FrameBuffer
    return DictReplayBuffer if isinstance(space, spaces.Dict) else ReplayBuffer


def _without_pictures(space: Any) -> Any:
    """So that SB3 allocates nothing for them."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _without_pictures(part)) for key, part in space.items()])
    return spaces.Box(0, 0, (0,)) if count_frames(space) else space


def _add_frames(buffer: Any, space: spaces.Space) -> None:
    buffer.observation_space, buffer.obs_shape = space, get_obs_shape(space)
    for part in parts_of(space):
        latest: list[list[bytes]] = [[] for _ in range(buffer.n_envs)]
        for name in ("observations", "next_observations") if count_frames(part.space) else ():
            holder, key = (vars(buffer), name) if part.key is None else (getattr(buffer, name), part.key)
            holder[key] = Frames(buffer.buffer_size, part.space, latest)
