"""Cart-pole from hanging, where pushing costs and only balancing pays."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from sb3_ou_explore.envs.base import World, action_index
from sb3_ou_explore.envs.drawing import Canvas

#: As in Gymnasium's CartPole, in kilograms, metres and seconds.
GRAVITY, CART_MASS, POLE_MASS, HALF_POLE = 9.8, 1.0, 0.1, 0.5
FORCES = -10.0, 0.0, 10.0
SUBSTEPS, SUBSTEP_SECONDS = 4, 0.01
PUSH_COST = 0.1
#: A step pays if cos θ is above the first, and the sizes of θ′ and x are below the others.
UPRIGHT, STEADY, CENTRED = 0.9, 1.5, 1.0
TRACK_END = 3.0
START_NOISE = 0.05

#: x, x′, θ and θ′, where θ is 0 upright and grows clockwise.
State = tuple[float, float, float, float]


class SwingUp(World[np.ndarray]):
    """Swing a hanging pole up and balance it: push its cart left (0), not at all (1) or right (2) for 0.04 s.

    The observation is (x, x′, cos θ, sin θ, θ′), with θ = 0 upright. A push costs 0.1. A step pays 1 if after it
    cos θ > 0.9, ``|θ′|`` < 1.5 and ``|x|`` < 1. An episode ends at ``|x|`` > 3, and is truncated after 250 steps.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 25}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(len(FORCES), 250, render_mode)
        unbounded = np.finfo(np.float32).max
        high = np.array([2 * TRACK_END, unbounded, 1, 1, unbounded], np.float32)
        self.observation_space = gym.spaces.Box(-high, high)
        self.state: State = 0.0, 0.0, math.pi, 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        x, speed, tilt, spin = self.np_random.uniform(-START_NOISE, START_NOISE, 4).tolist()
        self.state, self._steps = (x, speed, math.pi + tilt, spin), 0
        return self._observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        force = FORCES[action_index(action, len(FORCES))]
        x, _, angle, spin = self.state = _advance(self.state, force)
        balanced = math.cos(angle) > UPRIGHT and abs(spin) < STEADY and abs(x) < CENTRED
        reward, terminated = balanced - (PUSH_COST if force else 0.0), abs(x) > TRACK_END
        return self._observation(), reward, terminated, self._count_step(terminated), {}

    def _observation(self) -> np.ndarray:
        x, speed, angle, spin = self.state
        return np.array((x, speed, math.cos(angle), math.sin(angle), spin), np.float32)

    def render(self) -> Any:
        return self.render_mode and _picture(self.state)


def _accelerations(angle: float, spin: float, force: float) -> tuple[float, float]:
    """x″ and θ″ of a frictionless cart-pole, by the equations that CartPole uses."""
    sin, cos, mass = math.sin(angle), math.cos(angle), CART_MASS + POLE_MASS
    drive = (force + POLE_MASS * HALF_POLE * spin * spin * sin) / mass
    turn = (GRAVITY * sin - cos * drive) / (HALF_POLE * (4 / 3 - POLE_MASS * cos * cos / mass))
    return drive - POLE_MASS * HALF_POLE * turn * cos / mass, turn


def _advance(state: State, force: float) -> State:
    """One step by the midpoint method. Euler's, which CartPole uses, would swing the pole up with no push."""
    (x, speed, angle, spin), dt, half = state, SUBSTEP_SECONDS, SUBSTEP_SECONDS / 2
    for _ in range(SUBSTEPS):
        push, turn = _accelerations(angle, spin, force)
        mid_speed, mid_spin = speed + half * push, spin + half * turn
        push, turn = _accelerations(angle + half * spin, mid_spin, force)
        x, speed, angle, spin = x + dt * mid_speed, speed + dt * push, angle + dt * mid_spin, spin + dt * turn
    return x, speed, angle, spin


def _picture(state: State) -> np.ndarray:
    x, _, angle, _ = state
    canvas = Canvas((-3.5, 3.5), (-1.25, 1.25), pixels_per_unit=64)
    canvas.line((-TRACK_END, 0), (TRACK_END, 0), 0.02, "wall")
    canvas.line((-CENTRED, 0), (CENTRED, 0), 0.04, "gain")
    canvas.box((x - 0.25, -0.12), (x + 0.25, 0.12), "wall")
    canvas.line((x, 0), (x + 2 * HALF_POLE * math.sin(angle), 2 * HALF_POLE * math.cos(angle)), 0.05, "agent")
    return canvas.image
