"""Opening a kept model from its files, in the process that is to play it, and scoring it afresh."""

import pickle
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from sb3_ou_explore.studies.agents.choosing import adapter_of
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.run import store
from sb3_ou_explore.studies.score.evaluation import Evaluator
from sb3_ou_explore.studies.score.isolation import isolated


def opened(setup: Setup, files: dict[str, bytes]) -> tuple[Any, list[Any] | None]:
    """The model, and the statistics of its wrappers if they were kept."""
    adapter = adapter_of(setup)
    with TemporaryDirectory() as scratch:
        (path := Path(scratch) / adapter.FILE).write_bytes(files[adapter.FILE])
        return adapter.load(path), pickle.loads(files[store.SETUP])[1] if store.SETUP in files else None


def score(setup: Setup, files: dict[str, bytes]) -> bytes:
    """The model's fresh score, as a file. The score that picked it is the highest of several, and so flatters it."""
    with isolated(0), closing(Evaluator(setup, 0)) as evaluate:
        return store.encoded({"score": evaluate.afresh(*opened(setup, files))._asdict()})
