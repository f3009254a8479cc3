"""Exact scores and thresholds, for envs whose arrays are known."""

from contextlib import closing

import joblib
import numpy as np
from scipy.sparse import csgraph, csr_array

from sb3_ou_explore.envs.inspection import mdp_of, step_limit, why_no_mdp
from sb3_ou_explore.mdp import FiniteMDP, optimal_q, optimal_value, policy_value
from sb3_ou_explore.studies.agents.envs import make_task
from sb3_ou_explore.studies.agents.recording import LONGEST_EPISODE
from sb3_ou_explore.studies.plan.setup import Setup

#: An episode that never ends is scored on this many steps.
ENDLESS_STEPS = 1000
#: A value takes at most this many backups, about a second.
MAX_BACKUPS = 5 * 10**8
#: A policy that changes from step to step is written out for at most this many states and steps.
MAX_ENTRIES = 10**7
#: A chance under this is taken as none.
NEGLIGIBLE = 1e-9


def threshold(setup: Setup) -> float | None:
    """The return that counts as solved: the setup's, else within 10% of optimal, else the env's own.

    Returns are measured inside the wrappers, so it is taken without them.
    """
    with closing(make_task(setup)) as env:
        mdp, limit = None if why_no_mdp(env) else mdp_of(env), step_limit(env)
        declared = getattr(env.unwrapped.spec, "reward_threshold", None)
    if mdp:
        with closing(make_task(setup)) as again:
            if joblib.hash(vars(mdp)) != joblib.hash(vars(mdp_of(again))):
                raise ValueError("env is another task each time it is made, so no score fits its run; fix its layout.")
    if setup.solved is not None:
        return setup.solved
    if mdp is None or (best := _optimum(mdp, limit)) is None:
        return declared
    out_of_reach = best == 0 <= mdp.rewards.min()  # Every policy would then count as solved.
    return declared if out_of_reach else best - 0.1 * abs(best)


def _optimum(mdp: FiniteMDP, limit: int | None) -> float | None:
    affordable = 4 * MAX_BACKUPS // mdp.rewards.size
    if limit and limit <= affordable:
        return optimal_value(mdp, limit)
    # In most tasks the values stop changing long before the limit, and then no later step matters.
    steps = affordable if limit else min(affordable // 10, LONGEST_EPISODE)
    values, later = (optimal_q(mdp, horizon).max(axis=1) for horizon in (steps + 1, steps + 2))
    if np.array_equal(values, later):
        return float(mdp.start @ values)
    return optimal_value(mdp, ENDLESS_STEPS) if not limit and affordable >= ENDLESS_STEPS else None


def score(mdp: FiniteMDP, policy: np.ndarray, limit: int | None) -> tuple[float, int | None] | None:
    """The policy's expected return, and the step at which it was cut if it was. None if that would take too long.

    :param policy: An action for each state; or such a row for each step, of which the last holds from then on.
    """
    if policy.ndim == 1:
        mdp = _reached(mdp, policy)
        policy = np.zeros(mdp.n_states, int)
    most = MAX_BACKUPS // mdp.rewards[:, 0].size if policy.ndim == 1 else max(policy.size, MAX_ENTRIES) // mdp.n_states

    def value(model: FiniteMDP, steps: int) -> float:
        rows = policy if policy.ndim == 1 else policy[np.minimum(np.arange(steps), len(policy) - 1)]
        return policy_value(model, rows, steps)

    if (limit or ENDLESS_STEPS) > most:
        return None
    if limit:
        return value(mdp, limit), None
    ending = FiniteMDP(mdp.next_states, mdp.probabilities, mdp.terminated, mdp.terminated, mdp.start)
    for steps in (ENDLESS_STEPS, min(LONGEST_EPISODE, max(most // 10, ENDLESS_STEPS))):
        if value(ending, steps) > 1 - NEGLIGIBLE:
            return value(mdp, steps), None
    return value(mdp, ENDLESS_STEPS), ENDLESS_STEPS


def _reached(mdp: FiniteMDP, policy: np.ndarray) -> FiniteMDP:
    """The chain, as an MDP of one action, of the states that ``policy`` can reach. A greedy one reaches few."""
    states, starts = np.arange(mdp.n_states), np.flatnonzero(mdp.start)
    chances, ends = mdp.probabilities[states, policy], mdp.terminated[states, policy]
    to = np.where((chances > 0) & ~ends, mdp.next_states[states, policy], states[:, None])
    targets = np.append(to, starts)  # One more node leads to each start.
    rows = np.append(np.arange(0, to.size + 1, to.shape[1]), len(targets))
    graph = csr_array((np.ones(len(targets)), targets, rows), (mdp.n_states + 1,) * 2)
    kept = np.sort(csgraph.breadth_first_order(graph, mdp.n_states, return_predecessors=False))[:-1]
    outcomes = np.searchsorted(kept, to[kept]), chances[kept], mdp.rewards[kept, policy[kept]], ends[kept]
    next_states, probabilities, rewards, terminated = (array[:, None] for array in outcomes)
    return FiniteMDP(next_states, probabilities, rewards, terminated, mdp.start[kept])
