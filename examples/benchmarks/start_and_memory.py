"""Start-up time and peak memory, each in fresh processes, and the gain from a second core. Linux only."""

import os
import subprocess
import sys
import tempfile
import time

import tyro

from sb3_ou_explore.studies.score.statistics import estimate

IMPORTS = "import gymnasium as gym, sb3_ou_explore as ours; "
DEEP = IMPORTS + "import stable_baselines3 as sb3; {}('MlpPolicy', 'CartPole-v1', buffer_size=10**4).learn({})"
TABULAR = IMPORTS + "ours.QLearning(gym.make('SparseGrid-v0', size={})).learn({})"
PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]))"
COMMAND = "from sb3_ou_explore.cli import main; main('{}'.split())"
SHORT = "compare CartPole-v1 --timesteps 5000 --jobs 1"
LONG = "compare FrozenLake8x8-v1 --agent q-learning --seeds 4 --timesteps 1.5e7"
#: Each case's code, and whether numba's cache starts empty.
CASES = {
    "`sb3-ou-explore --help`": (COMMAND.format("--help"), False),
    "QLearning, first ever": (TABULAR.format(30, 1000), True),
    "QLearning, later": (TABULAR.format(30, 1000), False),
    "QLearning, 10× the states, 10M steps": (TABULAR.format(95, 10**7), False),
    "stock DQN, 200 steps": (DEEP.format("sb3.DQN", 200), False),
    "OUDQN, 200 steps, first ever": (DEEP.format("ours.OUDQN", 200), True),
    "OUDQN, 200 steps, later": (DEEP.format("ours.OUDQN", 200), False),
    "OUDQN, 1M steps": (DEEP.format("ours.OUDQN", 10**6), False),
    "ScoutDQN, 1,000 steps, first ever": (DEEP.format("ours.ScoutDQN", 1000), True),
    "ScoutDQN, 1,000 steps, later": (DEEP.format("ours.ScoutDQN", 1000), False),
    "`run han-chain`": (COMMAND.format("run han-chain"), False),
    "`compare` with DQN, 1 seed": (COMMAND.format(f"{SHORT} --seeds 1"), False),
    "`compare` with DQN, 10 seeds": (COMMAND.format(f"{SHORT} --seeds 10"), False),
    "long runs, `--jobs 1`": (COMMAND.format(f"{LONG} --jobs 1"), False),
    "long runs, `--jobs 2`": (COMMAND.format(f"{LONG} --jobs 2"), False),
}


def measure(code: str, cold: bool) -> tuple[float, float]:
    """Seconds, and the main process's peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        env, start = os.environ | ({"NUMBA_CACHE_DIR": folder} if cold else {}), time.perf_counter()
        result = subprocess.run(
            [sys.executable, "-c", f"{PEAK}; {code}"], cwd=folder, env=env, capture_output=True, check=True
        )
        return time.perf_counter() - start, int(result.stdout.split()[-1]) / 1024


def main(repeats: int = 3, only: str = "") -> None:
    """Print a Markdown table of the cases whose name holds ``only``. One that takes over 20 s runs once."""
    measure(f"{TABULAR.format(30, 1000)}; {DEEP.format('ours.OUDQN', 200)}", cold=False)
    measure(DEEP.format("ours.ScoutDQN", 1000), cold=False)
    print("| whole process | seconds | peak MB |\n|---|--:|--:|")
    for name, case in CASES.items():
        if only in name:
            runs = [measure(*case)]
            runs += [measure(*case) for _ in range(repeats - 1 if runs[0][0] < 20 else 0)]
            mean, low, high = estimate(runs)
            interval = f" [{low[0]:.2f}, {high[0]:.2f}]" if len(runs) > 1 else ""
            print(f"| {name} | {mean[0]:.2f}{interval} | {mean[1]:.0f} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
