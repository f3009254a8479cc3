"""The Ornstein-Uhlenbeck (OU) process: Gaussian noise that remembers its past for about 1/θ steps."""

import math

import numpy as np

from sb3_ou_explore import checks
from sb3_ou_explore.jit import jitable
from sb3_ou_explore.seeding import stream


@jitable
def ou_step(x: float, decay: float, noise: float) -> float:
    """Advance a unit OU process by one step, where ``decay`` is ``exp(-theta)`` and ``noise`` is standard normal.

    The transition is exact, so ``x`` stays standard normal and its autocorrelation at lag ``t`` is ``decay ** t``.
    """
    return decay * x + math.sqrt(1.0 - decay * decay) * noise


@jitable
def normal_cdf(x: float) -> float:
    """Φ(x), which turns a standard normal value into a uniform one."""
    return 0.5 * math.erfc(-x / math.sqrt(2.0))


@jitable
def cdf_below(x: float, level: float) -> bool:
    """Whether Φ(x) < ``level``. Φ lies above 0.5 + 0.4·min(x, 0), which settles most cases at a tenth of the cost."""
    return level >= 1.0 or (0.5 + 0.4 * min(x, 0.0) < level and normal_cdf(x) < level)


class OUProcess:
    """Independent OU processes, dx = θ(μ − x)dt + σ√(2θ)dW, started from their stationary law N(μ, σ²).

    >>> OUProcess(theta=0.3, shape=2, seed=0).sample(100).shape
    (100, 2)

    :param mu: The mean.
    :param sigma: The standard deviation.
    :param theta: The autocorrelation at lag ``t`` is ``exp(-theta * t)``.
    :param shape: How many processes to run side by side.
    :param seed: Seed of the noise.
    """

    def __init__(
        self,
        mu: float = 0.0,
        sigma: float = 1.0,
        theta: float = 0.05,
        *,
        shape: int | tuple[int, ...] = (),
        seed: int | None = None,
    ) -> None:
        self.mu = checks.number("mu", mu)
        self.sigma = checks.number("sigma", sigma, 0)
        self.theta = checks.number("theta", theta, 0, strict=True)
        self._rng = stream(seed, "OU process")
        self._unit = self._rng.standard_normal(shape)

    def sample(self, steps: int) -> np.ndarray:
        """Return the next ``steps`` values, with time on the first axis."""
        path = self._rng.standard_normal((checks.integer("steps", steps), *np.shape(self._unit)))
        decay = math.exp(-self.theta)
        for t, noise in enumerate(path):
            path[t] = self._unit = ou_step(self._unit, decay, noise)  # type: ignore[arg-type,assignment]
        return self.mu + self.sigma * path
