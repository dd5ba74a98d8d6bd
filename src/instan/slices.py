"""Sampling a slice at a time, so that neither Ctrl-C nor a kill loses what has been drawn."""

from __future__ import annotations

import dataclasses
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.display.progress import progress_bars
from instan.inference import Density, Progress, Run, Settings
from instan.inference.settings import check_whole

if TYPE_CHECKING:
    from instan.fit import Fit

SECONDS = 0.5  # that a slice aims to take
# Before warm-up, an iteration is taken to cost this many leapfrogs, each with this overhead in ns.
_LEAPFROGS, _OVERHEAD = 100, 100.0

# Called between slices with a way to get the run so far, and the iterations that it still lacks.
Keep = Callable[[Callable[[], Run], int], None]


def draw(
    sampler: Any,
    density: Density,
    settings: Settings,
    run: Run | None,
    count: int,
    show_progress: bool | None,
    keep: Keep | None = None,
) -> tuple[Run, int]:
    """`run` with `count` more iterations, or a new run, and how many of them Ctrl-C prevented.

    A Ctrl-C that leaves no draw is raised. The slices have no effect on the draws.
    """
    cost = 1e-9 * settings.chains * _LEAPFROGS * (density.gradient_cost + _OVERHEAD)
    size = max(int(SECONDS / cost), 1)
    # Each run holds only its own slice's draws, and comes with the iterations done by its end.
    parts = [] if run is None else [(run, 0)]

    def done() -> int:
        return parts[-1][1] if parts else 0

    def report(phase: str, chains: list[int], planned: int) -> None:
        if phase == "sampling":
            chains, planned = [done() + each for each in chains], count
        show(phase, chains, planned)  # type: ignore[misc]

    def so_far() -> Run:
        if len(parts) == 1:
            return parts[0][0]
        draws = np.concatenate([part.draws for part, _ in parts], axis=1)
        stats = np.concatenate([part.stats for part, _ in parts], axis=1)
        return dataclasses.replace(parts[-1][0], draws=draws, stats=stats)

    try:
        with progress_bars(show_progress) as show:
            progress: Progress | None = report if show else None
            if not parts:
                first = dataclasses.replace(settings, iter_sampling=min(size, count))
                parts.append((sampler.sample(density, first, progress), first.iter_sampling))
            while done() < count:
                if keep is not None:
                    keep(so_far, count - done())
                last, size, start = parts[-1][0], min(size, count - done()), time.perf_counter()
                bare = dataclasses.replace(last, draws=last.draws[:, :0], stats=last.stats[:, :0])
                parts.append(
                    (sampler.extend(density, settings, bare, size, progress), done() + size)
                )
                # With a floor, so that setting out again never costs more than the slice itself.
                growth = min(SECONDS / (time.perf_counter() - start), 10)
                size = max(math.ceil(size * growth), min(2 * size, 10))
    except KeyboardInterrupt:
        if not any(part.draws.shape[1] for part, _ in parts):
            raise
        if keep is not None:
            keep(so_far, count - done())
    return so_far(), count - done()


def extend(fit: Fit, iterations: int, show_progress: bool | None) -> tuple[Run, int]:
    """The fit's run with more iterations, and how many of them Ctrl-C prevented."""
    check_whole("The number of further iterations", iterations, 0)
    density = fit.posterior.bound
    return draw(fit.sampler, density, fit.settings, fit.run, iterations, show_progress)
