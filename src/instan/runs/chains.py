"""Markov chains as a method: what is known of their run, and the checks of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from instan import inference
from instan.compiler.binding import hints
from instan.errors import InstanError
from instan.inference import COLUMNS, Adaptation, Run, Settings
from instan.inference.settings import THREADS
from instan.results import findings
from instan.results.draws import Draws
from instan.results.method import Method
from instan.results.problem import Problem
from instan.results.verdict import Finding
from instan.runs.bounded_counts import cut_counts
from instan.runs.mode_findings import mode_findings
from instan.statistics.convergence import summarize

Array = np.ndarray

_PORTABLE = ["chains", *THREADS, "seed", "iter_warmup", "iter_sampling", "thin"]
_PORTABLE += ["save_warmup", "adapt_delta", "max_treedepth", "reparameterize"]
_PORTABLE += ["algorithm", "leapfrog_steps"]


class Chains(Method):
    """A run of NUTS."""

    name = "chains"
    posterior: Problem
    sampler: Any = inference  # the module whose `sample` made the run, and whose `extend` goes on
    interrupted = False  # whether Ctrl-C cut the run short
    timed_out = False  # whether its `timeout` did
    state_version: int | None = None  # of a loaded sampler's state, if it is not today's
    min_ess: float | None = None

    def __init__(self, posterior: Problem, settings: Settings, run: Run) -> None:
        super().__init__(posterior, seed=settings.seed)
        self.settings, self.run, self.max_treedepth = settings, run, settings.max_treedepth

    @property
    def points(self) -> Array:
        return self.run.draws

    @property
    def statistics(self) -> dict[str, Array]:
        return columns(self.run.stats, self._shown_columns)

    @property
    def _shown_columns(self) -> Sequence[str]:
        return COLUMNS

    @property
    def adaptation(self) -> Adaptation:
        """What warm-up chose."""
        return self.run.adaptation

    @property
    def options(self) -> dict[str, Any]:
        """The settings that suit another model too, as a metric or a step size does not."""
        return {name: value for name, value in vars(self.settings).items() if name in _PORTABLE}

    def with_warmup(self, draws: Draws) -> Draws:
        if not self.run.warmup_draws.shape[1]:
            return draws
        values = np.concatenate([self.warmup_values(self.run), draws.values], axis=1)
        stats = np.concatenate([self.run.warmup_stats, self.run.stats], axis=1)
        method = Method(statistics=columns(stats, self._shown_columns))
        return Draws(draws.layout, method, (values, []))

    def warmup_values(self, run: Run) -> Array:
        # Another seed keeps these generated quantities apart from those of the kept draws.
        return self.posterior.outputs(run.warmup_draws, self.seed + 1)[0]

    def heading(self, draws: Draws) -> str:
        return f"{super().heading(draws)}, seed {self.seed}"

    def details(self) -> str:
        return str(self.adaptation) if self.posterior.dimension else ""

    def findings(self, draws: Draws) -> list[Finding]:
        found = super().findings(draws)
        if draws.num_draws_sampling:
            found += cut_counts(draws)
        if self.posterior.dimension and draws.num_draws_sampling:
            found = self._with_causes(draws, found + self._of_run(draws, found))
        if names := ", ".join(each.name for each in self.posterior.on_demand):
            text = f"Computed on demand, and left out of tables, checks and exports: {names}."
            found.append(Finding("on demand", text))
        return found

    def _of_run(self, draws: Draws, of_draws: list[Finding]) -> list[Finding]:
        settings, run = self.settings, self.run
        found = findings.transitions(columns(run.stats), settings.max_treedepth)
        found += findings.frozen(self.posterior, run.draws)
        is_default = (
            self.sampler is inference and settings.reparameterize and settings.adapt_engaged
        )
        has_mixed = not any(finding.kind == "r_hat" for finding in of_draws)
        found += mode_findings(self.posterior, run, is_default and settings.is_free, has_mixed)
        if self.min_ess is not None and (ess := least_ess(draws)) < self.min_ess:
            found.append(findings.short_of(self.min_ess, ess, draws.num_draws_sampling))
        return found

    def _with_causes(self, draws: Draws, found: list[Finding]) -> list[Finding]:
        posterior, layout, values = self.posterior, draws.layout, draws.values
        if failed := any(finding.serious for finding in found):
            # Without a proper posterior, every other oddity of the draws is a symptom.
            if improper := findings.improper(posterior, self.points):
                return [*improper, *(finding for finding in found if finding.serious)]
            lp, is_mixture = self.statistics["lp__"], posterior.bound.is_mixture
            found += findings.modes(layout, values, draws.estimates, lp, is_mixture)
            if any(finding.kind in ("divergences", "energy") for finding in found):
                links = hints.missing_links(posterior.model.program)
                found += [Finding("link", text) for text in links]
                found += findings.funnel(layout, values)
        if not any(finding.kind in ("modes", "weights", "jumps") for finding in found):
            found += findings.collinear(layout, values, draws.estimates, failed)
        return found

    def advice(self, draws: Draws) -> list[Finding]:
        from instan.runs.influence import prior_findings

        if not self.posterior.dimension or not draws.num_draws_sampling:
            return []
        try:
            return prior_findings(draws)
        except InstanError as error:
            return [Finding("priors unchecked", f"The priors could not be checked. {error}")]

    # CmdStanPy's names

    @property
    def step_size(self) -> Array:
        return np.full(self.settings.chains, self.adaptation.step_size)

    @property
    def divergences(self) -> Array:
        """For each chain, the transitions that diverged after warm-up."""
        return np.count_nonzero(columns(self.run.stats)["divergent__"], axis=1)

    @property
    def max_treedepths(self) -> Array:
        """For each chain, the transitions that reached `max_treedepth`."""
        return (columns(self.run.stats)["treedepth__"] >= self.settings.max_treedepth).sum(axis=1)

    @property
    def num_draws_warmup(self) -> int:
        return self.run.warmup_draws.shape[1] or math.ceil(self.adaptation.iterations / self.thin)

    @property
    def thin(self) -> int:
        return self.settings.thin

    @property
    def chain_ids(self) -> list[int]:
        return list(range(1, self.settings.chains + 1))

    @property
    def inv_metric(self) -> Array:
        """For each chain, the variances that warm-up found on Stan's unconstrained scale."""
        return np.tile(self.adaptation.variances, (self.settings.chains, 1))

    metric = inv_metric
    metric_type = "diag_e"  # of `inv_metric`; `adaptation` says what the sampler used


def columns(stats: Array, names: Sequence[str] = COLUMNS) -> dict[str, Array]:
    """Some of a run's statistics, by name."""
    return {name: stats[:, :, COLUMNS.index(name)] for name in names}


def least_ess(draws: Draws) -> float:
    """Of any parameter, in bulk or tail."""
    found = summarize(draws.values[:, :, : draws.layout.parameter_width], ())
    ess = np.nan_to_num(found.ess)
    return float(ess[~found.constant | (ess == 0)].min(initial=np.inf))


def make_settings(algorithm: str, leapfrog_steps: int | None, **fields: Any) -> Settings:
    if algorithm == "nuts" and leapfrog_steps is None:
        return Settings(**fields)
    from instan.inference.textbook.settings import TextbookSettings

    return TextbookSettings(**fields, algorithm=algorithm, leapfrog_steps=leapfrog_steps)


def method_for(posterior: Problem, settings: Settings) -> type[Chains]:
    if type(settings) is Settings or not posterior.dimension:
        return Chains
    from instan.runs.textbook import Textbook

    return Textbook
