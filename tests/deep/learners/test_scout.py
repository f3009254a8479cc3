"""ScoutDQN's update, on both routes, against one written here from the manual's equations."""

import copy

import numpy as np
import pytest
import torch as th
from stable_baselines3.common.buffers import ReplayBuffer

from sb3_ou_explore import ScoutDQN
from sb3_ou_explore.deep.agents.agent import Agent
from tests.helpers import Toy

GAMMA, RATE, TAU, DECAY, BATCH = 0.9, 0.003, 0.3, 2.0, 16


def values(weights, x, scaling):
    w1, b1, gain, w2, b2 = weights
    hidden = ((x - scaling.shifts) * scaling.gains).clamp(-10, 10) @ w1.T + b1
    hidden = th.nn.functional.leaky_relu(gain * hidden / (hidden.square().mean(1, keepdim=True) + 1e-6).sqrt())
    state, advantages = (hidden @ w2.T + b2).split([1, 3], dim=1)
    f = state + 0.25 * (advantages - advantages.mean(1, keepdim=True))
    return scaling.unit * th.where(f < 0, f.sinh(), f)


@pytest.mark.parametrize("compiled", [True, False])
def test_the_update_is_the_one_that_the_manual_gives(compiled):
    recipe = {"advantage": 0.75, "weight_decay": DECAY}
    settings = {"gamma": GAMMA, "learning_rate": RATE, "tau": TAU, "n_steps": 1, "learning_starts": 60, "seed": 0}
    env = Toy(reward=lambda action: 30.0 * action - 40, length=4)
    policy = {"net_arch": [8], "recipe": recipe, "optimizer_kwargs": {"eps": 1e-4}}
    model = ScoutDQN("MlpPolicy", env, buffer_size=60, compiled=compiled, policy_kwargs=policy, **settings).learn(60)
    model.train(0, BATCH)  # This fits the scaling.
    scaling, buffer = model.policy.scaling, model.replay_buffer
    latest = [each.detach().clone().requires_grad_() for each in model.q_net.parameters()]
    target, mean = ([each.detach().clone() for each in latest] for _ in range(2))
    adam = th.optim.Adam(latest, RATE, eps=1e-4)
    np.random.seed(0)
    for update in range(40):
        x, action, reached, ended, reward, _ = ReplayBuffer.sample(buffer, BATCH)
        wanted = reward[:, 0] + GAMMA * (1 - ended[:, 0]) * values(target, reached, scaling).max(1).values
        taken = values(latest, x, scaling).gather(1, action)[:, 0]
        adam.zero_grad()
        (0.5 * (wanted - taken) ** 2 / (scaling.unit**2 + taken.detach().clamp(max=0) ** 2)).mean().backward()
        for each in latest[0], latest[3]:
            each.data *= 1 - RATE * DECAY
        adam.step()
        for each, slow, average in zip(latest, target, mean, strict=True):
            slow.lerp_(each.detach(), TAU)
            average.lerp_(each.detach(), 1 / (1 + 0.1 * update))
    np.random.seed(0)
    model.train(40, BATCH)
    assert (model._route.engine is not None) == compiled
    assert values(mean, x, scaling).min() < -0.2 * scaling.unit
    th.testing.assert_close(list(model.q_net.parameters()), mean, rtol=1e-3, atol=2e-5)
    th.testing.assert_close(list(model.q_net_target.parameters()), target, rtol=1e-3, atol=2e-5)


def test_an_update_that_is_interrupted_leaves_the_policy_as_it_was():
    def interrupt(*_):
        raise KeyboardInterrupt

    model = ScoutDQN("MlpPolicy", Toy(reward=float), learning_starts=20, buffer_size=99, seed=0).learn(99)
    model.train(1, 8)
    before = copy.deepcopy(model.q_net.state_dict())
    model.policy.optimizer.register_step_post_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.train(1, 8)
    th.testing.assert_close(model.q_net.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("compiled", [True, False])
def test_a_frozen_or_rewritten_network_is_trained_on_from_where_the_user_left_it(compiled):
    settings = {"learning_starts": 20, "buffer_size": 99, "seed": 0, "compiled": compiled}
    model = ScoutDQN("MlpPolicy", Toy(reward=float), **settings).learn(200)
    first, last = model.q_net.q_net[0].weight, model.q_net.q_net[-2].bias
    last.data += 50
    model.train(300, 8)
    assert last.min() > 49
    frozen = first.requires_grad_(False).clone()
    model.train(5, 8)
    assert th.equal(first, frozen)


def test_weights_that_are_set_owe_nothing_to_those_before():
    model, other = (ScoutDQN("MlpPolicy", Toy(reward=float), buffer_size=99, seed=seed).learn(400) for seed in (0, 1))
    model.set_parameters(other.get_parameters())
    model.lr_schedule = lambda _: 0.0
    Agent.train(model, 50, 8)  # Not ScoutDQN's, which might rescale.
    th.testing.assert_close(model.q_net.state_dict(), other.q_net.state_dict())


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("share", [0, 0.5, 1])
def test_a_share_of_the_training_steps_is_taken_with_the_latest_weights(share, compiled):
    env, never = Toy(), {"exploration_initial_eps": 0, "exploration_final_eps": 0, "exploration": "white"}
    settings = {"learning_starts": 0, "gradient_steps": 0, "policy_kwargs": {"recipe": {"latest_share": share}}}
    model = ScoutDQN("MlpPolicy", env, compiled=compiled, **never, **settings)
    model.q_net.q_net[-2].bias.data[2] = 1  # The mean prefers action 1, and the latest weights action 2.
    model._learner.average.leads_of(model.q_net)[-1][3] = 2
    model.learn(100)
    assert (env.actions.count(1), env.actions.count(2)) == pytest.approx((100 - 100 * share, 100 * share), abs=1)
    assert model.predict(np.zeros((1, 3), np.float32), deterministic=True)[0] == 1
