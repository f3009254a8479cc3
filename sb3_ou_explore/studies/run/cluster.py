"""Doing runs on a Dask cluster."""

import multiprocessing
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from typing import Any

from sb3_ou_explore.studies.run.workers import CRASHED, Calls, Failed, Outcomes, Workers, call_pickled, new_pool

#: In seconds: how often the cluster is asked whether it has workers, and how often finished runs are looked for.
ASK_EVERY, LOOK_EVERY = 2.0, 0.02
#: On a worker: each thread's latest ``study``, and the ``pool`` of one process that does its runs.
_thread = threading.local()


class Cluster(Workers):
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise ValueError('cluster needs the dask extra; install it with: pip install ".[dask]"') from None
        self._client, self._study = Client(address, timeout=10, set_as_default=False), uuid.uuid4().hex

    def map(self, function: Callable[..., Any], calls: Calls) -> Outcomes:
        futures = {
            self._client.submit(_in_child, self._study, function, prepared.pickled, *args, pure=False): job
            for job, (prepared, *args) in calls.items()
        }
        for future in self._completed(list(futures)):
            try:
                outcome = future.result()
            except Exception as error:  # Dask has already tried other workers.
                outcome = Failed(f"the cluster could not do it ({type(error).__name__}: {error})")
            if isinstance(outcome, Failed) and outcome.unsent:
                outcome = Failed(f"{outcome.reason}; give the cluster the same code, and pass values in env_kwargs")
            yield futures.pop(future), outcome
            future.release()

    def _completed(self, futures: list[Any]) -> Iterator[Any]:
        from distributed import as_completed

        queue, told, ask_at = as_completed(futures, loop=self._client.loop), False, 0.0
        while not queue.is_empty():
            if queue.has_ready():
                yield next(queue)
            elif time.monotonic() < ask_at:
                time.sleep(LOOK_EVERY)
            else:
                empty, ask_at = not self._client.nthreads(), time.monotonic() + ASK_EVERY
                if empty and not told:
                    print("The cluster has no workers; waiting for one to join. Ctrl-C stops.", file=sys.stderr)
                told = empty

    def close(self) -> None:
        self._client.close()


def _in_child(study: str, *args: Any) -> Any:
    """A worker's threads share the global generators and would share a crash, so each hands its runs to a process."""
    multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may start no process.
    if getattr(_thread, "study", None) != study:
        _thread.study, _thread.pool = study, new_pool(1)
    try:
        return _thread.pool.submit(call_pickled, *args).result()
    except BrokenExecutor:
        _thread.study = None
        return CRASHED
