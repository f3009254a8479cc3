"""Against the real zoo, in a process of its own, since importing it patches Gymnasium."""

import json
import zipfile
from pathlib import Path

import optuna
import pytest
import yaml

from sb3_ou_explore import zoo
from sb3_ou_explore.studies.plan import spec
from tests.helpers import python

SCRIPT = """
import sys
from unittest.mock import patch
sys.path.append(sys.argv[1])
from sb3_ou_explore import QLearning, ScoutDQN, zoo
import gymnasium as gym
import tests.studies.toys

class AtariEnv(tests.studies.toys.Toy):
    pass  # The zoo knows Atari by this name.

gym.register("Game-v0", "__main__:AtariEnv")

def run(command, algo, env="CartPole-v1"):
    sys.argv = ["sb3-ou-zoo", *f"{command} --algo {algo} --env {env} --seed 0 --num-threads 1 -f logs".split()]
    assert zoo.main() == 0

SEARCH = "train -n 200 -optimize --n-trials 1 --n-evaluations 1 --eval-episodes 1 --sampler random"
for algo in ("oudqn", "ouqrdqn"):
    run("train -n 1100 --eval-freq -1 -params exploration:'ez' gradient_steps:2", algo)
    run("enjoy -n 50 --no-render", algo)
    model = sys.modules["rl_zoo3"].ALGOS[algo].load(f"logs/{algo}/CartPole-v1_1/CartPole-v1.zip")
    assert model.replay_buffer.buffer_size == 1
    run(SEARCH, algo)
run("train --conf-file mine.yml", "oudqn", "Acrobot-v1")
for command in ("train -n 100 --eval-freq 50", "enjoy -n 9 --no-render", SEARCH):
    run(command, "scoutdqn", "Jobs-v0")
MASKED = "train -n 40 --eval-freq 20 --eval-episodes 1"
run(f"{MASKED} -params use_masking:True", "scoutdqn", "Taxi-v4")
run(f"{MASKED} -i logs/scoutdqn/Taxi-v4_1/Taxi-v4.zip", "scoutdqn", "Taxi-v4")
run("enjoy -n 200 --no-render", "scoutdqn", "Taxi-v4")
for algo, env in [("scoutdqn", "Blackjack-v1"), ("oudqn", "MiniGrid-Empty-5x5-v0")]:
    run("train -n 20 --eval-freq 20 --eval-episodes 1", algo, env)
    run("enjoy -n 3 --no-render", algo, env)

rates, predict = set(), ScoutDQN.predict
def noting(self, *args, **kwargs):
    rates.update([] if kwargs.get("deterministic") else [self.exploration_rate])
    return predict(self, *args, **kwargs)

def evaluating(model, *_, **__):
    rates.add(model.exploration_rate)
    return [0], [1]

for env, params in [("Game-v0", "env_wrapper:None"), ("MiniGrid-Empty-5x5-v0", "")]:
    with patch("stable_baselines3.common.evaluation.evaluate_policy", evaluating):
        run(f"train -n 400 --eval-freq 400 -params learning_starts:0 {params}", "scoutdqn", env)
    with patch.object(ScoutDQN, "predict", noting):
        run("enjoy -n 3 --no-render", "scoutdqn", env)
    print(env, "is played at", rates)
    rates.clear()
assert QLearning("Taxi-v4").why_not_compiled() is None
"""


def test_train_enjoy_and_search(tmp_path):
    def saved(algo, env):
        return json.loads(zipfile.ZipFile(tmp_path / f"logs/{algo}/{env}_1/{env}.zip").read("data"))

    settings = {"policy": "MlpPolicy", "n_timesteps": 10, "exploration_kwargs": "dict(theta=0.05)"}
    (tmp_path / "mine.yml").write_text(yaml.dump({"Acrobot-v1": settings}))
    output = python(SCRIPT, Path(__file__).parents[1], cwd=tmp_path)
    assert output.count("Number of finished trials:  1") == 3
    assert output.count("    exploration: ") == 2
    assert "Episode Reward: 6.00" in output
    assert "Episode Reward: -200.00" in output  # Taxi's illegal actions would cost 10 each.
    assert "Game-v0 is played at {0.01}" in output
    assert "MiniGrid-Empty-5x5-v0 is played at {0.05}" in output
    assert saved("scoutdqn", "Game-v0")["_n_updates"] == 400 / 4
    rate = spec.read("deep-zoo")["tasks"]["CartPole"]["settings"]["learning_rate"]
    for algo in ("oudqn", "ouqrdqn"):
        assert (saved(algo, "CartPole-v1")["exploration"], saved(algo, "CartPole-v1")["learning_rate"]["val"]) == (
            "ez",
            rate,
        )
    assert saved("oudqn", "Acrobot-v1")["exploration_kwargs"] == {"theta": 0.05}


@pytest.mark.parametrize(
    "params, kwargs", [({"exploration": "ou", "theta": 0.1}, {"theta": 0.1}), ({"exploration": "ez"}, None)]
)
def test_a_trial_and_its_stored_values_give_the_same_rule(params, kwargs):
    expected = {"exploration": params["exploration"], "exploration_kwargs": kwargs}
    assert zoo._sample_with_rule(lambda _: {}, optuna.trial.FixedTrial(params)) == expected
    assert zoo._convert_with_rule(dict, params) == expected
