"""Effects that vary by group, such as `(1 + x | g)`."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from instan.errors import DataError
from instan.files.labels import some
from instan.formulas.brm import special
from instan.formulas.brm.columns import of_labels
from instan.formulas.brm.draft import GROUPS, Draft, Numbering, block
from instan.formulas.brm.frames import Frame
from instan.formulas.brm.linear import Linear
from instan.formulas.brm.priors import Address, Place, Slot
from instan.formulas.brm.syntax import Arguments, choice, key, label, renamed, unsupported, word
from instan.formulas.brm.terms import Term, coded, design, expand
from instan.formulas.tree import Node, suggestion

Array = np.ndarray

_OPTIONS = "by cor id cov dist"


class Grouping:
    """The right of a bar. With `mm`, each row belongs to several `members` of one set of groups."""

    def __init__(self, frame: Frame, term: Term) -> None:
        first = term[0]
        self.node, self.is_multiple = first, first.calls("mm")
        self.given = Arguments(first.make("call", "gr"), "")
        if first.calls("gr", "mm") and len(term) == 1:
            more = " weights scale" * self.is_multiple
            self.given = Arguments(first, f"...! {_OPTIONS}{more}")
            if (len(self.given.rest) > 1) != self.is_multiple:
                raise first.fault("`gr` takes one grouping column, and `mm` two or more.")
        inner = [expand(node).terms for node in self.given.rest] or [[term]]
        if any(len(terms) != 1 for terms in inner):
            raise first.fault(f"Write a term for each grouping in {first.quoted}.")
        names = [":".join(map(label, term)) for [term] in inner]
        self.name = "mm" * self.is_multiple + "".join(names)
        self.members = [_crossed(term) for [term] in inner]
        used = [frame.labels(node).used_levels() for node in self.members]
        pooled = tuple(dict.fromkeys(x for levels in used for x in levels))
        self.levels = of_labels(pooled, (-1,)).levels if self.is_multiple else pooled

    def levels_in(self, rows: Frame) -> tuple[str, ...]:
        """The fitted groups, and after them any new ones."""
        if not rows.is_new or rows.effects == "population":
            return self.levels
        found = dict.fromkeys(self.levels)
        for node in self.members:
            new = [x for x in rows.labels(node).used_levels() if x not in self.levels]
            if new and (not rows.new_groups or "cov" in self.given):
                hint = suggestion(new[0], self.levels) or f" Its labels are {some(self.levels)}."
                way = "`cov` has no row for it" if rows.new_groups else "pass new_groups=True"
                raise DataError(
                    f"The new data have {node.quoted} = {new[0]!r}, which was not fitted.{hint} If"
                    f" it is a new group, {way}."
                )
            found |= dict.fromkeys(new)
        return tuple(found)

    def index(self, node: Node, rows: Frame) -> Array:
        if rows.effects == "population":  # where all groups are alike
            return np.ones(rows.length, int)
        return rows.labels(node).recoded(self.levels_in(rows)).values.astype(int)

    def weights(self, rows: Frame) -> Array:
        count, node = len(self.members), self.given.get("weights")
        if not node or rows.effects == "population":
            return np.full((rows.length, count), 1 / count)
        weights = rows.numbers(node, matrix=True)
        if weights.shape[1:] != (count,):
            raise node.fault(f"`weights` needs {count} columns, as `cbind` gives.", DataError)
        if not self.given.flag("scale", True):
            return weights
        sums = weights.sum(axis=1, keepdims=True)
        rows.require(node, (weights >= 0) & (sums > 0), "weights must be 0 or more, and not all 0")
        return weights / sums

    def strata(self, rows: Frame) -> Array:
        """For each group, its level of `by`."""
        by, found = self.given["by"], np.zeros(len(self.levels_in(rows)), int)
        if rows.is_new:
            found[: len(self.levels)] = self.strata(rows.fitted)
        if found.all():
            return found
        codes, groups = rows.factor(by).values.astype(int), self.index(self.members[0], rows) - 1
        found[groups] = np.where(found[groups], found[groups], codes)
        rows.require(by, found[groups] == codes, f"must be the same within each {self.name}")
        return found


def _crossed(term: Term) -> Node:
    node = term[0]
    for other in term[1:]:
        node = node.into(":", other)
    return node


class _Effect(NamedTuple):
    place: Place
    coef: str
    slot: Slot

    @property
    def title(self) -> str:
        return self.place.named("", self.coef)


@dataclass
class Block:
    """Effects that share a grouping, and that may be correlated. They are the columns of `name`."""

    grouping: Grouping
    name: str
    size: str
    correlated: bool
    effects: list[_Effect] = field(default_factory=list)


class VaryingEffects:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.blocks: dict[object, Block] = {}
        self._inputs: dict[object, tuple[str, list[str], str]] = {}

    def add(self, linear: Linear, node: Node, cmc: bool) -> None:
        left, right = node.args
        left, shared = left.args if left.calls("|") else (left, None)
        if not (groupings := expand(right).terms):
            raise right.fault("A grouping column belongs right of the bar.")
        for term in groupings:
            grouping = Grouping(self.draft.frame, term)
            if grouping.is_multiple and "by" in grouping.given:
                raise unsupported(grouping.given["by"], "`by` in `mm`")
            name = shared or grouping.given.get("id")
            which = (word(name), len(groupings) > 1 and grouping.name) if name else object()
            size, indices, weights = self._indices(grouping)
            if which not in self.blocks:
                ending = f"__{linear.place.named('')}" if any(linear.place) and not name else ""
                correlated = node.calls("|") and grouping.given.flag("cor", True)
                matrix = self.draft.name(f"r_{grouping.name}{ending}")
                self.blocks[which] = Block(grouping, matrix, size, correlated)
            if (known := self.blocks[which]).size != size:
                raise node.fault(
                    f"Terms with one ID need one grouping, here {known.grouping.node.quoted}."
                )
            picks = [f"{known.name}[{index}[n], {{}}]" for index in indices]
            if weights:
                picks = [f"{weights}[n, {k}] * {pick}" for k, pick in enumerate(picks, 1)]
            self._add_effects(linear, known, left, picks, cmc)

    def _indices(self, grouping: Grouping) -> tuple[str, list[str], str]:
        """The inputs with the number of groups, each row's groups, and their weights."""
        draft, name = self.draft, grouping.name
        which = name, *(key(grouping.given[x]) for x in ("cov", "weights") if x in grouping.given)
        if which not in self._inputs:
            size = draft.input(f"N_{name}", "int<lower=1>", lambda x: len(grouping.levels_in(x)))
            limits = f"<lower=1, upper={size}>"
            makers = [partial(grouping.index, node) for node in grouping.members]
            indices = [draft.rows(f"J_{name}", make, "each row's group", limits) for make in makers]
            weights = draft.rows(f"W_{name}", grouping.weights) if grouping.is_multiple else ""
            columns = tuple(x for node in grouping.members for x in node.names)
            draft.numberings[size] = Numbering(columns, tuple(indices), [size])
            self._inputs[which] = size, indices, weights
        return self._inputs[which]

    def _add_effects(
        self, linear: Linear, known: Block, left: Node, picks: list[str], cmc: bool
    ) -> None:
        draft, group = self.draft, known.grouping.name

        def column(coef: str) -> int:
            effect = _Effect(linear.place, coef, linear.spread("sd", coef, group))
            others = (x for each in self.blocks.values() for x in each.effects)
            if any(x.slot.address == effect.slot.address for x in others):
                raise left.fault(
                    f"{coef} varies by {group} twice. Write `0 +` in one of the terms."
                )
            known.effects.append(effect)
            return len(known.effects)

        def add(coef: str, *factors: str) -> None:
            """With one factor, or one for each member."""
            place = column(coef)
            for k, pick in enumerate(picks):
                factor = f" * {factors[k % len(factors)]}" if factors else ""
                linear.terms.append(pick.format(place) + factor)

        terms, has_intercept = expand(left)
        products = [x for x in terms if any(map(special.is_special, x))]
        apart = [x for x in terms if len(x) == 1 and x[0].calls("mmc", "cs")]
        plain = [x for x in terms if x not in products + apart]
        if not terms and not has_intercept:
            raise left.fault("Nothing varies in this term. For an intercept, write `1`.")
        if has_intercept and not any(x[0].calls("cs") for x in apart):
            add("Intercept")
        for coef, factor in self._columns(linear, group, plain, has_intercept or not cmc):
            add(coef, factor)
        for term, part in coded(draft.frame, products, True, special.is_special):
            for coef in part.names:
                if not (product := linear.products.get(frozenset(coef.split(":")))):
                    raise term[0].fault(
                        f"{coef} can vary only if it is in the formula's main part too."
                    )
                add(coef, product)
        for [node] in apart:
            if node.calls("mmc"):
                if not known.grouping.is_multiple or len(node.args) != len(picks):
                    raise node.fault("`mmc` takes a column for each of those in `mm`.")
                add(label(node), *(draft.column(f"Z_{group}", x) for x in node.args))
                continue
            count = special.thresholds_for(linear, node)
            inner, has_ones = expand(Arguments(node, "expr!")["expr"])
            ones = [("Intercept", "1")] * has_ones
            for coef, factor in ones + self._columns(linear, group, inner, has_ones):
                places = [column(f"{coef}[{k + 1}]") for k in range(count)]
                cells = f"{places[0]}:{places[-1]}"
                linear.specific += [f"{pick.format(cells)}' * {factor}" for pick in picks]

    def _columns(
        self, linear: Linear, group: str, terms: list[Term], contrasts: bool
    ) -> list[tuple[str, str]]:
        """The name of each coefficient, and the text of what it multiplies."""
        if not (names := design(self.draft.frame, terms, contrasts).names):
            return []
        wish = linear.place.named(f"Z_{group}")
        z = self.draft.rows(wish, lambda rows: design(rows, terms, contrasts).matrix, names)
        return [(coef, f"{z}[n, {k}]") for k, coef in enumerate(names, 1)]

    def declare(self) -> None:
        for each in self.blocks.values():
            _declare(self.draft, each)


def _declare(draft: Draft, known: Block) -> None:
    """Standard normal values, scaled by each stratum's standard deviations and correlations."""
    grouping, effects, count = known.grouping, known.effects, len(known.effects)
    group, given = grouping.name, grouping.given
    remark = f" of {group} ({len(grouping.levels):,} levels)"
    ends = [""]
    if by := given.get("by"):
        ends = [f":{label(by)}{renamed(level)}" for level in draft.frame.factor(by).levels]
    z = draft.standard(f"z_{group}", known.size, count)
    draft.varying.append(z)
    scalings = []
    for end in ends:
        titles = [each.title + end for each in effects]
        sd = draft.name(f"sd_{group}{end}")
        draft.show(sd, GROUPS, [f"sd_{group}__{title}" for title in titles], remark)
        draft.parameter(sd, [each.slot for each in effects])
        if known.correlated and count > 1:
            factor = draft.correlation(f"L_{group}{end}", Address("cor", group=group), count)
            draft.show_pairs(f"cor_{group}", factor, titles, GROUPS, remark)
            scalings.append(f"{{}} * diag_pre_multiply({sd}, {factor})'")
        else:
            scalings.append(f"{{}} .* {sd}'" if by else f"diag_post_multiply({{}}, {sd})")
    if choice(given.get("dist"), ("gaussian", "student"), "a distribution of effects") == "student":
        slot = Slot(Address("df", group=group), "gamma(2, 0.1)", 1)
        draft.show(df := draft.scalar(f"df_{group}", slot), GROUPS, remark=remark)
        precisions = draft.declare(f"precision_{group}", f"vector<lower=0>[{known.size}]")
        draft.add("model", f"{precisions} ~ gamma({df} / 2, {df} / 2);")
        draft.varying.append(precisions)
        z = f"diag_pre_multiply(inv_sqrt({precisions}), {z})"
    if cov := given.get("cov"):
        if by or "dist" in given:
            raise unsupported(cov, "`cov` together with `by` or `dist`")
        type = f"matrix[{known.size}, {known.size}]"
        factor = draft.constant(f"Lcov_{group}", type, _cholesky(draft.frame, cov, grouping.levels))
        z = f"{factor} * {z}" if count > 1 else f"to_matrix({factor} * col({z}, 1))"
    declaration = f"matrix[{known.size}, {count}] {known.name}"
    if by:
        strata = draft.input(f"Jby_{group}", f"array[{known.size}] int", grouping.strata)
        draft.numberings[known.size].others.append(strata)
        cases = [
            f"if ({strata}[j] == {k}) {known.name}[j] = {scaling.format(f'{z}[j]')};"
            for k, scaling in enumerate(scalings, 1)
        ]
        lines = [f"{declaration};", *block(f"for (j in 1:{known.size})", cases)]
    else:
        lines = [f"{declaration} = {scalings[0].format(z)};"]
    draft.blocks["transformed parameters"] += lines
    draft.axis_labels[known.name] = [grouping.levels, [each.title for each in effects]]
    stems = [f"r_{group}__{each.place.named('')}".removesuffix("__") for each in effects]
    cells = [
        f"{stem}[{level},{each.coef}]"
        for level in grouping.levels
        for stem, each in zip(stems, effects, strict=True)
    ]
    draft.show(known.name, "", cells)


def _cholesky(frame: Frame, node: Node, levels: tuple[str, ...]) -> Array:
    try:
        return np.linalg.cholesky(frame.square(node, levels))
    except np.linalg.LinAlgError:
        raise node.fault(f"{node.quoted} must be positive definite.", DataError) from None
