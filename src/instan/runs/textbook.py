"""The textbook samplers as a method."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from instan.errors import SamplingError
from instan.inference import COLUMNS
from instan.inference.settings import check_whole
from instan.inference.textbook import sampling
from instan.inference.textbook.settings import TextbookSettings
from instan.results.draws import Draws
from instan.results.method import Method
from instan.runs.chains import Chains, columns

Array = np.ndarray

_SHOWN = {
    "metropolis": ("lp__", "accept_stat__", "stepsize__"),
    "hmc": tuple(name for name in COLUMNS if name != "treedepth__"),
    "gibbs": ("lp__",),
}


class Trajectory(NamedTuple):
    """One path of HMC, with an entry for its start and one for each leapfrog step."""

    points: Draws  # `points["mu"]` is the path of mu
    momentum: Array  # (points, dimension), in the coordinates where the mass is 1
    energy: Array
    accepted: bool
    divergent: bool


class Textbook(Chains):
    """A run of `sample(algorithm="metropolis")`, `"hmc"` or `"gibbs"`."""

    settings: TextbookSettings
    sampler: Any = sampling

    @property
    def _shown_columns(self) -> Sequence[str]:
        return _SHOWN[self.settings.algorithm]

    @property
    def acceptance_rate(self) -> float:
        """The mean probability with which a proposal was accepted, after warm-up."""
        rates = columns(self.run.stats)["accept_stat__"]
        return float(rates.mean()) if rates.size else np.nan

    def trajectories(self, count: int = 10, *, chain: int = 0, first: int = 0) -> list[Trajectory]:
        """The paths of HMC that left `count` successive draws. Chains and draws count from 0.

        An accepted path ends at the next draw, unless the run was thinned.
        """
        if self.settings.algorithm != "hmc":
            raise SamplingError('Only a fit with algorithm="hmc" has trajectories.')
        check_whole("count", count, 0)
        check_whole("first", first, 0)
        check_whole("chain", chain, 0, self.settings.chains - 1)
        draws = range(self.points.shape[1])[first : first + count]
        paths = sampling.replay(self.posterior.bound, self.run, self.settings.thin, chain, draws)
        methods = (Method(self.posterior, path.q[None], self.seed) for path in paths)
        return [
            Trajectory(self.posterior.draws_by(method), *path[1:])
            for path, method in zip(paths, methods, strict=True)
        ]

    def heading(self, draws: Draws) -> str:
        accepted = f", {self.acceptance_rate:.0%} accepted" if draws.num_draws_sampling else ""
        kernel = {
            "metropolis": f"Random-walk Metropolis{accepted}",
            "hmc": f"HMC with paths of {self.run.state['path_length'][0]} steps{accepted}",
            "gibbs": "Gibbs sampling, by slices",
        }
        return f"{kernel[self.settings.algorithm]}: {super().heading(draws)}"
