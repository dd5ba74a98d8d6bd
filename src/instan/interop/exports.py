"""The methods that hand draws to files and to other tools. Their work is imported when called."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from instan.display.verdict import Finding
from instan.formats.files import PathLike
from instan.runs import memory

if TYPE_CHECKING:
    from instan.draws import Draws
    from instan.fit import Fit
    from instan.formats.layout import Placed
    from instan.storage.checkpoints import Checkpoint

Array = np.ndarray


class Exports:
    """A part of `Draws`."""

    csv_files: Sequence[str] = ()  # that were last written

    @property
    def _draws(self) -> Draws:
        return cast("Draws", self)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """`fit.mu` is `fit["mu"]`, unless the name has another use."""
            if not name.startswith("_") and "layout" in vars(self) and name in self:
                return self.stan_variable(name)
            return object.__getattribute__(self, name)

    def save_csvfiles(
        self, dir: PathLike | None = None, *, sig_figs: int | None = None
    ) -> list[Path]:
        """Write Stan CSV, one new file for each chain. Without `sig_figs`, no digit is lost."""
        from instan.interop.csv_export import save_csvfiles

        paths = save_csvfiles(self._draws, "." if dir is None else dir, sig_figs)
        self.csv_files = list(map(str, paths))
        return paths

    save_output_files = save_csvfiles

    def to_arviz(
        self,
        *,
        dims: Mapping[str, Sequence[str]] | None = None,
        coords: Mapping[str, Sequence[Any]] | None = None,
        posterior_predictive: str | Sequence[str] | Mapping[str, str] = (),
        log_likelihood: bool = True,
    ) -> Any:
        """An `xarray.DataTree` with ArviZ's groups.

        `dims` names a variable's axes, and `coords` labels them. `posterior_predictive` moves
        variables to that group; as {"y": "y_rep"}, under the names of what they replicate.
        """
        from instan.interop.xarrays import to_arviz

        return to_arviz(self._draws, dims or {}, coords or {}, posterior_predictive, log_likelihood)

    def draws_xr(self, vars: str | Sequence[str] | None = None, inc_warmup: bool = False) -> Any:
        """An `xarray.Dataset` of all variables, or of the named ones."""
        from instan.interop.xarrays import draws_xr

        return draws_xr(self._draws, [vars] if isinstance(vars, str) else vars, inc_warmup)


class FitExports(Exports):
    """A part of `Fit`, which comes before `Draws` so that it can add what is not stored."""

    interrupted = False  # whether Ctrl-C cut the run short
    state_version: int | None = None  # of a loaded sampler's state, if it is not today's
    _checkpoint: Checkpoint | None = None

    @property
    def _fit(self) -> Fit:
        return cast("Fit", self)

    def save(self, path: PathLike) -> None:
        """Write one file that `instan.load` reads. An older file stays whole until this one is."""
        from instan.storage import saving

        saving.save(saving.describe(self._fit), path)

    def __reduce__(self) -> tuple[Any, ...]:
        from instan.storage import saving

        return saving.from_bytes, (saving.to_bytes(self._fit),)

    # Variables that are computed on demand

    def _on_demand(self, name: object) -> list[Placed]:
        return [x for x in self._fit.posterior.on_demand if name in (x.name, x.name.split(".")[0])]

    def __contains__(self, name: object) -> bool:
        return name in list(self._fit) or bool(self._on_demand(name))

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
            return super().stan_variable(var)  # type: ignore[misc]
        if found[0].name != cell[1]:
            return tuple(self.stan_variable(part.name) for part in found)
        columns = np.arange(found[0].size).reshape(found[0].shape)
        if cell[2]:
            try:
                position, numbers = self._fit.layout.position, map(int, cell[2].split(","))
                index = [int(position(cell[1], k, i)) - 1 for k, i in enumerate(numbers)]
                columns = np.array(np.ravel_multi_index(index, columns.shape))
            except ValueError:
                raise KeyError(f"The fit has no {var}: its size is {columns.shape}.") from None
        return self._compute(cell[1], columns)

    def _compute(self, name: str, columns: Array) -> Array:
        fit, done = self._fit, 0
        count = fit.chains * fit.num_draws_sampling
        memory.require(8 * count * columns.size, name, f'Ask for cells, such as "{name}[1]".')
        draws = np.empty((count, *columns.shape))
        for block in fit.posterior.blocks_of(name, fit.run.draws, fit.settings.seed):
            draws[done : done + len(block)] = block[:, columns]
            done += len(block)
        return draws

    def _findings(self) -> list[Finding]:
        found: list[Finding] = super()._findings()  # type: ignore[misc]
        if names := ", ".join(each.name for each in self._fit.posterior.on_demand):
            text = f"Computed on demand, and left out of tables, checks and exports: {names}."
            found.append(Finding("on demand", text))
        return found

    # CmdStanPy's names

    @property
    def _save_warmup(self) -> bool:
        return self._fit.run.warmup_draws.shape[1] > 0

    def _with_warmup(self) -> Draws:
        from instan.storage.recorded import Recorded

        fit = self._fit
        table, names = fit.draws(inc_warmup=True).swapaxes(0, 1), list(fit._method_columns())
        values = table[:, :, len(names) + np.argsort(fit.layout.stan_order()).astype(int)]
        return Recorded(fit.layout, values, {name: table[:, :, i] for i, name in enumerate(names)})

    @property
    def num_draws_warmup(self) -> int:
        fit = self._fit
        return fit.run.warmup_draws.shape[1] or -(-fit.adaptation.iterations // fit.settings.thin)

    @property
    def thin(self) -> int:
        return self._fit.settings.thin

    @property
    def chain_ids(self) -> list[int]:
        return list(range(1, self._fit.chains + 1))

    @property
    def inv_metric(self) -> Array:
        """For each chain, the variances that warm-up found on Stan's unconstrained scale."""
        return np.tile(self._fit.adaptation.variances, (self._fit.chains, 1))

    metric = inv_metric
    metric_type = "diag_e"  # of `inv_metric`; `adaptation` says what the sampler used

    def create_inits(self, seed: int | None = None, chains: int = 4) -> Any:
        """The parameters of some random draws: a mapping for each chain, or one if it is alone."""
        fit = self._fit
        stems = dict.fromkeys(each.name.split(".")[0] for each in fit.layout.parameters)
        draws = {name: fit[name] for name in stems}
        count = fit.chains * fit.num_draws_sampling
        chosen = np.random.default_rng(seed).choice(count, chains, replace=count < chains)
        inits = [{name: _row(value, i) for name, value in draws.items()} for i in chosen]
        return inits[0] if chains == 1 else inits


def _row(draws: Any, i: int) -> Any:
    return tuple(_row(part, i) for part in draws) if isinstance(draws, tuple) else draws[i]
