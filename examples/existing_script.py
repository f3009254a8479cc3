"""An ordinary SB3 script, with vector envs, evaluation, checkpoints and a resume. Only the class name is new."""

from pathlib import Path

import tyro
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env

from sb3_ou_explore import OUDQN  # In place of: from stable_baselines3 import DQN


def main(timesteps: int = 100_000, folder: Path = Path("logs")) -> None:
    """Train on Acrobot for half of the steps, save, load and finish."""
    env, n_envs = make_vec_env("Acrobot-v1", n_envs=4, seed=0), 4
    every = max(timesteps // 10 // n_envs, 1)
    evaluation = EvalCallback(make_vec_env("Acrobot-v1", seed=100), eval_freq=every, n_eval_episodes=3)
    callbacks = [evaluation, CheckpointCallback(every, str(folder))]

    model = OUDQN("MlpPolicy", env, learning_rate=1e-3, batch_size=64, train_freq=1, target_update_interval=500, seed=0)
    model.learn(timesteps // 2, callbacks).save(folder / "half")

    model = OUDQN.load(folder / "half", env).learn(timesteps // 2, callbacks, reset_num_timesteps=False)
    print(f"Best return {evaluation.best_mean_reward:.0f}; {model.explored_share:.0%} of the steps explored.")


if __name__ == "__main__":
    tyro.cli(main)
