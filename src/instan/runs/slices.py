"""Sampling a slice at a time, so that no Ctrl-C, timeout or kill loses what has been drawn."""

from __future__ import annotations

import dataclasses
import functools
import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.backend.cancelling import Cancelled, Deadline, cancelled_by, stop_if_cancelled
from instan.errors import SamplingError, TimeLimitError
from instan.inference import Density, Progress, Run, Settings
from instan.runs.progress import progress_bars

if TYPE_CHECKING:
    from instan.runs.storage.checkpoints import Checkpoint

SECONDS = 0.5  # that a slice aims to take
# Before warm-up, an iteration is taken to cost this many leapfrogs, each with this overhead in ns.
_LEAPFROGS, _OVERHEAD = 30, 100.0
UNFIT = (
    "This fit cannot be extended, since {}. Start a new run near it:"
    " fit.posterior.sample(inits=fit.create_inits())."
)
_TOO_SOON = (
    "The timeout of {:g} s came before the first draws. Allow more time, or shorten warm-up with"
    " iter_warmup."
)


def draw(
    sampler: Any,
    density: Density,
    settings: Settings,
    run: Run | None,
    count: int,
    show_progress: bool | None,
    checkpoint: Checkpoint | None,
    deadline: Deadline,
) -> tuple[Run, int]:
    """`run` with `count` more iterations, or a new run, and how many of them were prevented.

    Ctrl-C or the deadline is raised if it leaves no draw. The slices have no effect on the draws.
    """
    cost = 1e-9 * settings.chains * _LEAPFROGS * (density.gradient_cost + _OVERHEAD)
    # With a checkpoint or a deadline, the first slice is short so that warm-up is soon safe.
    size = 1 if checkpoint or deadline.seconds else max(int(SECONDS / cost), 1)
    # Each run holds only its own slice's draws, and comes with the iterations done by its end.
    parts = [] if run is None else [(run, 0)]

    def done() -> int:
        return parts[-1][1] if parts else 0

    def report(show: Progress, phase: str, chains: list[int], planned: int) -> None:
        if phase == "sampling":
            chains, planned = [done() + each for each in chains], count
        show(phase, chains, planned)

    def so_far() -> Run:
        if len(parts) == 1:
            return parts[0][0]
        draws = np.concatenate([part.draws for part, _ in parts], axis=1)
        stats = np.concatenate([part.stats for part, _ in parts], axis=1)
        return dataclasses.replace(parts[-1][0], draws=draws, stats=stats)

    try:
        with progress_bars(show_progress) as show, cancelled_by(deadline):
            progress = functools.partial(report, show) if show else None
            if not parts:
                journal = checkpoint.journal if checkpoint else None
                first = sampler.sample(density, settings, progress, size, journal)
                parts.append((first, first.iterations))
            while done() < count:
                stop_if_cancelled()
                if checkpoint and checkpoint.is_due():
                    checkpoint.write(so_far(), count - done())
                last, size, start = parts[-1][0], min(size, count - done()), time.perf_counter()
                bare = dataclasses.replace(last, draws=last.draws[:, :0], stats=last.stats[:, :0])
                parts.append(
                    (sampler.extend(density, settings, bare, size, progress), done() + size)
                )
                # With a floor, so that setting out again never costs more than the slice itself.
                growth = min(SECONDS / (time.perf_counter() - start), 10)
                size = max(math.ceil(size * growth), min(2 * size, 10))
    except (KeyError, ValueError) as error:
        if run is None or done():
            raise
        raise SamplingError(UNFIT.format(f"its saved state does not fit ({error})")) from error
    except (KeyboardInterrupt, Cancelled) as stop:
        is_late = deadline in stop.args
        if isinstance(stop, Cancelled) and not is_late:
            raise
        if not any(part.draws.shape[1] for part, _ in parts):
            if is_late:
                raise TimeLimitError(_TOO_SOON.format(deadline.seconds)) from None
            raise
        if checkpoint:
            checkpoint.write(so_far(), count - done())
    return so_far(), count - done()
