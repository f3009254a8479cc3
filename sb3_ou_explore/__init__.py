"""Temporally correlated exploration for discrete-action agents. Importing the package registers its envs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sb3_ou_explore.envs import register_worlds

if TYPE_CHECKING:
    from sb3_ou_explore.deep.agents.drop_in import OUDQN as OUDQN
    from sb3_ou_explore.deep.agents.drop_in import OUQRDQN as OUQRDQN
    from sb3_ou_explore.deep.agents.scout_dqn import ScoutDQN as ScoutDQN
    from sb3_ou_explore.envs.finite import FiniteEnv as FiniteEnv
    from sb3_ou_explore.exploration import GREEDY as GREEDY
    from sb3_ou_explore.exploration import OUProcess as OUProcess
    from sb3_ou_explore.exploration import Rule as Rule
    from sb3_ou_explore.mdp import FiniteMDP as FiniteMDP
    from sb3_ou_explore.studies.api import compare as compare
    from sb3_ou_explore.studies.api import run_study as run_study
    from sb3_ou_explore.studies.report.results import Results as Results
    from sb3_ou_explore.tabular.q_learning import QLearning as QLearning
    from sb3_ou_explore.tabular.ucb import UCBQ as UCBQ
    from sb3_ou_explore.wrappers.discretize import Discretize as Discretize
    from sb3_ou_explore.wrappers.reward_noise import RewardNoise as RewardNoise
    from sb3_ou_explore.wrappers.vec_reward_noise import VecRewardNoise as VecRewardNoise

__version__ = "0.5.0"

# Each name loads on first use: torch takes a second to import, and only the deep agents need it.
_HOMES = {
    "OUDQN": "deep.agents.drop_in",
    "OUQRDQN": "deep.agents.drop_in",
    "ScoutDQN": "deep.agents.scout_dqn",
    "FiniteEnv": "envs.finite",
    "GREEDY": "exploration",
    "OUProcess": "exploration",
    "Rule": "exploration",
    "FiniteMDP": "mdp",
    "compare": "studies.api",
    "run_study": "studies.api",
    "Results": "studies.report.results",
    "QLearning": "tabular.q_learning",
    "UCBQ": "tabular.ucb",
    "Discretize": "wrappers.discretize",
    "RewardNoise": "wrappers.reward_noise",
    "VecRewardNoise": "wrappers.vec_reward_noise",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted([*globals(), *_HOMES])


register_worlds()
