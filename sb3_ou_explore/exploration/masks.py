"""Reading and checking an env's masks of legal actions. A vector env is one of SB3's, known here by its methods."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

METHOD, INFO_KEY = "action_masks", "action_mask"
_ABSENT = "no_env_has_this_attribute"
_MEND = "give one flag for each of the {} actions, true or 1 if it is legal and false or 0 if not"


def has_mask_method(env: Any) -> bool:
    """Whether a Gymnasium env, one of its wrappers, or every env of a vector env has ``action_masks()``."""
    if isinstance(env, gym.Env):
        return env.has_wrapper_attr(METHOD)
    try:  # Users' own vector envs often leave get_attr out, or have it answer None to any name.
        return env.has_attr(METHOD) and (not env.has_attr(_ABSENT) or callable(env.get_attr(METHOD)[0]))
    except (NotImplementedError, AttributeError, TypeError):
        return False


def check_unmasked(env: Any) -> None:
    """For an agent with masking off: say so if ``env`` has masks, and refuse a space that does its own masking."""
    space = env.action_space
    if isinstance(space, Discrete) and getattr(space.sample, "__func__", None) is not Discrete.sample:
        raise ValueError(
            f"env's action space, a {type(space).__name__}, has a sample() of its own, which exploration rules do not "
            "call. To keep to legal actions, give the env an action_masks() method and pass use_masking=True; "
            "otherwise use a plain Discrete."
        )
    if has_mask_method(env):
        warnings.warn(
            "The env has action_masks(), but masking is off, so illegal actions will be taken; pass use_masking=True.",
            stacklevel=2,
        )


def checked_mask(value: Any, n_actions: int, may_be_empty: bool = False) -> np.ndarray:
    """A copy of one mask as booleans. Envs often change theirs in place.

    :param may_be_empty: True at the true end of an episode, where no action need be legal.
    """
    return _checked("The env's action mask", [value], (1, n_actions), may_be_empty)[0]


def _checked(name: str, rows: Any, shape: tuple[int, int], may_be_empty: bool = False) -> np.ndarray:
    try:
        masks = np.array(rows, order="C")
    except ValueError:
        raise ValueError(f"{name} has rows of different lengths; {_MEND.format(shape[1])}.") from None
    if masks.shape != shape or masks.dtype.kind != "b":
        masks = _as_flags(name, masks, shape)
    if not (may_be_empty or (masks.any(axis=1).all() if shape[0] > 1 else 1 in masks.tobytes())):
        raise ValueError(f"{name} has no legal action, though the episode goes on; end it there, or allow one.")
    return masks


def _as_flags(name: str, given: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    mend = _MEND.format(shape[1])
    if given.shape[:1] != shape[:1] or given.size != shape[0] * shape[1]:
        raise ValueError(f"{name} has the wrong length, {given.size // max(len(given), 1)}; {mend}.")
    masks = given.astype(bool, copy=False).reshape(shape)
    # A list of the legal actions' numbers, or offsets of 0 and −∞, would otherwise pass for flags.
    if masks.astype(given.dtype).tobytes() != given.tobytes() and not np.array_equal(masks, given.reshape(shape)):
        raise ValueError(f"{name} holds values other than 0 and 1; {mend}.")
    return masks


class MaskReader:
    """Reads ``action_masks()`` if the env has it, as sb3-contrib does, and else ``info["action_mask"]``."""

    def __init__(self, env: Any, n_actions: int) -> None:
        self.env, self.n_actions, self.has_method = env, n_actions, has_mask_method(env)
        self._method: Any = None
        self.look_up()

    def look_up(self) -> None:
        """To be called after a Gymnasium env's reset, at which a wrapper may have replaced the env inside it."""
        if self.has_method and isinstance(self.env, gym.Env):
            self._method = self.env.get_wrapper_attr(METHOD)

    def read(self, info: Mapping[str, Any], may_be_empty: bool = False) -> np.ndarray:
        """A Gymnasium env's mask, given the ``info`` of its latest step or reset."""
        return checked_mask(self._method() if self._method else _in_info(info), self.n_actions, may_be_empty)

    def read_all(self, infos: Sequence[Mapping[str, Any]]) -> np.ndarray:
        """A vector env's masks, a row for each env. For one that was just reset, pass the ``info`` of the reset."""
        rows = self.env.env_method(METHOD) if self.has_method else [_in_info(info) for info in infos]
        return _checked("The env's action mask", rows, (len(rows), self.n_actions))


def _in_info(info: Mapping[str, Any]) -> Any:
    if INFO_KEY not in info:
        raise ValueError(
            'use_masking=True, but the env has no action_masks() and gave no info["action_mask"]; add the method, '
            "or that key at every reset and step, or pass use_masking=False."
        )
    return info[INFO_KEY]


def predict_masks(action_masks: Any, n_rows: int, n_actions: int, required: bool) -> np.ndarray | None:
    """The ``action_masks`` of ``predict``, checked, with a row for each observation.

    :param required: Whether the model was trained with masks.
    """
    if action_masks is None:
        if required:
            raise ValueError(
                "action_masks is missing, and with use_masking=True illegal actions have untrained values. Call "
                'predict(observation, action_masks=mask) with the env\'s action_masks() or info["action_mask"], and '
                "evaluate with sb3-contrib's maskable evaluate_policy or MaskableEvalCallback."
            )
        return None
    is_batch = np.iterable(action_masks) and np.iterable(next(iter(action_masks), None))
    rows: Any = action_masks if is_batch else [action_masks]
    if len(rows) != n_rows:
        raise ValueError(f"action_masks has {len(rows)} rows; pass one for each of the {n_rows} observations.")
    return _checked("action_masks", rows, (n_rows, n_actions))


def random_legal(masks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each row of ``masks``, one of its legal actions, all equally likely."""
    return np.where(masks, rng.random(masks.shape), -1.0).argmax(axis=-1)
