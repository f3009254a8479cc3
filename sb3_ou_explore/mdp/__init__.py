"""Finite Markov decision processes as arrays, and their exact values."""

from sb3_ou_explore.mdp.arrays import FiniteMDP
from sb3_ou_explore.mdp.values import optimal_q, optimal_value, policy_value, regret

__all__ = ["FiniteMDP", "optimal_q", "optimal_value", "policy_value", "regret"]
