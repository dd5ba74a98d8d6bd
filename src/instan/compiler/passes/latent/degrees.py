"""Which parameters are latent, and how each value of a density depends on them.

At first every candidate is latent. Where two of them multiply, as a scale does its effects, the
lesser becomes a hyperparameter.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from instan.compiler.ir.expr import FLOAT, Expr, walk
from instan.compiler.ir.statements import (
    Alloc,
    Block,
    Call,
    For,
    If,
    Read,
    Statement,
    Store,
    nested,
)

DATA, HYPER, AFFINE, SQUARE, CURVED = range(5)


class Candidate(NamedTuple):
    """What the data's sizes say of a parameter."""

    rank: int  # of two that multiply, the higher stays latent; below 0, it never is
    is_bounded: bool
    is_many: bool  # whether it has nearly as many cells as there are observations


class Degree(NamedTuple):
    level: int = DATA
    sources: frozenset[Expr] = frozenset()  # the latent parameters that it reads
    anchored: bool = False  # whether data are added to it, as they are to a residual

    def join(self, other: Degree) -> Degree:
        level = max(self.level, other.level)
        return Degree(level, self.sources | other.sources, self.anchored or other.anchored)

    @property
    def bent(self) -> Degree:
        """That of any function of it."""
        return self._replace(level=CURVED if self.level >= AFFINE else self.level)


class Degrees:
    """`parameters` are the buffers that stand for each parameter's coordinates.

    A buffer has one degree, the highest of all that is stored in it. `steered` statements run or
    not as the parameters decide.
    """

    def __init__(self, body: Block, parameters: Mapping[Expr, Candidate]) -> None:
        self.body, self.parameters = body, parameters
        self.latent = {x for x, candidate in parameters.items() if candidate.rank >= 0}
        while True:
            self._settle()
            if not (lesser := self._lesser() or self._never_squared()):
                break
            self.latent -= lesser

    def _settle(self) -> None:
        self.known: dict[Expr, Degree] = {
            x: Degree(AFFINE, frozenset([x])) if x in self.latent else Degree(HYPER)
            for x in self.parameters
        }
        before = None
        while before != self.known:
            before = dict(self.known)
            self._answers: dict[Expr, Degree] = {}
            self.steered: set[Statement] = set()
            self._pass(self.body, Degree())

    def _pass(self, block: Block, control: Degree) -> None:
        for s in block:
            if isinstance(s, Read):
                self._raise(s.result, self._picked(s.buffer, s.index))
            elif isinstance(s, Store):
                value, place = self.of(s.value), self.of(s.index).join(control)
                self._raise(s.buffer, value.join(place).bent if place.level else value)
            elif isinstance(s, Call):
                for written in (*s.changed, *([s.result] if s.result is not None else [])):
                    self._raise(written, self._all(s.args).join(control).bent)
            elif isinstance(s, For | If):
                steering = self._all(tuple(s.operands)).bent
                if steering.level:
                    self.steered.add(s)
                for inner in s.blocks:
                    self._pass(inner, control.join(steering))

    def _raise(self, symbol: Expr, degree: Degree) -> None:
        self.known[symbol] = self.known.get(symbol, Degree()).join(degree)

    def _all(self, values: tuple[Expr, ...]) -> Degree:
        found = Degree()
        for each in values:
            found = found.join(self.of(each))
        return found

    def _picked(self, buffer: Expr, index: Expr) -> Degree:
        cell, place = self.of(buffer), self.of(index)
        return cell.join(place).bent if place.level else cell

    def of(self, e: Expr) -> Degree:
        if not e.args:
            return self.known.get(e, Degree())
        if e not in self._answers:
            self._answers[e] = self._work_out(e)
        return self._answers[e]

    def _work_out(self, e: Expr) -> Degree:
        if e.op == "load":
            return self._picked(*e.args)
        whole = self._all(e.args)
        if whole.level < AFFINE or e.op in ("neg", "offset"):
            return whole
        if e.op in ("add", "sub"):
            has_data = any(x.op != "const" and self.of(x).level == DATA for x in e.args)
            return whole._replace(anchored=whole.anchored or has_data)
        if e.op == "select" and e.type == FLOAT and self.of(e.args[0]).level < AFFINE:
            return whole
        if e.op in ("mul", "div"):
            left, right = (self.of(x).level for x in e.args)
            if right < AFFINE or (left < AFFINE and e.op == "mul"):
                return whole
            if left == right == AFFINE and e.op == "mul":
                return whole._replace(level=SQUARE)
        return whole.bent

    def _products(self) -> Iterator[tuple[Expr, Degree, Degree]]:
        """Each product or quotient that reads a latent parameter, with its two sides."""
        roots = (e for s in nested(self.body) for e in s.operands)
        for e in walk(roots, lambda e: self.of(e).level >= AFFINE):
            if e.op in ("mul", "div") and self.of(e).level >= AFFINE:
                yield e, self.of(e.args[0]), self.of(e.args[1])

    def _lesser(self) -> set[Expr]:
        """Parameters that must be hyperparameters, if the others are to enter in a simple way."""
        found: set[Expr] = set()
        for s in nested(self.body):
            if isinstance(s, Call):  # nothing shows what a routine makes of them
                found |= {
                    x for a in s.args if self.of(a).level == AFFINE for x in self.of(a).sources
                }
        bent = self.bent_values()
        # The innermost first, since the clashes around it may go with it.
        for e, a, b in sorted(self._products(), key=lambda product: product[0].height):
            is_quadratic = self.of(e).level == SQUARE and e not in bent
            is_clash = AFFINE <= min(a.level, b.level) < CURVED and a.sources != b.sources
            if is_clash and not is_quadratic and found.isdisjoint(a.sources | b.sources):
                sides = [x for x in (a.sources - b.sources, b.sources - a.sources) if x]
                shared = a.sources & b.sources
                found |= min([*sides, shared] if len(sides) == 1 else sides, key=self._rank)
        return found

    def _rank(self, sources: frozenset[Expr]) -> int:
        return max(self.parameters[each].rank for each in sources)

    def _never_squared(self) -> set[Expr]:
        """A bounded parameter is latent only if it has a Gaussian term, as a lognormal one has."""
        bent = self.bent_values()
        squares = [e for e, a, b in self._products() if a.level == b.level == AFFINE]
        squared = {x for e in squares if e not in bent for x in self.of(e).sources}
        return {x for x in self.latent - squared if self.parameters[x].is_bounded}

    def is_linear(self, e: Expr) -> bool:
        """Whether it is a sum of multiples of those operands that read a latent parameter."""
        if e.op in ("mul", "div"):
            left, right = (self.of(x).level for x in e.args)
            return right < AFFINE or (left < AFFINE and e.op == "mul")
        if e.op == "select":
            return e.type == FLOAT and self.of(e.args[0]).level < AFFINE
        return e.op in ("add", "sub", "neg") and e.type == FLOAT

    def bent_values(self) -> set[Expr]:
        """The values and buffers above AFFINE that reach the target by some function of them."""
        stores: dict[Expr, list[Expr]] = {}
        waiting: list[tuple[Expr, bool]] = []
        for s in nested(self.body):
            if isinstance(s, Read):
                stores[s.result] = [s.buffer]
            elif isinstance(s, Store):
                stores.setdefault(s.buffer, []).append(s.value)
                waiting.append((s.value, False))
            if isinstance(s, Call) or s in self.steered:
                inside = list(nested([s]))
                waiting += [(x.buffer, True) for x in inside if isinstance(x, Store) and not x.adds]
                waiting += [(x.value, True) for x in inside if isinstance(x, Store)]
                waiting += [
                    (e, True) for x in inside if not isinstance(x, Store) for e in x.operands
                ]
        seen: set[tuple[Expr, bool]] = set()
        while waiting:
            e, is_bent = item = waiting.pop()
            if item in seen or self.of(e).level <= AFFINE:
                continue
            seen.add(item)
            if is_bent:
                waiting += [(value, True) for value in stores.get(e, ())]
            is_plain = self.is_linear(e) or (e.op == "load" and not self.of(e.args[1]).level)
            waiting += [(arg, is_bent or not is_plain) for arg in e.args]
        return {e for e, is_bent in seen if is_bent}

    @property
    def has_fixed_sizes(self) -> bool:
        """Whether no parameter decides how long an array is. One trace serves for all points."""
        sizes = (s.buffer.size for s in nested(self.body) if isinstance(s, Alloc))
        return not any(size is not None and self.of(size).level for size in sizes)

    @property
    def has_funnel(self) -> bool:
        """Whether a hyperparameter scales latent values. A regression's residuals do not count."""
        for _, a, b in self._products():
            scale, value = sorted((a, b), key=lambda side: side.level)
            is_own = not value.anchored or any(self.parameters[x].is_many for x in value.sources)
            if scale.level == HYPER and value.level in (AFFINE, SQUARE) and is_own:
                return True
        return False
