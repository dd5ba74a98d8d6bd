"""A Stan program as it is being written: its names, its inputs, its parameters and their priors."""

from __future__ import annotations

import itertools
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Any, NamedTuple

import numpy as np

from instan.compiler.library import catalogue
from instan.compiler.stan.syntax import words
from instan.files.labels import abridged
from instan.formulas.brm.expressions import number, stan, vector
from instan.formulas.brm.frames import Frame
from instan.formulas.brm.priors import Address, Choice, Priors, Slot
from instan.formulas.brm.syntax import unsupported
from instan.formulas.naming import fresh, stan_names
from instan.formulas.tree import Node, suggestion

Array = np.ndarray
Maker = Callable[[Frame], Any]

SMOOTHS, PROCESSES = "Smooth terms", "Gaussian processes"
STRUCTURES, GROUPS = "Correlation structures", "Varying effects"
COEFFICIENTS, SIMPLEXES = "Regression coefficients", "Monotonic simplexes"
LATENTS, OTHERS = "Measured with error", "Further distributional parameters"
RESIDUALS = "Residual correlations"
_SECTIONS = [SMOOTHS, PROCESSES, STRUCTURES, GROUPS, COEFFICIENTS, SIMPLEXES, LATENTS, OTHERS]
_SECTIONS.append(RESIDUALS)

_BLOCKS = ["functions", "data", "parameters", "transformed parameters", "model"]
_BLOCKS.append("generated quantities")
_RESERVED = {*words.RESERVED, *words.RECENT, "n", "j", "k", "log_lik"}
_WIDTH = 84
_R_NAMES = {"dnorm": "normal", "dexp": "exponential", "dunif": "uniform", "student": "student_t"}
_CORRELATIONS = """
// The correlation of each pair, given their Cholesky factor.
vector correlations(matrix L) {
  vector[choose(rows(L), 2)] pairs;
  for (j in 2:rows(L)) {
    for (k in 1:(j - 1)) {
      pairs[choose(j - 1, 2) + k] = dot_product(L[j], L[k]);
    }
  }
  return pairs;
}"""


def indented(lines: Iterable[str]) -> list[str]:
    return [textwrap.indent(line, "  ") for line in lines]


def block(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{", *indented(lines), "}"]


def over_rows(lines: Iterable[str]) -> list[str]:
    return block("for (n in 1:N)", lines)


def total(terms: Sequence[str]) -> str:
    """A sum, with a line for each term if it is long."""
    return (" + " if len(" + ".join(terms)) < _WIDTH else "\n    + ").join(terms) or "0"


def bounds(lower: Sequence[float], upper: Sequence[float]) -> str:
    sides = [
        f"{side}={number(ends[0]) if len(set(ends)) == 1 else vector(list(map(number, ends)))}"
        for side, ends in (("lower", lower), ("upper", upper))
        if np.isfinite(ends).any()
    ]
    return f"<{', '.join(sides)}>" if sides else ""


def _comment(note: str | Sequence[str]) -> str:
    """Users' text is only ever written here, and none of it can end the line."""
    text = note if isinstance(note, str) else abridged(note, 6)
    return f"  // {re.sub(r'[^ -~]', '?', text)[:70]}" if text else ""


class Numbering(NamedTuple):
    """The inputs that number the groups or points which some `columns` make, new ones last."""

    columns: tuple[str, ...]
    indices: tuple[str, ...]  # with each row's number
    others: list[str]  # their count, and what goes by number
    is_process: bool = False


class Draft:
    """`makers` work out inputs for any rows, and the other `data` stay as they were fitted.

    The model block has the `preparations`, the priors, and then either the `likelihood` or the
    plainer `drawing`, from which outcomes are predicted.
    """

    def __init__(self, frame: Frame, priors: Priors) -> None:
        self.frame, self.priors = frame, priors
        self.blocks: dict[str, list[str]] = {name: [] for name in _BLOCKS}
        self.preparations: list[str] = []
        self.likelihood: list[str] = []
        self.drawing: list[str] = []
        self.data: dict[str, Array] = {}
        self.makers: dict[str, Maker] = {}
        self.cell_names: dict[str, list[str]] = {}
        self.axis_labels: dict[str, list[Sequence[str] | None]] = {}
        self.blame: dict[str, Node] = {}  # for the lines that hold the user's own expressions
        self.known: dict[str, str] = {}  # the names that a prior may use
        self.varying: list[str] = []
        self.processes: list[str] = []
        self.unsorted: list[str] = []  # the times of series whose rows come in another order
        self.numberings: dict[str, Numbering] = {}  # by the input with their count
        self._sections: dict[tuple[str, str], dict[str, bool]] = {}
        self._functions: dict[tuple[str, str], str] = {}
        self._taken = set(_RESERVED)
        self.input("N", "int<lower=1>", lambda rows: rows.length, "rows")

    def name(self, wish: str) -> str:
        """An identifier that nothing else has, as near to the wish as Stan allows."""
        [spelt] = stan_names([wish], _RESERVED).values()
        spelt = re.sub(r"_(l[up]+[dm]f|l?c?cdf|rng|lp|log|jacobian)$", r"_\1_", spelt[:60])
        self._taken.add(found := fresh(re.sub("__+$", "_", spelt), self._taken))
        return found

    def function(self, name: str, definition: str) -> str:
        """Define it once. Returns its name, without the ending of a density's."""
        if (name, definition) not in self._functions:
            spelt = self._functions[name, definition] = self.name(name)
            self.blocks["functions"].append(definition.strip().replace(f" {name}", f" {spelt}"))
        return self._functions[name, definition]

    def add(self, where: str, line: str, note: str | Sequence[str] = "") -> None:
        self.blocks[where].append(line + _comment(note))

    def show(
        self,
        name: str,
        section: str,
        cells: Sequence[str] = (),
        remark: str = "",
        first: bool = False,
    ) -> None:
        """Print a variable under a title, with brms's names for its cells."""
        if section:
            self._sections.setdefault((section, remark), {})[name] = first
        if cells and list(cells) != [name]:
            self.cell_names[name] = list(cells)

    @property
    def sections(self) -> dict[str, list[str]]:
        order = sorted(self._sections.items(), key=lambda each: _SECTIONS.index(each[0][0]))
        return {"".join(title): sorted(x, key=x.__getitem__, reverse=True) for title, x in order}

    # Inputs

    def constant(self, wish: str, type: str, value: Any, note: str | Sequence[str] = "") -> str:
        self.data[name := self.name(wish)] = np.asarray(value)
        self.add("data", f"{type} {name};", note)
        return name

    def input(self, wish: str, type: str, make: Maker, note: str | Sequence[str] = "") -> str:
        self.makers[name := self.constant(wish, type, make(self.frame), note)] = make
        return name

    def rows(self, wish: str, make: Maker, note: str | Sequence[str] = "", limits: str = "") -> str:
        """An input with a whole number, a real or a row of reals for each row."""
        value = make(self.frame)
        type = f"array[N] int{limits}" if value.dtype.kind == "i" else f"vector{limits}[N]"
        type = f"matrix[N, {value.shape[1]}]" if value.ndim == 2 else type
        self.makers[name := self.constant(wish, type, value, note)] = make
        return name

    def column(self, wish: str, node: Node) -> str:
        """The text of an expression's value in the row at hand."""
        return self.rows(wish, lambda rows: rows.numbers(node), node.span.text) + "[n]"

    # Parameters

    def declare(self, wish: str, type: str, note: str | Sequence[str] = "") -> str:
        self.add("parameters", f"{type} {(name := self.name(wish))};", note)
        return name

    def standard(self, wish: str, *sizes: object) -> str:
        """A vector or a matrix of standard normal values."""
        type = f"{'vector' if len(sizes) == 1 else 'matrix'}[{', '.join(map(str, sizes))}]"
        name = self.declare(wish, type)
        self.add("model", f"{name if len(sizes) == 1 else f'to_vector({name})'} ~ std_normal();")
        return name

    def derive(
        self, wish: str, type: str, value: str, where: str = "transformed parameters"
    ) -> str:
        self.add(where, f"{type} {(name := self.name(wish))} = {value};")
        return name

    def scalar(self, wish: str, slot: Slot, section: str = "") -> str:
        self.show(name := self.name(wish), section, [wish])
        self.parameter(name, [slot], "real")
        self.known[wish] = name
        return name

    def vector(self, wish: str, slots: Sequence[Slot], section: str, cells: Sequence[str]) -> str:
        self.show(name := self.name(wish), section, cells)
        self.parameter(name, slots)
        return name

    def parameter(self, name: str, slots: Sequence[Slot], kind: str = "vector") -> None:
        """Declare a real, a vector or an ordered vector, with a prior for each of its cells."""
        choices = [self.choose(slot) for slot in slots]
        coefs = [x.address.coef for x in slots if x.address.coef]
        if kind == "vector" and len(coefs) == len(slots):
            self.axis_labels[name] = [coefs] if len(set(coefs)) == len(coefs) else [None]
        is_fixed = [bool(x.law and x.law.calls("constant")) for x in choices]
        free = [x for x, fixed in zip(choices, is_fixed, strict=True) if not fixed]
        size = "" if kind == "real" else "[{}]"
        own = name if len(free) == len(choices) else self.name(f"free_{name}")
        if free:
            limits = bounds([x.lower for x in free], [x.upper for x in free])
            type = kind + limits * (kind != "ordered") + size.format(len(free))
            self.add("parameters", f"{type} {own};", coefs if kind == "vector" else "")
        laws = [self.law(x.law) if x.law else "" for x in free]
        if len(set(laws)) == 1 and not (kind == "ordered" and limits):
            self.prior(own, free[0])
        else:
            for place, choice in enumerate(free, 1):
                self.prior(f"{own}[{place}]", choice, truncates=kind == "ordered")
        if own != name:
            places = itertools.count(1)
            cells = [
                self._fixed(x.law) if x.law and fixed else f"{own}[{next(places)}]"
                for x, fixed in zip(choices, is_fixed, strict=True)
            ]
            value = cells[0] if kind == "real" else vector(cells)
            self.add("transformed parameters", f"{kind}{size.format(len(cells))} {name} = {value};")

    def choose(self, slot: Slot) -> Choice:
        """With bounds no wider than its prior's support, beyond which a sampler would stumble."""
        law, lower, upper = self.priors.choose(slot, self._value)
        family = law and catalogue().distributions.get(law.value)
        if law and family and not family.support.rank:
            ends = [family.support.lower, family.support.upper]
            if law.calls("uniform") and len(law.args) == 2:
                ends = [
                    self._value(x) if self._is_number(x) else e
                    for x, e in zip(law.args, ends, strict=True)
                ]
            lower, upper = max(lower, ends[0]), min(upper, ends[1])
            if not lower < upper:
                raise law.fault(f"This prior allows no value within the bounds of {slot.address}.")
        return Choice(law, lower, upper)

    def prior(self, target: str, choice: Choice, truncates: bool = False) -> None:
        if not choice.law:
            return
        line = f"{target} ~ {self.law(choice.law)}"
        if truncates and (choice.lower, choice.upper) != (-inf, inf):
            ends = (number(x) if abs(x) < inf else "" for x in choice[1:])
            line += " T[{}, {}]".format(*ends)
        self.add("model", f"{line};")
        self.blame[f"{line};"] = choice.law

    def law(self, node: Node) -> str:
        known = catalogue().distributions
        if node.calls("horseshoe", "R2D2"):
            raise node.fault(f"`{node.value}` is for all of class b, with no coef.")
        if node.calls("lasso"):
            raise unsupported(node, "`lasso`", "Use `horseshoe` or `R2D2`.")
        if node.kind != "call" or node.value not in known:
            meant = _R_NAMES.get(node.value)
            hint = f" Did you mean `{meant}`?" if meant else suggestion(node.value, known)
            raise node.fault(f"{node.quoted} is not one of Stan's distributions.{hint}")
        wanted = list(known[node.value].arguments)[1:]
        if len(node.args) != len(wanted) or any(x.kind == "named" for x in node.args):
            raise node.fault(f"Write `{node.value}({', '.join(wanted)})`, with arguments in order.")
        for name, given in zip(wanted, node.args, strict=True):
            domain = known[node.value].arguments[name]
            if (
                given.constant is not None
                and not domain.rank
                and domain.test
                and not domain.test(given.constant)
            ):
                raise given.fault(f"The {name} of `{node.value}` must be {domain.wording}.")
        return f"{node.value}({', '.join(stan(x, self._meaning) for x in node.args)})"

    def _fixed(self, law: Node) -> str:
        if len(law.args) != 1:
            raise law.fault("`constant` takes one number.")
        return number(self._value(law.args[0]))

    def _is_number(self, node: Node) -> bool:
        return all(x == "min_Y" or x not in self.known for x in node.names)

    def _meaning(self, node: Node) -> str:
        if node.value in self.known:
            return self.known[node.value]
        values = list(map(number, self.frame.constants(node)))
        return f"({values[0]})" if len(values) == 1 else vector(values)

    def _value(self, node: Node) -> float:
        if node.kind == "name" and node.value == "min_Y" and "min_Y" in self.known:
            return float(self.known["min_Y"])
        if (values := self.frame.constants(node)).size != 1:
            raise node.fault(f"One number belongs here, not {node.quoted}.")
        return float(values[0])

    def simplex(self, wish: str, address: Address, size: int) -> str:
        name = self.declare(wish, f"simplex[{size}]")
        if law := self.priors.choose(
            Slot(address, "dirichlet(1)", is_own=bool(address.coef)), self._value
        ).law:
            if not law.calls("dirichlet") or not law.args:
                raise law.fault(f"The prior of a simplex is `dirichlet`, not {law.quoted}.")
            weights = np.concatenate([self.frame.constants(x) for x in law.args])
            if weights.size not in (1, size) or not (weights > 0).all():
                raise law.fault(f"This `dirichlet` takes one positive number, or {size}.")
            cells = vector(list(map(number, np.broadcast_to(weights, size))))
            self.add("model", f"{name} ~ dirichlet({cells});")
        return name

    def correlation(self, wish: str, address: Address, size: int) -> str:
        """The Cholesky factor of a correlation matrix."""
        name = self.declare(wish, f"cholesky_factor_corr[{size}]")
        if law := self.priors.choose(Slot(address, "lkj(1)"), self._value).law:
            if not law.calls("lkj", "lkj_corr", "lkj_corr_cholesky") or len(law.args) != 1:
                raise law.fault(f"The prior of correlations is `lkj(eta)`, not {law.quoted}.")
            self.prior(name, Choice(law.make("call", "lkj_corr_cholesky", *law.args), -inf, inf))
        return name

    def show_pairs(
        self, stem: str, factor: str, names: Sequence[str], section: str, remark: str = ""
    ) -> None:
        """The correlations that a Cholesky factor stands for."""
        cells = [f"{stem}__{a}__{b}" for k, b in enumerate(names) for a in names[:k]]
        value = f"{self.function('correlations', _CORRELATIONS)}({factor})"
        name = self.derive(stem, f"vector[{len(cells)}]", value, "generated quantities")
        self.show(name, section, cells, remark)

    def code(self, last: list[str]) -> str:
        blocks = self.blocks | {"model": [*self.preparations, *self.blocks["model"], *last]}
        lines = (line for name, body in blocks.items() if body for line in block(name, body))
        return "\n".join(lines) + "\n"
