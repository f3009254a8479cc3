"""An agent's greedy policy as an ONNX file that takes the env's own observations."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecTransposeImage, unwrap_vec_wrapper
from torch import nn

from sb3_ou_explore.deep.learners.learner import Learner
from sb3_ou_explore.deep.observations import is_normalized
from sb3_ou_explore.files import atomic_write
from sb3_ou_explore.observations import parts_of


class GreedyPolicy(nn.Module):
    """Takes a batch of each part of the observation, and then any masks. Returns the actions and their values."""

    def __init__(self, agent: Any, learner: type[Learner]) -> None:
        super().__init__()
        self.policy, self._learner, self._masked = agent.policy, learner, agent.use_masking
        self._space, self._normalizer = agent.observation_space, agent.get_vec_normalize_env()
        if agent.env is None and any(is_image_space(part.space) for part in parts_of(self._space)):
            raise ValueError("export needs the env, to know the order of its images' axes; use load(path, env).")
        transposer = unwrap_vec_wrapper(agent.env, VecTransposeImage)
        self.parts = parts_of(transposer.venv.observation_space if transposer else self._space)
        self._transposes = transposer is not None and not transposer.skip  # type: ignore[attr-defined]

    def forward(self, *inputs: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        observations = {part.key: self._prepared(part, given) for part, given in zip(self.parts, inputs, strict=False)}
        values = self._learner.action_values(self.policy, observations.get(None, observations))
        return (values.masked_fill(~inputs[-1], -th.inf) if self._masked else values).argmax(dim=1), values

    def _prepared(self, part: Any, given: th.Tensor) -> th.Tensor:
        """What ``VecTransposeImage`` and ``VecNormalize`` would make of it."""
        if self._transposes and is_image_space(part.space):
            given = given.permute(0, 3, 1, 2)
        normalizer = self._normalizer
        if not is_normalized(normalizer, part.key):
            return given
        moments, given = part.of(normalizer.obs_rms), given.float()
        mean, deviation = given.new_tensor(moments.mean), given.new_tensor((moments.var + normalizer.epsilon) ** 0.5)
        return ((given - mean) / deviation).clamp(-normalizer.clip_obs, normalizer.clip_obs)


def export(agent: Any, learner: type[Learner], path: Path) -> None:
    module = GreedyPolicy(agent, learner).eval()
    inputs = {
        part.key or "observation": th.from_numpy(np.zeros((2, *part.space.shape), part.space.dtype))
        for part in module.parts
    }
    if agent.use_masking:
        inputs["action_masks"] = th.ones((2, int(agent.action_space.n)), dtype=th.bool)
    outputs = ["action", "action_values"]
    with warnings.catch_warnings():  # Of tracing, and that torch has a newer exporter, which needs one more package.
        warnings.simplefilter("ignore")
        th.onnx.export(
            module,
            tuple(each.to(agent.device) for each in inputs.values()),
            content := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            dynamic_axes={name: {0: "batch"} for name in (*inputs, *outputs)},
            dynamo=False,
        )
    with atomic_write(path) as file:
        file.write(content.getvalue())
