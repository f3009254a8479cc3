"""Saving and loading. A failed save leaves the earlier file, and all that we add to a zip is JSON."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from sb3_ou_explore.deep.rollout import RolloutMixin
from sb3_ou_explore.exploration.migration import MODEL_FORMAT, check_format
from sb3_ou_explore.files import atomic_write, with_suffix


class SavingMixin(RolloutMixin):
    def _get_arrays(self) -> dict[str, np.ndarray]:
        """Arrays to save with the model."""
        return self._explorer.scout.get_arrays() if self._explorer.scout else {}

    def _set_arrays(self, arrays: dict[str, np.ndarray]) -> None:
        """Take back what :meth:`_get_arrays` gave. Older models, and those of other classes, lack some or all."""
        if self._explorer.scout:
            self._explorer.scout.set_arrays(arrays)

    def save(self, path: Any, exclude: Any = None, include: Any = None) -> None:
        """As in SB3, with the rule's state. If it fails, an earlier file at ``path`` stays as it was."""
        self._ou_state = {
            "format": MODEL_FORMAT,
            "seed": self.seed,
            "explorer": self._explorer.get_state(),
            "noise_rng": self._noise_rng.bit_generator.state,
            "arrays": _as_text(self._get_arrays()),
        }
        try:
            with _writing(path, "zip") as file:
                super().save(file, exclude, include)
        finally:
            del self._ou_state

    def _restore_state(self) -> None:
        """Go on from the state that ``load`` has put on the model, if it has."""
        if saved := vars(self).pop("_ou_state", None):
            check_format(saved["format"], "The model")
            same_seed = saved["seed"] == self.seed
            self._explorer.set_state(saved["explorer"], saved["format"], stream_too=same_seed)
            if same_seed:
                self._noise_rng.bit_generator.state = saved["noise_rng"]
            self._set_arrays(_from_text(saved["arrays"]) if saved["format"] >= 3 else {})

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto") -> None:
        """As in SB3."""
        device = self.device if device == "auto" else device
        super().set_parameters(readable(load_path_or_dict, "zip"), exact_match, device)

    def save_replay_buffer(self, path: Any) -> None:
        """As in SB3, with the action masks. If it fails, an earlier file at ``path`` stays as it was."""
        with _writing(path, "pkl") as file:
            super().save_replay_buffer(file)

    def load_replay_buffer(self, path: Any, truncate_last_traj: bool = True) -> None:
        """As in SB3. If the buffer is refused, the model keeps the one that it had."""
        earlier = self.replay_buffer
        try:
            super().load_replay_buffer(readable(path, "pkl"), truncate_last_traj)
            self._adopt_buffer(self.replay_buffer)
        except Exception:
            self.replay_buffer = earlier
            raise

    def _adopt_buffer(self, buffer: Any) -> None:
        self._prepare_buffer(buffer)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_explorer", "_noise_rng", "explored"]


def readable(path: Any, suffix: str) -> Any:
    """SB3 adds the suffix to a path that is missing, but not to one that is a folder."""
    return with_suffix(path, suffix) if isinstance(path, str | PathLike) and Path(path).is_dir() else path


@contextmanager
def _writing(path: Any, suffix: str) -> Iterator[Any]:
    if not isinstance(path, str | PathLike):
        yield path
        return
    with atomic_write(with_suffix(path, suffix)) as file:
        yield file


def _as_text(arrays: dict[str, Any]) -> str:
    """An npz file. numpy's own compression takes seconds on the scout's memory, so this has the lightest."""
    with ZipFile(file := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
    return base64.b64encode(file.getvalue()).decode()


def _from_text(text: str) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(base64.b64decode(text))))
