"""Where runs are done: in this process, in others on this machine, or on a Dask cluster.

Each study gets new processes, on a cluster too. So they load the user's modules as they are now, and since each does
one run at a time, a crash names its cause.
"""

import multiprocessing
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import joblib
from joblib.externals.loky import ProcessPoolExecutor

from sb3_ou_explore import checks
from sb3_ou_explore.studies import reads
from sb3_ou_explore.studies.parcel import Done, Failed, Parcel, attempt

#: For each job's name, a parcel and the further arguments of the function.
Calls = dict[Any, tuple[Any, ...]]
Outcomes = Iterator[tuple[Any, Done | Failed]]
#: A process that has had nothing to do for this many seconds ends.
IDLE_SECONDS = 20
#: A cluster is asked this often, in seconds, whether it has workers.
POLL_SECONDS = 2.0
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


@dataclass
class _Child:
    study: str
    executor: Any
    busy: bool = False


#: For each thread that hands on runs, the process that does them.
_children: dict[int, _Child] = {}


class Workers:
    """Does the runs in this process, one after the other."""

    def map(self, function: Callable[..., Any], calls: Calls) -> Outcomes:
        """Call ``function(cell, *arguments)`` for each job, and give the outcomes as they come."""
        for job, call in calls.items():
            yield job, attempt(function, *call)

    def digests(self, paths: list[str]) -> reads.Files:
        """The files as the workers would find them."""
        return reads.digests(paths)

    def apart(self) -> AbstractContextManager["Workers"]:
        """Workers whose crash this process would outlive."""
        return _processes(1, quiet=True) if type(self) is Workers else nullcontext(self)


class _Local(Workers):
    def __init__(self, threads: ThreadPoolExecutor, study: str, quiet: bool) -> None:
        self._threads, self._study, self._told = threads, study, quiet

    def map(self, function: Callable[..., Any], calls: Calls) -> Outcomes:
        futures = {
            self._threads.submit(_in_child, self._study, function, parcel.packed, *args): job
            for job, (parcel, *args) in calls.items()
        }
        for future in as_completed(futures):
            job, outcome = futures.pop(future), future.result()
            if isinstance(outcome, Failed) and outcome.refused:
                if not self._told:
                    print(f"Runs are done in this process, one at a time, since {outcome.reason}.", file=sys.stderr)
                self._told, outcome = True, attempt(function, *calls[job])
            yield job, outcome


class _Cluster(Workers):
    def __init__(self, client: Any, study: str) -> None:
        self._client, self._study = client, study

    def map(self, function: Callable[..., Any], calls: Calls) -> Outcomes:
        futures = {
            self._client.submit(_on_worker, self._study, function, parcel.packed, *args, pure=False): job
            for job, (parcel, *args) in calls.items()
        }
        for future in self._completed(list(futures)):
            try:
                outcome = future.result()
            except Exception as error:  # Dask has already tried other workers.
                outcome = Failed(f"the cluster could not do it ({type(error).__name__}: {error})")
            if isinstance(outcome, Failed) and outcome.refused:
                outcome = Failed(f"{outcome.reason}; give the cluster the same code, and pass values in env_kwargs")
            yield futures.pop(future), outcome
            future.release()

    def digests(self, paths: list[str]) -> reads.Files:
        return next(self._completed([self._client.submit(reads.digests, paths, pure=False)])).result()

    def _completed(self, futures: list[Any]) -> Iterator[Any]:
        from distributed import as_completed

        queue, told, ask_at = as_completed(futures, loop=self._client.loop), False, 0.0
        while not queue.is_empty():
            if queue.has_ready():
                yield next(queue)
            elif time.monotonic() < ask_at:
                time.sleep(0.02)
            else:
                empty, ask_at = not self._client.nthreads(), time.monotonic() + POLL_SECONDS
                if empty and not told:
                    print("The cluster has no workers; waiting for one to join. Ctrl-C stops.", file=sys.stderr)
                told = empty


@contextmanager
def open_workers(jobs: int | None, cluster: str | None, *, apart: bool) -> Iterator[Workers]:
    """Yield the workers for one study. With ``apart``, even a single job gets a new process."""
    if cluster is not None:
        if jobs is not None:
            raise ValueError("jobs and cluster are both given; leave jobs out, since a cluster has its own workers.")
        try:
            from distributed import Client
        except ImportError:
            raise ValueError("cluster needs the dask extra; install it with: pip install '.[dask]'") from None
        with Client(cluster, timeout=10, set_as_default=False) as client:
            yield _Cluster(client, uuid.uuid4().hex)
    elif (n_jobs := joblib.cpu_count() if jobs is None else checks.integer("jobs", jobs, 1)) == 1 and not apart:
        yield Workers()
    else:
        with _processes(n_jobs, quiet=False) as workers:
            yield workers


@contextmanager
def _processes(n_jobs: int, *, quiet: bool) -> Iterator[Workers]:
    threads, study = ThreadPoolExecutor(n_jobs), uuid.uuid4().hex
    try:
        yield _Local(threads, study, quiet)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for thread, child in list(_children.items()):
            if child.study == study:
                _end_child(thread)


def _on_worker(*args: Any) -> Done | Failed:
    multiprocessing.current_process().daemon = False  # Dask's workers are daemons, which may start no process.
    return _in_child(*args)


def _in_child(study: str, function: Callable[..., Any], parcel: Parcel | Failed, *args: Any) -> Done | Failed:
    if isinstance(parcel, Failed):
        return parcel
    thread = threading.get_ident()
    if thread not in _children or _children[thread].study != study:
        _end_child(thread)
        _children[thread] = _Child(study, ProcessPoolExecutor(1, timeout=IDLE_SECONDS, env=_ONE_THREAD))
    child = _children[thread]
    child.busy = True
    try:
        return child.executor.submit(attempt, function, parcel, *args).result()
    except BrokenExecutor:
        _end_child(thread)
        return Failed("its process crashed or ran out of memory")
    finally:
        child.busy = False


def _end_child(thread: int) -> None:
    if child := _children.pop(thread, None):
        child.executor.shutdown(kill_workers=child.busy)
