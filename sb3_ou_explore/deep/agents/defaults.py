"""ScoutDQN's defaults that depend on the observations, and what it tells the user about them."""

import warnings
from typing import Any, NamedTuple

from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, unwrap_vec_wrapper

from sb3_ou_explore.deep.networks.pictures import guess_axes, looks_like_picture
from sb3_ou_explore.deep.observations import is_normalized
from sb3_ou_explore.deep.policies import ScoutPolicy
from sb3_ou_explore.deep.recipe import Recipe
from sb3_ou_explore.deep.replay.frames import buffer_class_for, count_frames
from sb3_ou_explore.observations import parts_of

#: By default the replay buffer holds this many transitions, or as many as fit in this many bytes.
BUFFER_SIZE, BUFFER_BYTES = 1_000_000, 2**31


class Defaults(NamedTuple):
    batch_size: int
    #: One update is made for this many transitions.
    steps_per_update: int
    n_steps: int


#: Convolutions cost more than an MLP, so they get fewer updates, and longer returns to carry a reward as far.
FOR_MLP, FOR_PICTURES = Defaults(48, 1, 5), Defaults(32, 2, 10)


def fill_in(agent: Any, *, is_loading: bool) -> None:
    """Set what the user has left to us. A loaded model has all of it already."""
    agent.policy_kwargs = with_recipe(agent.policy_kwargs, agent.recipe)
    pictures = agent.policy_class.pictures_in(agent.observation_space, agent.policy_kwargs)
    usual = FOR_PICTURES if pictures else FOR_MLP
    if any(picture.codes and is_normalized(agent._vec_normalize_env, key) for key, picture in pictures.items()):
        given = agent.policy_kwargs.get("features_extractor_kwargs") or {}
        if is_loading and given.get("codes", True):
            raise ValueError("env has a VecNormalize, but the model reads its board as codes; load it without one.")
        agent.policy_kwargs["features_extractor_kwargs"] = {"codes": False} | given
    if agent.batch_size is None:
        agent.batch_size = usual.batch_size
    if agent.n_steps is None:
        agent.n_steps = usual.n_steps
    if agent.gradient_steps is None:
        agent.gradient_steps, agent.steps_per_update = -1, usual.steps_per_update
    if agent.buffer_size is None:
        agent.buffer_size = _buffer_size(agent)
    agent.replay_buffer_class = agent.replay_buffer_class or buffer_class_for(agent.observation_space)


def with_recipe(policy_kwargs: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """The whole recipe is saved, so that a model keeps it when the defaults change."""
    return policy_kwargs | {"recipe": recipe._asdict() | policy_kwargs.get("recipe", {})}


def _buffer_size(agent: Any) -> int:
    size = 2 * int(agent.action_space.n) * bool(agent.use_masking)
    for part in parts_of(agent.observation_space):
        frames = count_frames(part.space) if agent.replay_buffer_class is None else 0
        copies = 1 / min(frames, _stacked(agent.env, part.space)) if frames else 2
        size += int(copies * part.width * part.space.dtype.itemsize)
    return max(1, min(BUFFER_SIZE, BUFFER_BYTES // size))


def _stacked(env: VecEnv | None, space: Any) -> int:
    """Over how many steps observations keep a frame along their first axis, where SB3 puts an image's stack."""
    if wrapper := env and unwrap_vec_wrapper(env, VecFrameStack):
        return wrapper.stacked_obs.n_stack if is_image_space(space) else 1  # type: ignore[attr-defined]
    size = env.get_attr("stack_size", 0)[0] if env and env.has_attr("stack_size") else 1
    return size if is_image_space(space) or size == space.shape[0] else 1


def say_what_was_assumed(policy: ScoutPolicy) -> None:
    if policy.features_extractor_class is FlattenExtractor and looks_like_picture(policy.observation_space):
        warnings.warn(
            f'The observations, of shape {policy.observation_space.shape}, look like a board or picture. "CnnPolicy" '
            'may learn much better than "MlpPolicy".',
            stacklevel=2,
        )
    for picture in () if "picture_axes" in policy.features_extractor_kwargs else policy.pictures.values():
        if not guess_axes(picture.shape)[1]:
            warnings.warn(
                f"In observations of shape {picture.shape}, axes {picture.axes} are taken for the rows and columns. "
                "To choose, pass policy_kwargs={'features_extractor_kwargs': {'picture_axes': (rows, columns)}}.",
                stacklevel=2,
            )
