"""Where runs are done: in local processes through joblib, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any

import cloudpickle
import joblib

from sb3_ou_explore import checks
from sb3_ou_explore.studies import training
from sb3_ou_explore.studies.spec import Cell

#: A cell's key and a seed.
Job = tuple[str, int]
#: A job with its run's data, or with the error that stopped it.
Outcome = tuple[Job, dict[str, Any] | str]
Workers = Callable[[dict[str, Cell], list[Job]], Iterator[Outcome]]
_CRASHED = "its process crashed or ran out of memory"


@contextmanager
def open_workers(jobs: int | None, cluster: str | None) -> Iterator[Workers]:
    """Yield a function that does jobs and gives their outcomes as they finish."""
    if cluster is None:
        n_jobs = joblib.cpu_count() if jobs is None else checks.integer("jobs", jobs, 1)
        with joblib.parallel_config("loky", inner_max_num_threads=1):
            yield partial(_locally, n_jobs)
        return
    if jobs is not None:
        raise ValueError("jobs and cluster are both given; leave jobs out, since a cluster has its own workers.")
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("cluster needs the dask extra; install it with: pip install '.[dask]'") from None
    with Client(cluster, timeout=10, set_as_default=False) as client:
        yield partial(_on_cluster, client)


def _locally(n_jobs: int, cells: dict[str, Cell], jobs: list[Job]) -> Iterator[Outcome]:
    sent, pending = cells if n_jobs == 1 else _pickled(cells), dict.fromkeys(jobs)

    def do(some: list[Job]) -> Iterator[Outcome]:
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered")
        for outcome in parallel(joblib.delayed(_attempt)(sent[job[0]], job) for job in some):
            del pending[outcome[0]]
            yield outcome

    while pending:
        try:
            yield from do(list(pending))
        except BrokenExecutor:
            # A worker died and took the pool with it. Doing the runs in flight one by one finds the cause.
            for job in list(pending)[: 2 * n_jobs]:
                try:
                    yield from do([job])
                except BrokenExecutor:
                    del pending[job]
                    yield job, _CRASHED


def _on_cluster(client: Any, cells: dict[str, Cell], jobs: list[Job]) -> Iterator[Outcome]:
    # Not through joblib's Dask backend, which waits for ever for a run whose worker has died.
    from distributed import as_completed

    sent = _pickled(cells)
    futures = {client.submit(_attempt, sent[job[0]], job, pure=False): job for job in jobs}
    for future in as_completed(list(futures), loop=client.loop):
        job = futures.pop(future)
        yield future.result() if future.status == "finished" else (job, f"{_CRASHED} ({future.status} on the cluster)")


def _pickled(cells: dict[str, Cell]) -> dict[str, bytes]:
    """A worker opens these itself, so a module that it lacks fails the run and not the worker."""
    try:
        return {key: cloudpickle.dumps(cell) for key, cell in cells.items()}
    except Exception as error:
        raise ValueError(f"The env or a setting cannot be sent to other processes ({error}); pass jobs=1.") from error


# Opening a user's rule class again would compile it again.
_unpickled = lru_cache(maxsize=256)(cloudpickle.loads)


def _attempt(cell: Cell | bytes, job: Job) -> Outcome:
    try:
        return job, training.run(_unpickled(cell) if isinstance(cell, bytes) else cell, job[1])
    except Exception as error:
        return job, " ".join(f"{type(error).__name__}: {error}".split())
