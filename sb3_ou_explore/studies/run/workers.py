"""Doing runs in this process, or in a pool of others on this machine.

Each study gets new processes, so they load the user's modules as they are now.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, as_completed
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from joblib.externals.loky import ProcessPoolExecutor

from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.plan.versions import versions

#: For each job's name, a prepared setup and the further arguments of the function.
Calls = dict[Any, tuple[Any, ...]]
#: Each job's name, with the function's result or a :class:`Failed`.
Outcomes = Iterator[tuple[Any, Any]]
#: A process that has had nothing to do for this many seconds ends.
IDLE_SECONDS = 20
_THREAD_LIMITS = [f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA")]
_ONE_THREAD = dict.fromkeys([*_THREAD_LIMITS, "VECLIB_MAXIMUM_THREADS"], "1")


class Failed(NamedTuple):
    reason: str
    #: True if the setup could not be taken to another process, and so was never run.
    unsent: bool = False


CRASHED = Failed("its process crashed or ran out of memory")


@dataclass
class Prepared:
    """A resolved setup that is known to build."""

    setup: Setup
    #: The registry's entry for an id that the user's factory makes.
    registered: EnvSpec | None
    #: The name of some code or data in it that is the user's own.
    own: str | None

    @cached_property
    def pickled(self) -> bytes | Failed:
        """For another process. That opens the pickle itself, so a missing module does not break its pool."""
        try:
            return cloudpickle.dumps((self.setup, self.registered, versions()))
        except Exception as error:
            return Failed(f"the env or a setting cannot be sent to another process ({error})", unsent=True)


def call(function: Callable[..., Any], *args: Any) -> Any:
    """Whatever goes wrong, ``sys.exit`` included, fails this call alone."""
    try:
        return function(*args)
    except (Exception, SystemExit) as error:
        return Failed(" ".join(f"{type(error).__name__}: {error}".split()))


def call_pickled(function: Callable[..., Any], pickled: bytes | Failed, *args: Any) -> Any:
    setup = pickled if isinstance(pickled, Failed) else _unpickled(pickled)
    return setup if isinstance(setup, Failed) else call(function, setup, *args)


@cache  # Opening a user's rule class again would compile it again.
def _unpickled(pickled: bytes) -> Setup | Failed:
    try:
        setup, registered, theirs = cloudpickle.loads(pickled)
    except Exception as error:
        return Failed(f"another process cannot load the env or a setting ({error})", unsent=True)
    for name, version in versions().items():
        if version.partition("+")[0] != theirs[name].partition("+")[0]:
            return Failed(f"{name} differs between this process and its worker", unsent=True)
    if registered:
        gym.registry[registered.id] = registered
    return setup


def new_pool(size: int) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(size, timeout=IDLE_SECONDS, env=_ONE_THREAD)


class Workers:
    """Does the runs in this process, one after the other."""

    def map(self, function: Callable[..., Any], calls: Calls) -> Outcomes:
        """Call ``function(setup, *arguments)`` for each job, and give the outcomes as they come."""
        for job, (prepared, *args) in calls.items():
            yield job, call(function, prepared.setup, *args)

    def apart(self) -> AbstractContextManager["Workers"]:
        """Workers whose crash this process would outlive."""
        return closing(Pool(1, quiet=True)) if type(self) is Workers else nullcontext(self)

    def close(self) -> None:
        """End any run that is under way."""


class Pool(Workers):
    """loky's pool of processes. What cannot be sent to them is done here, with a notice unless ``quiet``."""

    def __init__(self, size: int, *, quiet: bool = False) -> None:
        self._size, self._quiet, self._pools = size, quiet, ExitStack()
        self._shared, self._is_busy = self._open(size), False

    def map(self, function: Callable[..., Any], calls: Calls) -> Outcomes:
        left = dict(calls)
        while left:
            yield from self._finish(function, left, dict.fromkeys(left, self._shared))
            if left:  # A crash ends all of a pool's runs. Each that had begun is tried in a pool of its own.
                self._pools.close()
                alone = {job: self._open(1) for job in list(left)[: self._size]}
                yield from self._finish(function, left, alone)
                yield from ((job, CRASHED) for job in alone if left.pop(job, None))
                self._pools.close()
                self._shared = self._open(self._size)

    def _finish(self, function: Callable[..., Any], left: Calls, pools: dict[Any, ProcessPoolExecutor]) -> Outcomes:
        """Do each job in its pool, and take it out of ``left`` unless the pool breaks."""
        futures, self._is_busy = {}, True
        for job, pool in pools.items():
            with suppress(BrokenExecutor):
                futures[pool.submit(call_pickled, function, left[job][0].pickled, *left[job][1:])] = job
        for future in as_completed(futures):
            job = futures.pop(future)
            if isinstance(future.exception(), BrokenExecutor):
                continue
            outcome, (prepared, *args) = future.result(), left.pop(job)
            if isinstance(outcome, Failed) and outcome.unsent:
                if not self._quiet:
                    print(f"Runs are done in this process, one at a time, since {outcome.reason}.", file=sys.stderr)
                self._quiet, outcome = True, call(function, prepared.setup, *args)
            yield job, outcome
        self._is_busy = False

    def _open(self, size: int) -> ProcessPoolExecutor:
        pool = new_pool(size)
        self._pools.callback(lambda: pool.shutdown(kill_workers=self._is_busy))
        return pool

    def close(self) -> None:
        self._pools.close()
