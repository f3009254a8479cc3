"""Against the real zoo, in a process of its own, since importing it patches Gymnasium."""

import json
import zipfile

from sb3_ou_explore.studies import spec
from tests.helpers import python

SCRIPT = """
import sys
from sb3_ou_explore import QLearning, zoo
common = "--env CartPole-v1 --seed 0 --num-threads 1 -f logs"
for algo in ("oudqn", "ouqrdqn"):
    for command in (
        "train -n 1100 --eval-freq -1 -params exploration:'ez' gradient_steps:2",
        "enjoy -n 50 --no-render",
        "train -n 200 -optimize --n-trials 1 --n-evaluations 1 --eval-episodes 1 --sampler random",
    ):
        sys.argv = ["sb3-ou-zoo", *f"{command} --algo {algo} {common}".split()]
        assert zoo.main() == 0
        if command.startswith("enjoy"):
            model = sys.modules["rl_zoo3"].ALGOS[algo].load(f"logs/{algo}/CartPole-v1_1/CartPole-v1.zip")
            assert model.replay_buffer.buffer_size == 1
assert QLearning("Taxi-v4").why_not_compiled() is None
"""


def test_train_enjoy_and_search(tmp_path):
    output = python(SCRIPT, cwd=tmp_path)
    assert output.count("Number of finished trials:  1") == 2
    assert "Episode Reward" in output
    for algo in ("oudqn", "ouqrdqn"):
        saved = json.loads(zipfile.ZipFile(tmp_path / f"logs/{algo}/CartPole-v1_1/CartPole-v1.zip").read("data"))
        assert saved["exploration"] == "ez"
        assert saved["learning_rate"]["val"] == spec.read("deep-zoo")["tasks"]["CartPole"]["settings"]["learning_rate"]
