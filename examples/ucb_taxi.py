"""UCB Q-learning on Taxi, with its exact regret as it learns."""

import gymnasium as gym
import tyro

from sb3_ou_explore import UCBQ
from sb3_ou_explore.envs.inspection import mdp_of
from sb3_ou_explore.mdp import optimal_value, regret


def main(timesteps: int = 400_000) -> None:
    """Train with no setting but the seed."""
    env = gym.make("Taxi-v4")
    mdp = mdp_of(env)
    print(f"The best possible return is {optimal_value(mdp, horizon=200):.2f}.")

    def report(agent: UCBQ) -> None:
        loss = regret(mdp, agent.q_table.argmax(axis=1), horizon=200)
        print(f"After {agent.num_timesteps:>7,} steps the greedy policy loses {loss:6.2f} an episode.")

    UCBQ(env, seed=0).learn(timesteps, report, callback_at=max(timesteps // 8, 1))


if __name__ == "__main__":
    tyro.cli(main)
