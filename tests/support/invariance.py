"""Whether a kernel leaves its target unchanged (Gandy and Scott, 2021), and planted bugs.

Exact draws that a valid kernel has moved are still exact and independent, so a Kolmogorov-Smirnov
test holds whatever the kernel's mixing.
"""

import importlib.util
import inspect
import itertools
import sys

import numpy as np
from scipy import stats

from instan.compiler.backend import native
from instan.compiler.ir.subset import Floats2, routine
from instan.inference.chain import Chain, Z

FALSE_ALARM = 1e-7  # of one comparison
_copies = itertools.count()


def move(team, advance, z, transitions):
    """Move each row of `z` by the first chain's kernel. Returns its last q and statistics."""

    @routine("draws", "columns")
    def move_rows(chain: Chain, z: Floats2, count: int, draws: Floats2, columns: Floats2) -> None:
        for row in range(len(z)):
            for i in range(z.shape[1]):
                chain.points[chain.here, Z, i] = z[row, i]
            advance(chain, count, count, count - 1, draws[row:], draws[:0], columns[row:])

    draws, columns = np.empty_like(z), np.empty((len(z) + 1, 7))
    native(move_rows)(team.workspaces[0], team.chains[0], z, transitions, draws, columns)
    return draws, columns[:-1]


def same_distribution(found, exact):
    """Whether every column passes against the same column of an independent sample."""
    chances = stats.ks_2samp(found, exact, axis=0, method="asymp").pvalue
    return bool(np.min(chances) > FALSE_ALARM)


def mutant(module, folder, *edits):
    """A copy of a module in which each (old, new) piece of source is replaced."""
    source = inspect.getsource(module)
    for old, new in edits:
        assert old in source, f"{module.__name__} no longer holds {old!r}"
        source = source.replace(old, new)
    name = f"mutant_{next(_copies)}"
    (folder / f"{name}.py").write_text(source)
    spec = importlib.util.spec_from_file_location(name, folder / f"{name}.py")
    copy = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(copy)
    return copy
