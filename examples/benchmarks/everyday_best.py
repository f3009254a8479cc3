"""The best known policy of each everyday task, scored on the episodes that the study ``everyday`` is scored on."""

import tomllib
from collections.abc import Callable
from importlib.resources import files

import numpy as np
import tyro
from scipy import stats

from sb3_ou_explore.envs import everyday
from sb3_ou_explore.envs.everyday import choices, operations
from sb3_ou_explore.envs.everyday.task import Task
from sb3_ou_explore.seeding import stream

Policy = Callable[[np.ndarray], int]

#: The solvers count no further than these, which a good policy seldom reaches.
LARGEST_STOCK, LONGEST_QUEUE = 40, 6
#: Without it, the solver would send jobs to a full queue, where they vanish.
OVERFLOW_COST = 100
#: Value iteration looks as far ahead as an episode is long.
SWEEPS = operations.HORIZON
#: The grids of the price's noise, to five standard deviations, and of a knapsack's room.
NOISES = np.linspace(-5, 5, 261) * operations.NOISE_SPREAD
ROOM_STEP = 0.005


def lost_sales() -> Policy:
    """Value iteration over (stock, three orders), for the least cost in the long run."""
    env = everyday.LostSales()
    stocks, orders = np.arange(LARGEST_STOCK + 1), np.arange(operations.LARGEST_ORDER + 1)
    demand = stats.poisson(operations.MEAN_DEMAND)
    leaves = demand.pmf(stocks[:, None] - stocks)  # The chance that a stock (row) leaves so many units (column).
    leaves[:, 0] = demand.sf(stocks - 1)
    left = leaves @ stocks
    cost = left + env.penalty * (demand.mean() - stocks + left)
    restocked = np.minimum(stocks[:, None] + orders, LARGEST_STOCK)
    value = np.zeros((len(stocks), *[len(orders)] * (env.lead - 1)))
    for _ in range(SWEEPS):
        q = np.tensordot(leaves, value[restocked], 1) - cost.reshape(-1, *[1] * env.lead)
        value = q.max(axis=-1)
    return lambda seen: int(q[tuple(np.minimum(seen, LARGEST_STOCK).astype(int))].argmax())


def battery() -> Policy:
    """Backward induction over (hour, charge, noise)."""
    drift = stats.norm.pdf(NOISES, operations.NOISE_MEMORY * NOISES[:, None], operations.NOISE_SHOCK)
    drift /= drift.sum(axis=1, keepdims=True)
    charges = np.arange(operations.CAPACITY + 1)[:, None]
    after = np.clip(charges + np.arange(-operations.LARGEST_FLOW, operations.LARGEST_FLOW + 1), 0, operations.CAPACITY)
    flow = after - charges
    units_paid = flow * np.where(flow > 0, operations.BUYING_FACTOR, operations.SELLING_FACTOR)
    value, best = np.zeros((len(charges), len(NOISES))), {}
    for hour in reversed(range(operations.HOURS)):
        q = (value @ drift.T)[after] - units_paid[..., None] * (operations.expected_price(hour) + NOISES)
        value, best[hour] = q.max(axis=1), q.argmax(axis=1)

    def act(seen: np.ndarray) -> int:
        charge, price, _, hour = seen.tolist()
        return int(best[int(hour)][int(charge), np.abs(operations.expected_price(int(hour)) + NOISES - price).argmin()])

    return act


def knapsack() -> Policy:
    """Backward induction over (items left, room): take an item if it is worth more than the room that it uses."""
    rooms = np.arange(0, choices.ROOM + ROOM_STEP / 2, ROOM_STEP)
    rest = rooms[:, None] - np.arange(ROOM_STEP / 2, 1, ROOM_STEP)
    values = [np.zeros(len(rooms))]
    for _ in range(choices.ITEMS):
        price = values[-1][:, None] - np.interp(rest, rooms, values[-1])
        gain = np.maximum(1 - price, 0) ** 2 / 2  # The mean of max(worth − price, 0), for a uniform worth.
        values.append(values[-1] + np.where(rest >= 0, gain, 0).mean(axis=1))

    def act(seen: np.ndarray) -> int:
        room, items, size, worth = seen.tolist()
        kept, filled = np.interp([room, room - size], rooms, values[int(items) - 1])
        return int(worth + filled > kept)

    return act


def offers() -> Policy:
    """The offer that is most likely to be taken."""
    return lambda customer: int((choices.TASTES @ customer).argmax())


def dispatch() -> Policy:
    """Value iteration over the six queues, for the least cost in the long run."""
    lengths, servers = np.arange(LONGEST_QUEUE + 1), range(len(operations.SPEEDS))
    longer, shorter = np.minimum(lengths + 1, LONGEST_QUEUE), np.maximum(lengths - 1, 0)
    queues = np.indices([len(lengths)] * len(servers))
    jobs, overflow = queues.sum(axis=0), OVERFLOW_COST * (queues == LONGEST_QUEUE)
    value = np.zeros(jobs.shape)
    for _ in range(SWEEPS):
        served = value - jobs
        for server, speed in enumerate(operations.SPEEDS):
            served = (1 - speed) * served + speed * served.take(shorter, server)
        q = np.array([served.take(longer, server) for server in servers]) - overflow
        value = q.max(axis=0)
    best = q.argmax(axis=0)
    return lambda seen: int(best[tuple(np.minimum(seen, LONGEST_QUEUE).astype(int))])


POLICIES = {"LostSales": lost_sales, "Battery": battery, "Knapsack": knapsack, "Offers": offers, "Dispatch": dispatch}


def episode_return(env: Task, policy: Policy, seed: int) -> float:
    seen, total, over = env.reset(seed=seed)[0], 0.0, False
    while not over:
        seen, reward, terminated, truncated, _ = env.step(policy(seen))
        total, over = total + reward, terminated or truncated
    return total


def main(seeds: int = 10, first_seed: int = 0) -> None:
    """Print each policy's mean return on the evaluation episodes of these seeds, and its standard error."""
    study = tomllib.loads(files("sb3_ou_explore").joinpath("studies/builtin/everyday.toml").read_text("utf-8"))
    for name, solve in POLICIES.items():
        env, policy, episodes = getattr(everyday, name)(), solve(), study["tasks"][name]["eval_episodes"]
        returns = [
            episode_return(env, policy, episode)
            for seed in range(first_seed, first_seed + seeds)
            for episode in stream(seed, "evaluation").integers(2**31, size=episodes).tolist()
        ]
        print(f"{name}: {np.mean(returns):.4g} ± {stats.sem(returns):.2g}")


if __name__ == "__main__":
    tyro.cli(main)
