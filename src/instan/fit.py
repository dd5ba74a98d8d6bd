"""The draws of a sampler, with what is known of the run that made them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from instan import inference
from instan.analysis.convergence import summarize
from instan.display import findings
from instan.display.verdict import Finding
from instan.draws import Draws
from instan.errors import InstanError
from instan.inference import COLUMNS, Adaptation, Run, Settings
from instan.interop.exports import FitExports
from instan.runs import slices

if TYPE_CHECKING:
    from instan.posterior import Posterior

Array = np.ndarray


class Fit(FitExports, Draws):
    """Print it for estimates and a verdict; index it by a variable's name for draws."""

    sampler: Any = inference  # the module whose `sample` made the run, and whose `extend` goes on

    def __init__(
        self, posterior: Posterior, settings: Settings, run: Run, outputs: Any = None
    ) -> None:
        """`outputs` is what `posterior.outputs` gives for the run, if that is known already."""
        outputs = outputs or posterior.outputs(run.draws, settings.seed)
        super().__init__(posterior.layout, *outputs)
        self.posterior = posterior
        self.settings = settings
        self.run = run
        self._min_ess: float | None = None
        self._hidden: tuple[str, ...] = ()  # what `precis` and `extract_samples` leave out

    @property
    def points(self) -> Array:
        """The draws in Stan's unconstrained coordinates, of shape (chains, draws, dimension)."""
        return self.run.draws

    @property
    def adaptation(self) -> Adaptation:
        """What warm-up chose."""
        return self.run.adaptation

    @property
    def step_size(self) -> Array:
        return np.full(self.chains, self.adaptation.step_size)

    @property
    def divergences(self) -> Array:
        """For each chain, the transitions that diverged after warm-up."""
        return np.count_nonzero(self._stats()["divergent__"], axis=1)

    @property
    def max_treedepths(self) -> Array:
        """For each chain, the transitions that reached `max_treedepth`."""
        return (self._stats()["treedepth__"] >= self.settings.max_treedepth).sum(axis=1)

    def _stats(self) -> dict[str, Array]:
        return {name: self.run.stats[:, :, i] for i, name in enumerate(COLUMNS)}

    @property
    def _shown_columns(self) -> Sequence[str]:
        return COLUMNS

    def _method_columns(self) -> dict[str, Array]:
        return {name: self._stats()[name] for name in self._shown_columns}

    def draws(self, *, inc_warmup: bool = False, concat_chains: bool = False) -> Array:
        """Everything, of shape (draws, chains, columns), in the order of `column_names`.

        `inc_warmup` puts first the warm-up draws that `save_warmup=True` has kept.
        """
        table = super().draws()
        if inc_warmup:
            # Another seed keeps these generated quantities apart from those of the kept draws.
            values, _ = self.posterior.outputs(self.run.warmup_draws, self.settings.seed + 1)
            stats = self.run.warmup_stats[:, :, list(map(COLUMNS.index, self._shown_columns))]
            early = np.dstack([stats, values[:, :, self.layout.stan_order()]])
            table = np.concatenate([early.swapaxes(0, 1), table])
        return np.concatenate(table.swapaxes(0, 1)) if concat_chains else table

    def extend(self, iterations: int, *, show_progress: bool | None = None) -> Fit:
        """Run each chain further, with no new warm-up. The fit grows in place, and is returned.

        The draws are those that a longer run with the same seed would have given.
        """
        run, lacking = slices.extend(self, iterations, show_progress)
        done = self.num_draws_sampling
        values, failures = self.posterior.outputs(run.draws[:, done:], self.settings.seed, done)
        self.run, self.values = run, np.concatenate([self.values, values], axis=1)
        self.failures += failures
        self._forget()
        if lacking:
            raise KeyboardInterrupt  # the draws so far are kept
        return self

    def extend_until(self, min_ess: float, cap: int, *, show_progress: bool | None = None) -> Fit:
        """Extend until every parameter has this bulk and tail ESS, or a chain has `cap` draws."""
        self._min_ess = min_ess
        self._forget()
        while (done := self.num_draws_sampling) < cap and (ess := self._least_ess()) < min_ess:
            # An ESS from few draws is rough, so aim a little high and look again before long.
            growth = min(1.1 * min_ess / max(ess, 1), 4)
            more = min(math.ceil(max(done, 10) * growth), cap) - done
            self.extend(more * self.settings.thin, show_progress=show_progress)
        return self

    def _least_ess(self) -> float:
        found = summarize(self.values[:, :, : self.layout.parameter_width], ())
        ess = np.nan_to_num(found.ess)
        return float(ess[~found.constant | (ess == 0)].min(initial=np.inf))

    def _forget(self) -> None:
        for cached in ("estimates", "verdict", "_heavy_tails"):
            vars(self).pop(cached, None)

    def _heading(self) -> str:
        heading = f"{super()._heading()}, seed {self.settings.seed}"
        return f"{heading}\n{self.adaptation}" if self.posterior.dimension else heading

    def _findings(self) -> list[Finding]:
        found = super()._findings()
        if not self.posterior.dimension or not self.num_draws_sampling:
            return found
        layout, columns = self.layout, self._stats()
        found += findings.transitions(columns, self.settings.max_treedepth)
        found += findings.frozen(self.posterior, self.run.draws)
        if self._min_ess is not None and (ess := self._least_ess()) < self._min_ess:
            found.append(findings.short_of(self._min_ess, ess, self.num_draws_sampling))
        if failed := any(finding.serious for finding in found):
            # Without a proper posterior, every other oddity of the draws is a symptom.
            if improper := findings.improper(self.posterior, self.run.draws):
                return [*improper, *(finding for finding in found if finding.serious)]
            found += findings.modes(layout, self.values, self.estimates, columns["lp__"])
            if any(finding.kind in ("divergences", "energy") for finding in found):
                found += findings.funnel(layout, self.values)
        if not any(finding.kind == "modes" for finding in found):
            found += findings.collinear(layout, self.values, self.estimates, failed)
        return found if failed else found + self._prior_findings()

    def _prior_findings(self) -> list[Finding]:
        from instan.checks.influence import prior_findings

        try:
            return prior_findings(self)
        except InstanError as error:
            return [Finding("priors unchecked", f"The priors could not be checked. {error}")]
