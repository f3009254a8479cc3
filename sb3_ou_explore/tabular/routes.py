"""The two ways to feed a tabular agent: from an env's arrays in one compiled loop, or through ``env.step``.

Both draw the same random numbers in the same order, so they give the same table.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from sb3_ou_explore.exploration.masks import MaskReader
from sb3_ou_explore.exploration.rule import Rule, checked_action, is_builtin, loop_form
from sb3_ou_explore.exploration.scout.outings import burst_epsilon
from sb3_ou_explore.jit import bind, jitable
from sb3_ou_explore.mdp.arrays import FiniteMDP, draw
from sb3_ou_explore.tabular.learner import EPISODE, NO_STATE, Learner, Update
from sb3_ou_explore.tabular.states import States
from sb3_ou_explore.tabular.steps import begin_episode, choose, move_on, transition

jitable(draw)  # Registered here, so that making an env does not import numba.

#: ``run(log, epsilon, steps, episodes)`` stops after that many more steps or episodes, whichever comes first.
Route = Callable[[np.ndarray, float, int, int], None]


class Exploring(NamedTuple):
    rule: Rule
    state: np.ndarray
    rng: np.random.Generator


def compiled_route(
    learner: Learner, update: Update, exploring: Exploring, mdp: FiniteMDP, limit: float, rng: np.random.Generator
) -> Route:
    """Play an env's arrays, with episodes truncated after ``limit`` steps. The env itself is never stepped."""
    if (mdp.n_states, mdp.n_actions) != learner.q.shape[1:]:
        raise ValueError(
            f"env has arrays for {mdp.n_states} states and {mdp.n_actions} actions; mend its spaces to match."
        )
    step, rules = loop_form(exploring.rule)
    world = mdp.start_cumulative, mdp.cumulative, mdp.next_states, mdp.rewards, mdp.terminated, float(limit)
    item = learner, (rules, exploring.state, exploring.rng), world, rng
    arguments = item, np.zeros(0, EPISODE), 0.0, 0, 0
    on_disk = is_builtin(exploring.rule) and _is_builtin(update)
    return bind(_play(step, update), *arguments, what="the tabular loop", on_disk=on_disk)


def _is_builtin(update: Update) -> bool:
    return update.__module__.startswith(f"{__package__}.")


@cache
def _play(suggest: Callable[..., int], update: Update) -> Callable[..., None]:
    def play(held: Any, log: np.ndarray, epsilon: float, steps: int, episodes: int) -> None:
        learner, (rules, rule_state, rule_rng), world, rng = held.item
        start, cumulative, next_states, rewards, terminated, limit = world
        progress, rule, n_actions = learner.progress[0], rules[0], learner.q.shape[2]
        episodes += progress.episodes
        for _ in range(steps):
            if progress.state == NO_STATE:
                begin_episode(learner, draw(start, rng.random()))
            state = progress.state
            left = burst_epsilon(learner.outings, epsilon)
            suggestion = suggest(rule, rule_state, n_actions, left, progress.step == 0, rule_rng)
            action = choose(learner, suggestion, epsilon)
            uniform, m = rng.random(), 0
            for outcome in range(cumulative.shape[2] - 1):  # What draw() finds, faster for a few outcomes.
                m += cumulative[state, action, outcome] <= uniform
            to = state, action, m
            step = transition(learner, action, rewards[to], rewards[to], next_states[to], terminated[to])
            update(learner, step)
            move_on(learner, log, step, progress.step + 1 >= limit)
            if progress.episodes == episodes:
                break

    return play


def stepping_route(
    learner: Learner, update: Update, exploring: Exploring, env: gym.Env, states: States, reset: Callable[[], Any]
) -> Route:
    """Call ``env.step``, with one call into compiled code before it and one after."""
    progress, first_action = learner.progress[0], int(env.action_space.start)  # type: ignore[attr-defined]
    begin, act = bind(_begin, learner, 0), _actor(learner, exploring)
    arguments = learner, np.zeros(0, EPISODE), 0, 0.0, 0.0, 0, False, False
    learn = bind(_learn(update), *arguments, what="the tabular update", on_disk=_is_builtin(update))
    number, masks, reader = states.quick_number(), learner.masks, MaskReader(env, learner.q.shape[2])

    def run(log: np.ndarray, epsilon: float, steps: int, episodes: int) -> None:
        over = progress["state"] == NO_STATE
        try:
            for _ in range(steps):
                if over:
                    observation, info = reset()
                    begin(state := number(observation))
                    if masks is not None:
                        reader.look_up()
                        masks[state] = reader.read(info)
                action = act(epsilon, over)
                observation, reward, terminated, truncated, info = env.step(action + first_action)
                state = number(observation)
                if masks is not None and not terminated:
                    masks[state] = reader.read(info, may_be_empty=truncated)
                    terminated = truncated and not masks[state].any()  # With no legal action there is no future.
                over = learn(log, action, reward, info.get("clean_reward", reward), state, terminated, truncated)
                episodes -= over
                if not episodes:
                    break
        except BaseException:
            progress["state"] = NO_STATE  # The env may be a step ahead of the agent, so the episode cannot go on.
            raise

    return run


def _actor(learner: Learner, exploring: Exploring) -> Callable[[float, bool], int]:
    """Return a function from ε, and whether an episode has just begun, to the action."""
    (rule, state, rng), n_actions = exploring, learner.q.shape[2]
    if rule.compiled:
        step, rules = loop_form(rule)
        return bind(_act(step), (learner, rules, state, rng), 0.0, False, on_disk=is_builtin(rule))
    pick = bind(_choose, learner, 0, 0.0)

    def act(epsilon: float, start: bool) -> int:
        suggestion = rule.step(state, n_actions, burst_epsilon(learner.outings, epsilon), start, rng)
        return pick(checked_action(suggestion, n_actions), epsilon)

    return act


@cache
def _act(suggest: Callable[..., int]) -> Callable[..., int]:
    def act(held: Any, epsilon: float, start: bool) -> int:
        learner, rules, state, rng = held.item
        left = burst_epsilon(learner.outings, epsilon)
        return choose(learner, suggest(rules[0], state, learner.q.shape[2], left, start, rng), epsilon)

    return act


@cache
def _learn(update: Update) -> Callable[..., bool]:
    def learn(
        held: Any, log: np.ndarray, action: int, reward: float, clean: float, state: int, end: bool, cut: bool
    ) -> bool:
        learner = held.item
        step = transition(learner, action, reward, clean, state, end)
        update(learner, step)
        return move_on(learner, log, step, cut)

    return learn


def _begin(held: Any, state: int) -> None:
    begin_episode(held.item, state)


def _choose(held: Any, suggestion: int, epsilon: float) -> int:
    return choose(held.item, suggestion, epsilon)
