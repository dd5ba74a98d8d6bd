"""Running an algorithm on a posterior."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from instan.errors import SamplingError
from instan.inference import InitializationError, Settings
from instan.inference.approximate.mode import POINTS
from instan.inference.blas import one_thread
from instan.inference.team import Team
from instan.inference.warmup.start import scatter
from instan.runs import no_start

if TYPE_CHECKING:
    from instan.results.problem import Problem

Array = np.ndarray
T = TypeVar("T")


def run(
    posterior: Problem,
    job: Callable[[Team], T],
    chains: int = 1,
    seed: int = 0,
    jacobian: bool = True,
) -> T:
    """Call `job` with a new team, where Ctrl-C can stop it."""
    if not posterior.dimension:
        raise SamplingError("The program has no parameters. Use sample to run it.")
    density = posterior.bound
    if not jacobian:
        density = copy.copy(density)
        density.gradient = posterior.bound.gradient_without_jacobian
    team = Team(density, chains, seed, POINTS)

    def work() -> T:
        with one_thread(team.dimension):
            return job(team)

    try:
        return team.supervise(work)
    except InitializationError as error:
        raise no_start.explain(posterior, error) from None


def run_from_inits(
    posterior: Problem,
    job: Callable[[Team, Array], T],
    inits: Any,
    chains: int,
    seed: int,
    jacobian: bool = True,
) -> T:
    """Like `run`, but `job` also gets a usable starting point for each chain."""
    settings = Settings(chains=chains, **posterior.read_inits(inits))
    given = settings.starts(posterior.dimension)

    def start(team: Team) -> T:
        return job(team, scatter(team, given, settings.init_radius))

    return run(posterior, start, chains, seed, jacobian)
