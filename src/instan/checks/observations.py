"""The log likelihood of each observation, from a program's `log_lik` or else from its model."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from instan.checks.compiled import Listing, likelihood, refuse_members, refuse_strays
from instan.checks.fitted_rows import fitted_order
from instan.compiler.lower.prediction.outcomes import observed_by
from instan.compiler.lower.roles import LIKELIHOOD, REST, Term
from instan.errors import CheckError
from instan.files.labels import label
from instan.files.layout import span_of
from instan.results import memory
from instan.results.draws import Draws, Of, as_list
from instan.results.method import Method
from instan.results.source import dialect_of
from instan.results.verdict import Finding
from instan.runs.bare import as_draws

Array = np.ndarray

# The most log likelihoods held at once, and handed on at once. The latter stay in cache.
WINDOW_CELLS, BLOCK_CELLS = 2**24, 2**17
_ROUNDING = 1e-12  # of the log of a sum of probabilities that is 1
_FEW_DRAWS = 100  # with fewer rows, a wide matrix is taken to be transposed
_ADVICE = "Compute a vector log_lik in generated quantities, with a cell for each observation."


class Observations:
    count: int
    source = ""  # what they are of
    unit = "observation"

    def __init__(self, draws: Draws) -> None:
        self.draws, self.length = draws, draws.num_draws
        if not self.length:
            raise CheckError("The fit has no draws.")

    def columns(self, first: int, stop: int, points: Array | None = None) -> Array:
        """Of shape (draws, stop - first); or at other unconstrained points, a row for each."""
        raise NotImplementedError

    @property
    def derived(self) -> Derived | None:
        """The same observations as terms of the model, if they are such."""
        return None

    def notes(self) -> list[str]:
        """What a reader of any score must know."""
        return []

    def labels(self) -> list[str]:
        return [self.label(number) for number in range(self.count)]

    def label(self, number: int) -> str:
        return str(number + 1)

    def index(self) -> Any:
        """Of a table with a row for each: that of the data, if they have one."""
        return fitted_order(self.draws, self.count).index_of(self.count)

    def matrix(self) -> Array:
        size, advice = 8 * self.length * self.count, "WAIC, PSIS and compare do not need it whole."
        memory.require(size, "The log likelihood", advice)
        return np.array(self.columns(0, self.count))

    def each(self, score: Callable[[Array], Any]) -> Array:
        """Join what `score` gives for blocks of shape (some observations, draws)."""
        return np.concatenate([np.array(score(block)) for block in self._blocks()], axis=-1)

    def _blocks(self) -> Iterator[Array]:
        wide, narrow = (max(cells // self.length, 1) for cells in (WINDOW_CELLS, BLOCK_CELLS))
        for first in range(0, self.count, wide):
            window = self.columns(first, min(first + wide, self.count))
            for start in range(0, window.shape[1], narrow):
                block = np.ascontiguousarray(window[:, start : start + narrow].T)
                if not np.isfinite(block).all():
                    number = first + start + int(np.isfinite(block).all(axis=1).argmin())
                    raise CheckError(
                        f"The log likelihood of observation {self.label(number)} is NaN or"
                        " infinite in some draws."
                    )
                yield block
            del window  # before the next is made


class Derived(Observations):
    """The terms of the model that read observations. `numbers` places them in the `listing`."""

    def __init__(self, draws: Draws, of: Of) -> None:
        super().__init__(draws)
        self.posterior = posterior = draws.posterior
        self.terms = terms = likelihood(posterior.model, of, _ADVICE)
        refuse_strays(posterior.model, _ADVICE)
        if terms:
            self.listing = Listing(posterior, draws.flat_points)
            self.pick(self.listing.among(posterior, terms))
            if draws.discrete and self.count:
                self._settle_sums()
        if not terms or not self.count:
            raise CheckError(f"No term of the model is the density of an observation. {_ADVICE}")
        names = (x for term in terms for x in _names(term))
        self.source = ", ".join(dict.fromkeys(map(posterior.model.title, names)))
        self._refuse_repeats()

    def notes(self) -> list[str]:
        by_hand = [x for x in self.terms if not (x.reads.densities or x.site.control)]
        lines = [x.line for x in by_hand if x.reads.parameters]
        notes = [f"Line {n} is written by hand: any constant it omits is missing." for n in lines]
        if names := ", ".join(self.draws.discrete):
            written = self.posterior.model.program.unsummed.roles.of(LIKELIHOOD)
            notes = [f"With {names} summed out, observations that share a cell count as one."]
            for term in [x for x in written if not x.is_density][:1]:
                notes[0] += f" Line {term.line} is written by hand, and may lack a constant."
        return notes[:1] + [
            f"Line {term.line} reads no observation, and is taken as part of the prior."
            for term in self.posterior.model.program.roles.of(REST)
            if not term.reads.densities
        ]

    def pick(self, numbers: Array) -> None:
        listing, terms = self.listing, self.posterior.model.program.roles.terms
        self.numbers, self.count = numbers, len(numbers)
        self.values, self.places = listing.observed[numbers], listing.place[numbers]
        self.variates = np.array([term.variate for term in terms])[listing.term[numbers]]

    def _settle_sums(self) -> None:
        """Drop the sums over cells that have no data, and give imputed rows their places."""
        points = self.draws.flat_points[:: max(self.length // 4, 1)]
        is_empty = (np.abs(self.columns(0, self.count, points)) < _ROUNDING).all(axis=0)
        self.pick(self.numbers[~(is_empty & np.isnan(self.places))])
        is_sum, outcome = np.isnan(self.places), self.posterior.model.outcome
        [name, *others] = self.draws.discrete
        if others or not name.endswith("_impute") or outcome not in self.posterior.data:
            return
        # A formula's missing values are in the order of their rows.
        seen = self.posterior.data[outcome].ravel()
        rows = np.setdiff1d(np.arange(len(seen)), self.places[~is_sum])
        if len(rows) == is_sum.sum() and (self.variates[~is_sum] == outcome).all():
            sums = self.numbers[is_sum]
            self.listing.place[sums], self.listing.observed[sums] = rows, seen[rows]
            self.pick(self.numbers[np.argsort(self.listing.place[self.numbers])])
            self.variates = np.full(self.count, outcome)

    def _refuse_repeats(self) -> None:
        """A value in two statements is one observation, which neither gives the whole of."""
        terms, numbers = self.posterior.model.program.roles.terms, self.listing.term[self.numbers]
        known = np.flatnonzero(~np.isnan(self.places))
        order = known[np.lexsort((self.places[known], self.variates[known]))]
        a, b = order[:-1], order[1:]
        same = (self.places[a] == self.places[b]) & (self.variates[a] == self.variates[b])
        for k in np.flatnonzero(same & (numbers[a] != numbers[b]))[:1]:
            first, second = (terms[numbers[x[k]]].line for x in (a, b))
            raise CheckError(
                f"Line {second}: {self.label(b[k])} has a term here and one on line {first}, so"
                f" it is unclear what one observation is. {_ADVICE}"
            )

    @property
    def derived(self) -> Derived:
        return self

    def columns(self, first: int, stop: int, points: Array | None = None) -> Array:
        numbers = self.numbers[first:stop]
        points = self.draws.flat_points if points is None else points
        rows, failures = self.listing.window(points, numbers.min(), numbers.max() + 1)
        for failure in failures.values():
            raise CheckError(f"The model rejects {len(failures):,} of the draws. {failure}")
        return rows if (np.diff(numbers) == 1).all() else rows[:, numbers - numbers.min()]

    def label(self, number: int) -> str:
        """As in y[2,1], where the data cell is known."""
        if math.isnan(place := self.places[number]):
            return super().label(number)
        name = self.variates[number]
        shape = self.posterior.data[name].shape
        if len(shape) == 1 and self._kept is not None:
            return label(name, [int(self._kept[int(place)])])
        return _cell(name, int(place), shape)

    @functools.cached_property
    def _kept(self) -> Array | None:
        """The fitted rows' places among the user's, if incomplete ones are left out."""
        kept = fitted_order(self.draws, None).kept
        return None if kept is None else np.flatnonzero(kept)

    def index(self) -> Any:
        name = self.variates[0]
        is_column = np.ndim(self.posterior.data.get(name, 0)) == 1 and (self.variates == name).all()
        if not is_column or np.isnan(self.places).any():
            return super().index()
        count = len(self.posterior.data[name])
        return fitted_order(self.draws, count).index_of(count)[self.places.astype(int)]


def _names(term: Term) -> list[str]:
    """A vector of several columns has no name but theirs."""
    return [term.variate] if term.variate else [x.name for x in observed_by(term)]


def _cell(name: str, place: int, shape: tuple[int, ...]) -> str:
    return label(name, map(int, np.unravel_index(place, shape)))


class Own(Observations):
    """A variable of the program, stored or computed on demand."""

    def __init__(self, draws: Draws, name: str) -> None:
        super().__init__(draws)
        others = draws.on_demand
        self.variable = next(x for x in (*draws.layout.variables, *others) if x.name == name)
        self.is_stored, self.count = self.variable not in others, math.prod(self.variable.shape)
        self.source = name
        if not self.count:
            raise CheckError(f"{name} is empty.")

    def label(self, number: int) -> str:
        return _cell(self.variable.name, number, self.variable.shape)

    def columns(self, first: int, stop: int, points: Array | None = None) -> Array:
        draws = self.draws
        if points is None and self.is_stored:
            return draws.values.reshape(self.length, -1)[:, span_of(self.variable)][:, first:stop]
        q = draws.points if points is None else points[None]
        blocks = draws.posterior.blocks_of(self.variable.name, q, draws.method.seed)
        return np.concatenate([block[:, first:stop].copy() for block in blocks])

    def _blocks(self) -> Iterator[Array]:
        # Each window computes the whole variable again, but only its own share of the terms.
        wide = max(WINDOW_CELLS // self.length, 1)
        terms = None if self.is_stored or self.count <= 2 * wide else self.derived
        if terms and (np.diff(terms.numbers) == 1).all():
            ours, theirs = (each.columns(0, wide) for each in (self, terms))
            if np.allclose(ours, theirs, rtol=1e-10):  # now at every draw
                return terms._blocks()
        return super()._blocks()

    def notes(self) -> list[str]:
        if self._terms is None or self.derived:
            return []
        variate = self._terms.source.split(", ")[0]
        way_out = f' If that is a slip, of="{variate}" scores the model itself.' * bool(variate)
        return [f"{self.source} differs from the terms of the model's likelihood.{way_out}"]

    @functools.cached_property
    def _terms(self) -> Derived | None:
        try:
            return Derived(self.draws, self.draws.posterior.model.outcomes)
        except CheckError:
            return None

    @functools.cached_property
    def derived(self) -> Derived | None:
        if (terms := self._terms) is None or terms.count != self.count:
            return None
        points = self.draws.flat_points[:: max(self.length // 4, 1)]
        ours, theirs = (each.columns(0, self.count, points) for each in (self, terms))
        order = np.arange(self.count)
        if not np.allclose(ours, theirs):
            # It may list the same terms in another order than the model adds them.
            order[np.argsort(ours.sum(axis=0))] = np.argsort(theirs.sum(axis=0))
        terms.pick(terms.numbers[order])
        return terms if np.allclose(ours, theirs[:, order]) else None


class Simulated(Observations):
    """The outcome of a formula whose program does not show it plainly, as `custom` may not."""

    def __init__(self, draws: Draws) -> None:
        super().__init__(draws)
        from instan.checks.linking import sim

        log_lik = sim(draws, n=self.length, ll=True)
        self.log_lik = log_lik[:, ~np.isnan(log_lik).all(axis=0)]  # without rows that are skipped
        self.count = self.log_lik.shape[1]

    def columns(self, first: int, stop: int, points: Array | None = None) -> Array:
        if points is not None:
            raise CheckError(
                "This model's likelihood is known only at its draws. Use WAIC or PSIS."
            )
        return self.log_lik[:, first:stop]


class _Unordered(Method):
    """Draws whose chains are unknown, so that nothing can be said of their convergence."""

    def findings(self, draws: Draws) -> list[Finding]:
        return []


def _holding(log_lik: Array) -> Draws:
    if log_lik.ndim != 2 or len(log_lik) < min(log_lik.shape[1], _FEW_DRAWS):
        raise CheckError(
            f"A log likelihood has a row for each draw and a column for each observation, but this"
            f" has shape {log_lik.shape}. Transpose it, or name the axis of its chains:"
            ' as_draws({"log_lik": array}, chain_axis=0).'
        )
    draws = as_draws({"log_lik": log_lik}, chains=1)
    return Draws(draws.layout, _Unordered(), (draws.values, []))


def observations(draws: Draws | Array, of: Of = None) -> Observations:
    """`of` names variates of the likelihood, or a variable that holds log likelihoods.

    A matrix is the log likelihood itself, with a row for each draw.
    """
    if isinstance(draws, np.ndarray):
        draws = _holding(draws)
    if not isinstance(draws, Draws):
        raise TypeError(f"Expected a fit with draws, not {type(draws).__name__}.")
    name = "log_lik" if of is None else of
    if isinstance(name, str) and name in draws:
        return Own(draws, name)
    model = draws.posterior.model
    outcome = model.outcomes
    refuse_members(model, of)
    try:
        return Derived(draws, [model.spelt(name) for name in as_list(of)] or outcome)
    except CheckError:
        if dialect_of(draws) == "ulam" and outcome and of in (None, outcome):
            return Simulated(draws)
        raise
