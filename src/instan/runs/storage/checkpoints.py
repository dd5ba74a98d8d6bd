"""A file that follows a run, so that the same call can go on from there after a kill."""

from __future__ import annotations

import hashlib
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from instan.errors import InstanError, SamplingError, warn
from instan.files.files import PathLike, check_writable, reading
from instan.files.release import __version__
from instan.inference import Run, Settings
from instan.inference.journal import Journal, last_seed
from instan.inference.settings import THREADS
from instan.runs.storage import saving

if TYPE_CHECKING:
    from instan.results.draws import Draws
    from instan.results.problem import Problem

SECONDS = 2.0  # between writes, or longer if they would take over a twentieth of the time
_JOURNAL = "checkpoint-warmup"


def _beside(output: PathLike, ending: str = "checkpoint") -> Path:
    return Path(f"{os.fspath(output)}.{ending}")


def _digest(posterior: Problem, settings: Settings) -> bytes:
    """Of all that decides a warm-up."""
    chosen = {name: value for name, value in vars(settings).items() if name not in THREADS}
    digest = hashlib.sha256(f"{__version__} {posterior.seed} {posterior.model.code()}".encode())
    for name, value in (*posterior.data.items(), *chosen.items()):
        is_array = isinstance(value, np.ndarray)
        digest.update(f"{name} {value.shape if is_array else value}".encode())
        digest.update(value.tobytes() if is_array else b"")
    return digest.digest()


def _read(path: Path) -> saving.Tree | None:
    if not os.path.exists(path):
        return None
    with reading(path, "a checkpoint"), open(path, "rb") as file:
        return saving.read_tree(file, path)


def seed_of(output: PathLike) -> int | None:
    """The seed of the unfinished run that was to be saved as `output`, if there is one."""
    tree = _read(_beside(output))
    return last_seed(_beside(output, _JOURNAL)) if tree is None else tree["settings"]["seed"]


class Checkpoint:
    """Of a run that is to be saved as `output`."""

    def __init__(self, output: PathLike, posterior: Problem, settings: Settings) -> None:
        self.output, self.path = output, _beside(output)
        self.posterior, self.settings = posterior, settings
        self.journal = Journal(
            _beside(output, _JOURNAL), _digest(posterior, settings), settings.seed
        )
        self.due = time.monotonic() + SECONDS
        check_writable(output)
        saving.check_replaceable(output)

    def resume(self) -> tuple[Run | None, int]:
        """The run so far, if there is one, and the iterations that it lacks."""
        tree = _read(self.path)
        if tree is None:
            return None, self.settings.iter_sampling
        run = saving.restore_run(tree)
        mine = saving.describe_run(self.posterior, self.settings, run)
        for each in (tree, mine):
            each["program"], each["sampler"] = each["model"]["code"], each["sampler"]["version"]
            each["settings"] = {k: x for k, x in each["settings"].items() if k not in THREADS}
        for part in ("program", "data", "settings", "data_seed", "sampler"):
            if not saving.alike(tree[part], mine[part]):
                raise SamplingError(
                    f"{self.path} is the checkpoint of another run, which differs in its"
                    f" {part.replace('_', ' ')}. Repeat that run to finish it, or delete the file."
                )
        message = f"Resuming from {self.path}, which has {run.draws.shape[1]:,} draws a chain."
        warn(message)
        return run, tree["lacking"]

    def is_due(self) -> bool:
        return time.monotonic() >= self.due

    def write(self, run: Run, lacking: int) -> None:
        start = time.monotonic()
        tree = saving.describe_run(self.posterior, self.settings, run)
        try:
            saving.save(tree | {"lacking": lacking}, self.path)
            self.journal.path.unlink(missing_ok=True)
        except InstanError as error:  # a full disk is no reason to drop the draws in memory
            warn(str(error))
        self.due = start + max(SECONDS, 20 * (time.monotonic() - start))

    def finish(self, draws: Draws) -> None:
        saving.save(saving.describe(draws), self.output)
        for path in (self.path, self.journal.path):
            path.unlink(missing_ok=True)
