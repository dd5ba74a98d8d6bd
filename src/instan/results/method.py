"""What draws know of the way that they were made."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from instan.results import findings
from instan.results.display.digits import Digits
from instan.results.display.table import format_table
from instan.results.outline import printed
from instan.results.verdict import Finding, Verdict
from instan.statistics.convergence import Summary, summarize

if TYPE_CHECKING:
    from instan.results.draws import Draws
    from instan.results.problem import Problem

Array = np.ndarray


class Method:
    """This one knows only what it is given. Each algorithm in `runs` has a subclass.

    `points` are the draws in the unconstrained coordinates of the `posterior`, of shape (chains,
    draws, dimension). `seed` serves generated quantities. `statistics` are the algorithm's own
    columns, each of shape (chains, draws). What a subclass adds, users reach through their fit.
    """

    name = "draws"  # in a saved fit
    remedy = "Draw more, for example with min_ess={}."
    is_pooled = False  # whether the draws stand in no order, so that no diagnostic applies
    max_treedepth: int | None = None
    centre: Array | None = None  # the point that the method takes for its estimate, if any
    exact: Draws | None = None  # the run that a stand-in was checked against
    hidden: Sequence[str] = ()  # what `precis` and `extract_samples` leave out

    def __init__(
        self,
        posterior: Problem | None = None,
        points: Array | None = None,
        seed: int = 0,
        statistics: Mapping[str, Array] | None = None,
    ) -> None:
        self.posterior, self._points, self.seed = posterior, points, seed
        self._statistics = dict(statistics or {})

    @property
    def points(self) -> Array:
        assert self._points is not None
        return self._points

    @property
    def statistics(self) -> dict[str, Array]:
        return self._statistics

    def with_warmup(self, draws: Draws) -> Draws:
        """The draws after those of warm-up, if any were kept."""
        return draws

    def summarize(self, draws: Draws, columns: Sequence[int], tails: tuple[float, ...]) -> Summary:
        """The method's own estimates of some columns."""
        return summarize(draws.values[:, :, columns], tails)

    def parameter_covariance(self, draws: Draws) -> Array:
        cells = np.concatenate(draws.values[:, :, : draws.layout.parameter_width])
        return np.atleast_2d(np.cov(cells, rowvar=False))

    def findings(self, draws: Draws) -> list[Finding]:
        """All that decides whether the draws can be trusted."""
        # Discrete parameters are exact given the others, and a rare value has no R-hat.
        judged = draws.estimates._replace(constant=draws.estimates.constant | draws.categories)
        return [
            *findings.mixing(draws.layout, draws.values, judged, self.remedy),
            *findings.failed_draws(draws.layout, draws.values, draws.estimates, draws.failures),
            *findings.heavy_tails(draws.layout, draws.heavy_tails),
        ]

    def problems(self, draws: Draws) -> list[Finding]:
        """The serious findings, which every table and plot repeats."""
        return [finding for finding in draws.findings if finding.serious]

    def advice(self, draws: Draws) -> list[Finding]:
        """What only a verdict that trusts the draws looks for."""
        return []

    def verify(self, draws: Draws) -> Verdict:
        """The verdict, with any check that is left out by default for its cost."""
        return draws.verdict

    def heading(self, draws: Draws) -> str:
        chains = f"{draws.chains} chains" if draws.chains > 1 else "1 chain"
        return f"{chains} of {draws.num_draws_sampling:,} draws"

    def details(self) -> str:
        """What the algorithm chose for itself, for those who ask."""
        return ""

    def body(self, draws: Draws, longest: int | None, digits: Digits) -> str:
        """What is printed below the heading."""
        sections, note = printed(draws, longest)
        found, heavy = draws.estimates, draws.heavy_tails
        table = format_table(draws.layout, found, heavy, longest, digits, sections)
        return f"{table}{note}\n\n{draws.verdict}"

    def record(self) -> dict[str, Any]:
        """What `restored` needs, as JSON values and arrays of numbers."""
        return {"points": self._points, "seed": self.seed, "statistics": self.statistics}

    @classmethod
    def restored(cls, posterior: Any, record: dict[str, Any]) -> Self:
        return cls(posterior, **record)
