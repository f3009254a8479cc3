import copy

import gymnasium as gym
import numpy as np
import pytest
import torch as th
from gymnasium import spaces
from stable_baselines3.common.env_util import make_vec_env

from sb3_ou_explore import ScoutDQN
from tests.helpers import Toy

BOARD = spaces.Box(-3, 3, (4, 5, 2))
PARTS = spaces.Dict(
    a=spaces.Discrete(4),
    board=spaces.Box(-1, 2, (3, 3), np.int8),
    c=spaces.Box(0, 5, (2,)),
    screen=spaces.Box(0, 255, (2, 71, 65), np.uint8),
)


class Sparse(gym.ObservationWrapper):
    """Most of each picture is background, so that the kernels skip places."""

    def observation(self, observation):
        for part in observation.values() if isinstance(observation, dict) else [observation]:
            if np.ndim(part) > 1:
                part *= self.np_random.random(part.shape) < 3 / part.size
        return observation


def trained(space, wrapper=None, **kwargs):
    env = make_vec_env(lambda: Toy(copy.deepcopy(space), length=6, reward=float), 2, wrapper_class=wrapper)
    policy = "MultiInputPolicy" if space is PARTS else "CnnPolicy"
    small = {"exploration": "ou", "learning_starts": 20, "batch_size": 7, "buffer_size": 100, "seed": 0}
    return ScoutDQN(policy, env, policy_kwargs={"optimizer_kwargs": {"eps": 1e-4}}, **small | kwargs).learn(50)


@pytest.mark.parametrize("wrapper", [None, Sparse])
@pytest.mark.parametrize("space", [BOARD, PARTS])
def test_the_kernels_give_torchs_update_and_actions(space, wrapper):
    model = trained(space, wrapper, max_grad_norm=0.1)
    model.env, reference = None, copy.deepcopy(model)
    reference.compiled = False
    for each in (model, reference):
        np.random.seed(0)
        each.train(2, 7)
    assert (model.why_not_compiled(), reference._route.engine) == (None, None)
    th.testing.assert_close(model.policy.state_dict(), reference.policy.state_dict(), rtol=1e-5, atol=3e-6)
    for ours, theirs in zip(model.q_net.parameters(), reference.q_net.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() < 1e-3 * theirs.grad.norm()
    for each in (model, reference):  # So that the best action depends on the observation.
        head = each.q_net.q_net[-2]
        head.weight.data.normal_(generator=th.Generator().manual_seed(0))
        observations = each._replay.spread_sample(40)[0]
        head.bias.data -= each.q_net.q_net[:-1](extracted(each, observations)).mean(dim=0).detach()
    actions = [each.predict(observations, deterministic=True)[0].tolist() for each in (model, reference)]
    assert actions[0] == actions[1]
    assert len(set(actions[0])) > 1


def extracted(model, observations):
    return model.q_net.features_extractor(model.policy.scaling(model.policy.obs_to_tensor(observations)[0]))


@pytest.mark.parametrize(
    "change, reason",
    [
        (lambda layers: layers.append(th.nn.Tanh()), "features extractor"),
        (lambda layers: layers[0].register_forward_hook(lambda *_: None), "hook"),
        (lambda layers: layers[1].requires_grad_(False), "frozen"),
    ],
)
def test_changed_convolutions_run_on_torch(change, reason):
    model = trained(BOARD)
    change(model.q_net.features_extractor.layers)
    assert reason in model.learn(10).why_not_compiled()
    assert model._route.engine is None
