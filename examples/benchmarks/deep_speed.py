"""Steps per second of ``learn``, relative to stock SB3, on one core. SBX is timed too if it is installed."""

import copy
import os
import time
from importlib.util import find_spec
from typing import Any

if hasattr(os, "sched_setaffinity"):  # Before JAX is imported, which sizes its thread pool from this.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import gymnasium as gym
import numpy as np
import torch as th
import tyro
from gymnasium import spaces
from sb3_contrib import QRDQN
from scipy.linalg import blas
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import FakeImageEnv
from stable_baselines3.common.vec_env import VecNormalize

from sb3_ou_explore import OUDQN, OUQRDQN, ScoutDQN
from sb3_ou_explore.studies.plan import spec
from sb3_ou_explore.studies.score.statistics import estimate

ZOO = spec.read("deep-zoo")["tasks"]
CARTPOLE, MOUNTAIN_CAR = ZOO["CartPole"]["settings"], ZOO["MountainCar"]["settings"]
SAME_WORK = "learning_starts", "batch_size", "train_freq", "gradient_steps"


class InParts(gym.ObservationWrapper):
    """CartPole's observation as a Dict."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        pair = spaces.Box(-np.inf, np.inf, (2,))
        self.observation_space = spaces.Dict(cart=pair, pole=pair, side=spaces.Discrete(2))

    def observation(self, observation: np.ndarray) -> dict[str, Any]:
        return {"cart": observation[:2], "pole": observation[2:], "side": int(observation[2] > 0)}


class Masked(gym.Wrapper):
    """Every action is legal, so that only the cost of masks differs from the plain case."""

    mask = np.ones(2, bool)

    def action_masks(self) -> np.ndarray:
        return self.mask


def case(steps: int, settings: Any = (), env: Any = "CartPole-v1", **options: Any) -> dict[str, Any]:
    return {"steps": steps, "settings": dict(settings), "env": env, **options}


def network(*widths: int, **kwargs: Any) -> dict[str, Any]:
    return {"policy_kwargs": {"net_arch": list(widths), **kwargs}}


CASES = {
    "SB3 defaults, CartPole": case(20_000, sbx=True),
    "rl-zoo CartPole": case(12_000, CARTPOLE, sbx=True),
    "rl-zoo MountainCar": case(10_000, MOUNTAIN_CAR, "MountainCar-v0", sbx=True),
    "Discrete observations (FrozenLake)": case(10_000, env="FrozenLake-v1"),
    "4 envs": case(30_000, n_envs=4),
    "16 envs": case(80_000, n_envs=16),
    "3-step returns": case(10_000, {"n_steps": 3}),
    "VecNormalize": case(10_000, normalize=True),
    "three Tanh layers of 32": case(10_000, network(32, 32, 32, activation_fn=th.nn.Tanh)),
    "GELU and AdamW": case(10_000, network(64, 64, activation_fn=th.nn.GELU, optimizer_class=th.optim.AdamW)),
    "Dict observations": case(10_000, policy="MultiInputPolicy", wrapper=InParts),
    "action masks, against stock without": case(20_000, wrapper=Masked, ours={"use_masking": True}),
    "1024×1024, batch 256": case(400, network(1024, 1024) | {"batch_size": 256}),
    "QR-DQN defaults": case(2_000, quantile=True),
    "QR-DQN, rl-zoo CartPole": case(6_000, CARTPOLE | network(256, 256, n_quantiles=10), quantile=True),
    "QR-DQN, rl-zoo MountainCar": case(
        5_000, MOUNTAIN_CAR | network(256, 256, n_quantiles=25), "MountainCar-v0", quantile=True
    ),
    "ScoutDQN": case(4_000, scout=True),
    "ScoutDQN, 16 envs": case(4_000, n_envs=16, scout=True),
    "ScoutDQN, DeepSea 40": case(3_000, env=lambda: gym.make("DeepSea-v0", size=40), scout=True),
    "CnnPolicy, 4×84×84": case(300, {"buffer_size": 1000}, lambda: FakeImageEnv(n_channels=4), policy="CnnPolicy"),
    "falls back (Softplus)": case(10_000, network(64, 64, activation_fn=th.nn.Softplus)),
    "compiled=False, 1 env": case(10_000, ours={"compiled": False}),
    "compiled=False, 16 envs": case(80_000, n_envs=16, ours={"compiled": False}),
}


def speed(algorithm: Any, case: dict[str, Any], seed: int, steps: int, **kwargs: Any) -> float:
    env = make_vec_env(case["env"], case.get("n_envs", 1), wrapper_class=case.get("wrapper"))
    env = VecNormalize(env) if case.get("normalize") else env
    settings = copy.deepcopy(case["settings"]) | kwargs
    model = algorithm(case.get("policy", "MlpPolicy"), env, seed=seed, device="cpu", **settings)
    model.learn(model.learning_starts + 40)  # Compilation, JAX's included, is not timed.
    start = time.perf_counter()
    model.learn(steps)
    return model.num_timesteps / (time.perf_counter() - start)


def matmul_limit() -> float:
    """Float32 operations per second of a large product."""
    matrix, seconds = np.ones((1024, 1024), np.float32, order="F"), []
    for _ in range(10):
        start = time.perf_counter()
        blas.sgemm(1.0, matrix, matrix)
        seconds.append(time.perf_counter() - start)
    return 2 * 1024**3 / min(seconds)


def dense_flops(case: dict[str, Any], inputs: int, outputs: int) -> float:
    """Per env step, for two dense forward passes and a dense backward pass of a 256×256 network."""
    settings = case["settings"]
    updates = settings["gradient_steps"] / settings["train_freq"] * (1 - settings["learning_starts"] / case["steps"])
    return updates * 2 * settings["batch_size"] * 256 * (3 * inputs + 4 * 256 + 4 * outputs)


def main(seeds: int = 3, only: str = "", scale: float = 1.0) -> None:
    """Print a Markdown table of the cases whose name holds ``only``, each run for ``scale`` times its steps."""
    th.set_num_threads(1)
    print("| settings | stock, steps/s | ours | SBX |\n|---|--:|--:|--:|")
    rates = {}
    for name, each in CASES.items():
        if only not in name:
            continue
        stock, ours = (QRDQN, OUQRDQN) if each.get("quantile") else (DQN, OUDQN)
        rivals = [(stock, {}), (ours, each.get("ours", {}))]
        if each.get("scout"):  # Stock DQN does as many updates, on batches as large.
            usual = ScoutDQN("MlpPolicy", "CartPole-v1")
            rivals = [(DQN, {name: getattr(usual, name) for name in SAME_WORK}), (ScoutDQN, {})]
        if each.get("sbx") and find_spec("sbx"):
            import sbx

            rivals.append((sbx.DQN, {}))
        steps = int(each["steps"] * scale)
        speeds = np.array(
            [[speed(kind, each, seed, steps, **kwargs) for kind, kwargs in rivals] for seed in range(seeds)]
        )
        ratios = [
            f"{mean:.2f}× [{low:.2f}, {high:.2f}]"
            for mean, low, high in zip(*estimate(speeds / speeds[:, :1]), strict=True)
        ]
        print(f"| {name} | {speeds[:, 0].mean():,.0f} | {ratios[1]} | {''.join(ratios[2:])} |", flush=True)
        rates[name] = speeds[:, 1].mean()
    limit = matmul_limit()
    for name, inputs, outputs in (("rl-zoo CartPole", 4, 2), ("rl-zoo MountainCar", 2, 3)):
        if name in rates:
            share = rates[name] * dense_flops(CASES[name], inputs, outputs) / limit
            print(f"{name}: the dense work per second is {share:.0%} of the limit of {limit / 1e9:.0f} GFLOP/s.")


if __name__ == "__main__":
    tyro.cli(main)
