"""What a study returns: its findings, and the models that it kept."""

import io
import pickle
import pkgutil
from pathlib import Path
from typing import Any

import gymnasium as gym

import sb3_ou_explore
from sb3_ou_explore import checks
from sb3_ou_explore.studies.agents.choosing import adapter_of
from sb3_ou_explore.studies.agents.envs import freeze
from sb3_ou_explore.studies.plan.setup import Setup
from sb3_ou_explore.studies.report import page
from sb3_ou_explore.studies.report.findings import Findings
from sb3_ou_explore.studies.run import store


class Results(Findings):
    """A study's report folder, opened. A notebook shows it as the report's page.

    :param folder: The folder that holds ``settings.json``.
    """

    def best_model(self, task: str | None = None, arm: str | None = None, **kwargs: Any) -> Any:
        """Load the final model of an arm's best run; by default the winner's. It holds any ``normalize`` statistics.

        :param kwargs: For the class's ``load``, such as ``env``.
        """
        folder, entry = self._kept(task, arm)
        try:
            setup = _setup_in(folder)[0]
        except (ValueError, ImportError, AttributeError):  # Only a class or a rule of the user's own needs their code.
            module, _, name = entry["class"].partition(":")
            setup = Setup("unknown", agent=pkgutil.resolve_name(f"{_home(module, name)}:{name}"))
        adapter = adapter_of(setup)
        return adapter.load(folder / adapter.FILE, **kwargs)

    def best_env(self, task: str | None = None, arm: str | None = None, **env_kwargs: Any) -> gym.Env:
        """Make that model's env, with its wrappers, and in ``NormalizeObservation`` the statistics that it needs."""
        setup, statistics = _setup_in(folder := self._kept(task, arm)[0])
        adapter = adapter_of(setup)
        return freeze(adapter.fit_to_saved(adapter.make_env(**env_kwargs), folder / adapter.FILE), statistics)

    def new_model(self, task: str | None = None, arm: str | None = None, seed: int | None = None) -> Any:
        """Build that arm's agent afresh, on envs like those of the study."""
        adapter = adapter_of(_setup_in(self._kept(task, arm)[0])[0])
        return adapter.build([adapter.make_env() for _ in range(adapter.setup.n_envs or 1)], seed)

    def _kept(self, task: str | None, arm: str | None) -> tuple[Path, dict[str, Any]]:
        arms = self._arms(task)
        entry = arms[checks.choice("arm", self.winner(task) if arm is None else arm, arms)].settings
        if not (kept := store.kept_model(self.out, entry["key"])):
            raise ValueError(f"No model of arm {entry['arm']!r} was kept in {self.out}; run the study again.")
        return kept.folder, entry

    def _repr_html_(self) -> str:
        return page.body(self)


def _setup_in(folder: Path) -> tuple[Setup, list[Any]]:
    """The resolved setup that trained the model in ``folder``, and the statistics of its wrappers."""
    try:
        keys, statistics = _Unpickler(io.BytesIO((folder / store.SETUP).read_bytes())).load()
    except FileNotFoundError:
        raise ValueError("The env or a setting could not be pickled, so it was not kept; make it yourself.") from None
    return Setup(**keys), statistics


def _home(module: str, name: str) -> str:
    """Where a stored name is found now. Our public classes may have moved within the package since it was stored."""
    package = sb3_ou_explore.__name__
    return package if module.startswith(f"{package}.") and name in sb3_ou_explore.__all__ else module


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(_home(module, name), name)
