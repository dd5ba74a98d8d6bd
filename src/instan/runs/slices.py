"""Sampling a slice at a time, so that neither Ctrl-C nor a kill loses what has been drawn."""

from __future__ import annotations

import dataclasses
import functools
import math
import time
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.errors import SamplingError, keeping, warn
from instan.inference import Density, Progress, Run, Settings
from instan.inference.settings import check_whole
from instan.results import memory
from instan.runs.progress import progress_bars

if TYPE_CHECKING:
    from instan.api.fit import Fit
    from instan.api.posterior import Posterior
    from instan.runs.storage.checkpoints import Checkpoint

GROWTH_CAP = 50  # `min_ess` lets a run grow to this many times `iter_sampling`
SECONDS = 0.5  # that a slice aims to take
# Before warm-up, an iteration is taken to cost this many leapfrogs, each with this overhead in ns.
_LEAPFROGS, _OVERHEAD = 30, 100.0
_UNFIT = (
    "This fit cannot be extended, since {}. Start a new run near it:"
    " fit.posterior.sample(inits=fit.create_inits())."
)


def sample(
    kind: type[Fit],
    posterior: Posterior,
    settings: Settings,
    min_ess: float | None,
    checkpoint: Checkpoint | None,
    show_progress: bool | None,
) -> Fit:
    """A whole run: resumed if it can be, drawn on to `min_ess`, and saved by its checkpoint."""
    run, count = checkpoint.resume() if checkpoint else (None, settings.iter_sampling)
    run, lacking = _draw(
        kind.sampler, posterior.bound, settings, run, count, show_progress, checkpoint
    )
    fit = kind(posterior, settings, run)
    fit.interrupted, fit._checkpoint = lacking > 0, checkpoint
    if min_ess is not None and not fit.interrupted:
        cap = GROWTH_CAP * settings.iter_sampling // settings.thin
        try:
            fit.extend_until(min_ess, cap, show_progress=show_progress)
        except KeyboardInterrupt:
            fit.interrupted = True
        except memory.TooLarge as error:
            warn(f"Stopped short of min_ess. {error}")
    fit._checkpoint = None
    if fit.interrupted:
        message = f"Interrupted. The fit holds the {fit.num_draws_sampling:,} draws of each chain."
        message += " The same call goes on from its checkpoint." if checkpoint else ""
        warn(message)
    elif checkpoint:
        with keeping(fit):
            checkpoint.finish(fit)
    return fit


def _draw(
    sampler: Any,
    density: Density,
    settings: Settings,
    run: Run | None,
    count: int,
    show_progress: bool | None,
    checkpoint: Checkpoint | None,
) -> tuple[Run, int]:
    """`run` with `count` more iterations, or a new run, and how many of them Ctrl-C prevented.

    A Ctrl-C that leaves no draw is raised. The slices have no effect on the draws.
    """
    cost = 1e-9 * settings.chains * _LEAPFROGS * (density.gradient_cost + _OVERHEAD)
    # With a checkpoint, the first slice is short so that warm-up is soon safe.
    size = 1 if checkpoint else max(int(SECONDS / cost), 1)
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
        with progress_bars(show_progress) as show:
            progress = functools.partial(report, show) if show else None
            if not parts:
                first = sampler.sample(density, settings, progress, size)
                parts.append((first, first.iterations))
            while done() < count:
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
        raise SamplingError(_UNFIT.format(f"its saved state does not fit ({error})")) from error
    except KeyboardInterrupt:
        if not any(part.draws.shape[1] for part, _ in parts):
            raise
        if checkpoint:
            checkpoint.write(so_far(), count - done())
    return so_far(), count - done()


def extend(fit: Fit, iterations: int, show_progress: bool | None) -> tuple[Run, int]:
    """The fit's run with more iterations, and how many of them Ctrl-C prevented."""
    check_whole("The number of further iterations", iterations, 0)
    if fit.state_version is not None:
        raise SamplingError(_UNFIT.format("another version of the sampler made it"))
    posterior, settings = fit.posterior, fit.settings
    draws = fit.chains * (fit.num_draws_sampling + iterations // settings.thin)
    memory.require_run(draws, posterior.dimension, fit.layout.variables)
    return _draw(
        fit.sampler, posterior.bound, settings, fit.run, iterations, show_progress, fit._checkpoint
    )
