"""The draws of a sampler, with what is known of the run that made them."""

from __future__ import annotations

import math
import re
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from instan import inference
from instan.errors import InstanError
from instan.files.files import PathLike
from instan.files.layout import Placed
from instan.inference import COLUMNS, Adaptation, Run, Settings
from instan.results import findings, memory
from instan.results.draws import Draws
from instan.results.verdict import Finding
from instan.runs import hints, slices
from instan.runs.mode_findings import mode_findings
from instan.statistics.convergence import summarize

if TYPE_CHECKING:
    from instan.api.posterior import Posterior
    from instan.runs.storage.checkpoints import Checkpoint

Array = np.ndarray


class Fit(Draws):
    """Print it for estimates and a verdict; index it by a variable's name for draws."""

    sampler: Any = inference  # the module whose `sample` made the run, and whose `extend` goes on
    interrupted = False  # whether Ctrl-C cut the run short
    state_version: int | None = None  # of a loaded sampler's state, if it is not today's
    _checkpoint: Checkpoint | None = None

    def __init__(
        self, posterior: Posterior, settings: Settings, run: Run, outputs: Any = None
    ) -> None:
        """`outputs` is what `posterior.outputs` gives for the run, if that is known already."""
        outputs = outputs or posterior.outputs(run.draws, settings.seed)
        super().__init__(posterior.layout, *outputs)
        self.posterior = posterior
        self.settings = settings
        self.run = run
        self._lock = threading.RLock()  # held while the draws grow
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
        stats = self._stats()
        return {name: stats[name] for name in self._shown_columns}

    def draws(self, *, inc_warmup: bool = False, concat_chains: bool = False) -> Array:
        """Everything, of shape (draws, chains, columns), in the order of `column_names`.

        `inc_warmup` puts first the warm-up draws that `save_warmup=True` has kept.
        """
        return Draws.draws(self._with_warmup() if inc_warmup else self, concat_chains=concat_chains)

    @property
    def _save_warmup(self) -> bool:
        return self.run.warmup_draws.shape[1] > 0

    def _with_warmup(self) -> Draws:
        # Another seed keeps these generated quantities apart from those of the kept draws.
        early, _ = self.posterior.outputs(self.run.warmup_draws, self.settings.seed + 1)
        stats = np.concatenate([self.run.warmup_stats, self.run.stats], axis=1)
        columns = {name: stats[:, :, COLUMNS.index(name)] for name in self._shown_columns}
        return Draws(self.layout, np.concatenate([early, self.values], axis=1), (), columns)

    def _on_demand(self, name: object) -> list[Placed]:
        return [x for x in self.posterior.on_demand if name in (x.name, x.name.split(".")[0])]

    def __contains__(self, name: object) -> bool:
        return name in list(self) or bool(self._on_demand(name))

    def stan_variable(self, var: str, inc_warmup: bool = False) -> Any:
        """A variable's draws, of shape (chains * draws, ...), chain after chain.

        A cell such as "mu[2]" serves too. A Stan tuple comes as a tuple of its parts' draws.
        `inc_warmup` puts each chain's saved warm-up before its draws.
        """
        if inc_warmup and self._save_warmup:
            return self._with_warmup().stan_variable(var)
        cell = re.fullmatch(r"([\w.]+)(?:\[([\d,]+)\])?", str(var).replace(" ", ""))
        found = self._on_demand(cell[1]) if cell else []
        if not cell or not found:
            return super().stan_variable(var)
        if found[0].name != cell[1]:
            return tuple(self.stan_variable(part.name) for part in found)
        columns = np.arange(found[0].size).reshape(found[0].shape)
        if cell[2]:
            try:
                position, numbers = self.layout.position, map(int, cell[2].split(","))
                index = [int(position(cell[1], k, i)) - 1 for k, i in enumerate(numbers)]
                columns = np.array(np.ravel_multi_index(index, columns.shape))
            except ValueError:
                raise KeyError(f"The fit has no {var}: its size is {columns.shape}.") from None
        return self._compute(cell[1], columns)

    def _compute(self, name: str, columns: Array) -> Array:
        count, done = self.chains * self.num_draws_sampling, 0
        memory.require(8 * count * columns.size, name, f'Ask for cells, such as "{name}[1]".')
        draws = np.empty((count, *columns.shape))
        for block in self.posterior.blocks_of(name, self.run.draws, self.settings.seed):
            draws[done : done + len(block)] = block[:, columns]
            done += len(block)
        return draws

    def save(self, path: PathLike) -> None:
        """Write one file that `instan.load` reads. An older file stays whole until this one is."""
        from instan.runs.storage import saving

        with self._lock:
            saving.save(saving.describe(self), path)

    def __reduce__(self) -> tuple[Any, ...]:
        from instan.runs.storage import saving

        with self._lock:
            return saving.from_bytes, (saving.to_bytes(self),)

    def extend(self, iterations: int, *, show_progress: bool | None = None) -> Fit:
        """Run each chain further, with no new warm-up. The fit grows in place, and is returned.

        The draws are those that a longer run with the same seed would have given.
        """
        with self._lock:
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
        for cached in ("estimates", "verdict", "_checked", "_heavy_tails"):
            vars(self).pop(cached, None)

    def _heading(self) -> str:
        heading = f"{super()._heading()}, seed {self.settings.seed}"
        return f"{heading}\n{self.adaptation}" if self.posterior.dimension else heading

    def _findings(self) -> list[Finding]:
        found = self._run_findings()
        if names := ", ".join(each.name for each in self.posterior.on_demand):
            text = f"Computed on demand, and left out of tables, checks and exports: {names}."
            found.append(Finding("on demand", text))
        return found

    def _run_findings(self) -> list[Finding]:
        found = super()._findings()
        if not self.posterior.dimension or not self.num_draws_sampling:
            return found
        layout, columns = self.layout, self._stats()
        found += findings.transitions(columns, self.settings.max_treedepth)
        found += findings.frozen(self.posterior, self.run.draws)
        settings = self.settings
        is_default = (
            self.sampler is inference and settings.reparameterize and settings.adapt_engaged
        )
        has_mixed = not any(finding.kind == "r_hat" for finding in found)
        found += mode_findings(self.posterior, self.run, is_default and settings.is_free, has_mixed)
        if self._min_ess is not None and (ess := self._least_ess()) < self._min_ess:
            found.append(findings.short_of(self._min_ess, ess, self.num_draws_sampling))
        if failed := any(finding.serious for finding in found):
            # Without a proper posterior, every other oddity of the draws is a symptom.
            if improper := findings.improper(self.posterior, self.run.draws):
                return [*improper, *(finding for finding in found if finding.serious)]
            is_mixture = self.posterior.bound.is_mixture
            found += findings.modes(
                layout, self.values, self.estimates, columns["lp__"], is_mixture
            )
            if any(finding.kind in ("divergences", "energy") for finding in found):
                links = hints.missing_links(self.posterior.model.program)
                found += [Finding("link", text) for text in links]
                found += findings.funnel(layout, self.values)
        if not any(finding.kind in ("modes", "weights", "jumps") for finding in found):
            found += findings.collinear(layout, self.values, self.estimates, failed)
        return found

    def _advice(self) -> list[Finding]:
        from instan.checks.influence import prior_findings

        if not self.posterior.dimension or not self.num_draws_sampling:
            return []
        try:
            return prior_findings(self)
        except InstanError as error:
            return [Finding("priors unchecked", f"The priors could not be checked. {error}")]

    # CmdStanPy's names

    @property
    def num_draws_warmup(self) -> int:
        return self.run.warmup_draws.shape[1] or math.ceil(self.adaptation.iterations / self.thin)

    @property
    def thin(self) -> int:
        return self.settings.thin

    @property
    def chain_ids(self) -> list[int]:
        return list(range(1, self.chains + 1))

    @property
    def inv_metric(self) -> Array:
        """For each chain, the variances that warm-up found on Stan's unconstrained scale."""
        return np.tile(self.adaptation.variances, (self.chains, 1))

    metric = inv_metric
    metric_type = "diag_e"  # of `inv_metric`; `adaptation` says what the sampler used

    def create_inits(self, seed: int | None = None, chains: int = 4) -> Any:
        """The parameters of some random draws: a mapping for each chain, or one if it is alone."""
        stems = dict.fromkeys(each.name.split(".")[0] for each in self.layout.parameters)
        draws = {name: self[name] for name in stems}
        count = self.chains * self.num_draws_sampling
        chosen = np.random.default_rng(seed).choice(count, chains, replace=count < chains)
        inits = [{name: _row(value, i) for name, value in draws.items()} for i in chosen]
        return inits[0] if chains == 1 else inits


def _row(draws: Any, i: int) -> Any:
    return tuple(_row(part, i) for part in draws) if isinstance(draws, tuple) else draws[i]
