"""The draws of quantities, in blocks that keep memory bounded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from instan.checks.effects.averages import Groups
from instan.checks.effects.contrasts import Quantity
from instan.checks.effects.designs import Design
from instan.checks.effects.rows import Rows, Setting
from instan.checks.new_data import differs
from instan.checks.prediction import check_choice, in_blocks
from instan.checks.predictor import NOTHING_NEW
from instan.errors import CheckError, DataError
from instan.files import indexed
from instan.files.categories import as_label
from instan.results import memory
from instan.results.counts import count_of
from instan.runs.seeds import choose_seed

Array = np.ndarray

WINDOW_CELLS = 2**23  # the most draws of single rows that are summarised at once
_MOST_POINTS = 500  # of a Gaussian process that are drawn jointly, at the cost of their cube


class Evaluation:
    """Every result has the shape (draws, rows or groups, categories).

    `scores`, one for each category or True for 1, 2, 3..., turn those into their expected score.
    """

    def __init__(
        self,
        rows: Rows,
        quantities: Sequence[Quantity],
        kind: str = "mean",
        draws: int | None = None,
        seed: int | None = None,
        scores: Any = None,
    ) -> None:
        check_choice("kind", kind, ("mean", "outcome"))
        draws = count_of("draws", draws, optional=True)
        self.rows, self.kind, self.seed, self.scores = rows, kind, choose_seed(seed), scores
        if kind == "outcome" and rows.design.is_parameter:
            raise DataError(f"{rows.design.title} is a parameter, and has no new values to draw.")
        self.count = draws or rows.design.fit.num_draws
        # Were a setting that equals the fitted data taken as no change, it would be compiled for
        # by itself, and would keep latent values that the others draw afresh.
        data, varied = rows.design.fit.posterior.data, set[str]()
        self._joint = rows.together([x for quantity in quantities for x in quantity.settings])
        for quantity in quantities:
            own = self._rows_for(quantity)
            for arrays in (own.offer(setting, kind).arrays for setting in quantity.settings):
                varied |= {k for k, x in arrays.items() if x.ndim and differs(x, data.get(k))}
        self._varied = frozenset(varied)

    def _rows_for(self, quantity: Quantity) -> Rows:
        """All the quantities are drawn jointly if that is cheap, and the sides of one always."""
        is_slow = any(x.is_process and len(at) > _MOST_POINTS for x, at in self._joint.ahead)
        return self.rows.together(quantity.settings) if is_slow else self._joint

    def averages(self, quantity: Quantity, groups: Groups) -> Array:
        memory.require(16 * self.count * len(groups.keys), "The draws", "Ask for fewer groups.")
        parts = []
        with np.errstate(all="ignore"):
            for block in self._blocks(self._rows_for(quantity), quantity):
                if quantity.scale is None:
                    parts.append(quantity.combine(*map(groups.mean, block)))
                else:
                    parts.append(groups.mean(_by_row(quantity, block)))
        return np.concatenate(parts)

    def windows(self, quantity: Quantity) -> Iterator[Array]:
        """All the draws, for some rows at a time."""
        rows, step = self._rows_for(quantity), max(WINDOW_CELLS // self.count, 1)
        if len(rows) > step // 16:
            step = max(step // self._few(rows, quantity.settings[0], self.kind).shape[2], 1)
        are_separate = len(rows) > step and self._are_separate(quantity)
        for start in range(0, len(rows), step):
            window = slice(start, start + step)
            part = quantity.part(window)
            if are_separate:
                blocks = self._blocks(rows.part(window), part)
            else:
                blocks = (tuple(x[:, window] for x in xs) for xs in self._blocks(rows, quantity))
            yield np.concatenate([_by_row(part, block) for block in blocks])

    def jumps(self, wide: Quantity, narrow: Quantity) -> Array:
        """The rows whose difference does not shrink with its step, in a few draws."""
        (high, low), (above, below) = (
            next(self._blocks(self.rows.together(x.settings), x)) for x in (wide, narrow)
        )
        change = high - low
        stays = np.abs(change - (above - below)) < 0.1 * np.abs(change)
        return ((stays & (np.abs(change) > 1e-7 * np.abs(high))).mean(axis=0) > 0.5).any(axis=1)

    def _are_separate(self, quantity: Quantity) -> bool:
        """Whether some rows are predicted alike without the rest, as those of a series are not."""
        some = slice(1, None, 3)
        try:
            whole = self._few(self.rows, quantity.settings[0], "mean")
            part = self._few(self.rows.part(some), quantity.part(some).settings[0], "mean")
        except (CheckError, DataError):
            return False
        return bool(np.allclose(whole[:, some], part, 1e-9, 0, equal_nan=True))

    def _few(self, rows: Rows, setting: Setting, kind: str) -> Array:
        return next(self._predicted(rows, setting, kind))

    def _blocks(self, rows: Rows, quantity: Quantity) -> Iterator[tuple[Array, ...]]:
        return zip(*(self._predicted(rows, x, self.kind) for x in quantity.settings), strict=True)

    def _predicted(self, rows: Rows, setting: Setting, kind: str) -> Iterator[Array]:
        design, offer = rows.design, rows.offer(setting, kind)
        if offer is not NOTHING_NEW:
            offer = offer._replace(varied=self._varied)
        question = rows.question(kind, setting)
        for values in in_blocks(
            design.fit, offer, question, self.count, self.seed, design.predictor
        ):
            if values.shape[1] != len(rows) and not design.needed:
                values = values[:, np.arange(len(rows)) % values.shape[1]]
            if values.shape[1] != len(rows):
                raise CheckError(
                    f"{design.title} has {values.shape[1]:,} values for {len(rows):,} rows of"
                    " predictors, so they cannot be paired. Use fit.predict."
                )
            yield self._scored(values.reshape(len(values), len(rows), -1))

    def _scored(self, values: Array) -> Array:
        if self.scores is None or self.scores is False:
            return values
        count, title = values.shape[2], self.rows.design.title
        if count == 1:
            raise DataError(f"scores is for the mean of categories, which {title} has not.")
        return values @ scores_of(self.rows.design, self.scores, count)[:, None]


def categories(design: Design, count: int) -> list[Any]:
    return list(design.categories if len(design.categories) == count else range(1, count + 1))


def scores_of(design: Design, given: Any, count: int) -> Array:
    """A number for each category. A mapping or a labelled series goes by their labels."""
    labels, source = list(map(as_label, categories(design, count))), f"{design.title}'s categories"
    if isinstance(given, Mapping):
        places = indexed.places(list(map(as_label, given)), labels, "scores", source)
        given = np.array(list(given.values()))[places]
    given = range(1, count + 1) if given is True else given
    scores = np.array(indexed.aligned("scores", given, 0, labels, source), float)
    if scores.shape != (count,):
        raise DataError(f"{design.title} has {count} categories, so scores needs {count} numbers.")
    return scores


def _by_row(quantity: Quantity, block: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        values = quantity.combine(*block)
    return values if quantity.scale is None else values * quantity.scale[:, None]
