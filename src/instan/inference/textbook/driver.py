"""The loop that repeats a kernel, steers its step and records its draws."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from instan.compiler.backend import native
from instan.compiler.ir.maths import exp
from instan.compiler.ir.records import Record
from instan.compiler.ir.subset import (
    Array,
    Floats,
    Floats2,
    halted,
    interrupted,
    lanes,
    routine,
    sqrt,
)
from instan.inference.chain import Q_GRADIENT, Chain, Q, evaluate
from instan.inference.nuts.trees import ACCEPT, HALVINGS, LEAPFROGS, LP, STEP, Stretch
from instan.inference.streams import fill_normal, random_bits
from instan.inference.team import Team
from instan.inference.textbook.kernels import HERE


class _Job(Record):
    kernel: Callable[[Chain, float, Floats, Floats2], None]
    draws: Floats2
    gradients: Floats2
    stats: Floats2
    trail: Floats2


@routine()
def _advance(chain: Chain, job: _Job, count: int, thin: int, skip: int) -> None:
    def kernel(step: float, stats: Floats) -> None:
        job.kernel(chain, step, stats, job.trail)

    repeat(chain, kernel, count, thin, skip, job.draws, job.gradients, job.stats)


def repeat(
    chain: Chain,
    kernel: Callable[[float, Floats], None],
    count: int,
    thin: int,
    skip: int,
    draws: Floats2,
    gradients: Floats2,
    stats: Floats2,
) -> None:
    """Gradients are recorded only if there are rows for them. `stats` needs one spare row."""
    here, d, row = chain.points[HERE], chain.space.dimension, 0
    chain.value = evaluate(chain, here)
    chain.log_density = chain.latest
    for _ in range(count):
        fill_normal(chain.normals[: d + d % 2], random_bits(chain.key, 2 * chain.iteration))
        chain.stream, chain.used = random_bits(chain.key, 2 * chain.iteration + 1), 0
        step, before = chain.step, chain.gradients
        step *= 1.0 + chain.jitter * (2.0 * chain.uniform() - 1.0)
        kernel(step, stats[row])
        if halted() or interrupted():
            return
        stats[row, LP], stats[row, STEP] = chain.log_density, step
        stats[row, LEAPFROGS] = float(chain.gradients - before)
        chain.iteration += 1
        if chain.patience > 0.0:
            change = exp((stats[row, ACCEPT] - chain.target) / sqrt(chain.patience))
            chain.step = min(max(chain.step * change, 1e-30), 1e30)
            chain.patience += 1.0
        if skip == 0:
            for i in lanes(d):
                draws[row, i] = here[Q, i]
            for i in lanes(d if len(gradients) > 0 else 0):
                gradients[row, i] = here[Q_GRADIENT, i]
            row, skip = row + 1, thin
        skip -= 1


def advance(
    team: Team,
    count: int,
    thin: int = 1,
    skip: int = 0,
    *,
    kernel: Any,
    gradients: bool = False,
    trails: Array | None = None,
) -> Stretch:
    """Make `count` transitions in each chain. After `skip` of them, record every `thin`th.

    `trails` has a table for each chain, in which a kernel may leave the path that it last took.
    """
    chains, rows, d = len(team.chains), len(range(skip, count, thin)), team.dimension
    record = Stretch(
        np.empty((chains, rows, d)),
        np.empty((chains, rows if gradients else 0, d)),
        np.zeros((chains, rows + 1, HALVINGS + 1)),
    )
    code, step = native(_advance), native(kernel)

    def work(number: int, workspace: Any, chain: Chain) -> None:
        parts = {name: part[number] for name, part in record._asdict().items()}
        trail = np.empty((0, 0)) if trails is None else trails[number]
        code(workspace, chain, _Job(kernel=step, trail=trail, **parts), count, thin, skip)

    first = team.chains[0]
    each = math.ceil((first.gradients + 1) / (first.iteration + 1))
    team.each(work, count * each * team.density.gradient_cost)
    return record._replace(stats=record.stats[:, :rows])
