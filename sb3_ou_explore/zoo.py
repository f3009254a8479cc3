"""The ``sb3-ou-zoo`` command: rl-zoo3's train, enjoy and search, with ``oudqn`` and ``ouqrdqn`` added.

The zoo checks ``--algo`` before it imports ``--gym-packages``, so a plug-in module could not add an algorithm.
"""

import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_PARENTS = {"oudqn": "dqn", "ouqrdqn": "qrdqn"}


def register(*, for_enjoy: bool = False) -> None:
    """Add both algorithms to the zoo's tables, with their parents' settings and search spaces."""
    import rl_zoo3
    from rl_zoo3.exp_manager import ExperimentManager
    from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER

    from sb3_ou_explore.deep.algorithms import OUDQN, OUQRDQN

    rl_zoo3.ALGOS.update(oudqn=OUDQN, ouqrdqn=OUQRDQN)
    for name, parent in _PARENTS.items():
        if for_enjoy:  # The zoo spares the replay buffer's memory only for the algorithms that it lists by name.
            load = partial(rl_zoo3.ALGOS[name].load, buffer_size=1, optimize_memory_usage=False)
            rl_zoo3.ALGOS[name] = SimpleNamespace(load=load)  # type: ignore[assignment]
        HYPERPARAMS_SAMPLER[name] = HYPERPARAMS_SAMPLER[parent]
        HYPERPARAMS_CONVERTER[name] = HYPERPARAMS_CONVERTER[parent]

    class Manager(ExperimentManager):
        def __init__(self, *args: Any, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs)
            if self.algo in _PARENTS and not kwargs.get("config"):
                self.config = str(Path(self.config).with_stem(_PARENTS[self.algo]))

    vars(import_module("rl_zoo3.train"))["ExperimentManager"] = Manager


def main() -> int:
    """Run ``sb3-ou-zoo train ...`` or ``sb3-ou-zoo enjoy ...`` with the zoo's own options."""
    if sys.argv[1:2] not in (["train"], ["enjoy"]):
        print("usage: sb3-ou-zoo {train,enjoy} --algo {oudqn,ouqrdqn,...} [the zoo's options]", file=sys.stderr)
        return 0 if sys.argv[1:2] in (["-h"], ["--help"]) else 2
    script = sys.argv.pop(1)
    try:
        register(for_enjoy=script == "enjoy")
        run = getattr(import_module(f"rl_zoo3.{script}"), script)
    except ModuleNotFoundError as error:
        print(f"error: {error.name} is missing; install the zoo extra with: pip install '.[zoo]'", file=sys.stderr)
        return 2
    run()
    return 0
