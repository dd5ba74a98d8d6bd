"""The coefficients of class b in one formula, and the priors that shrink them all together."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf

from instan.formulas.brm.draft import COEFFICIENTS, Draft
from instan.formulas.brm.expressions import number, vector
from instan.formulas.brm.priors import Address, Place, Slot
from instan.formulas.brm.syntax import Arguments, unsupported
from instan.formulas.tree import Node


class Coefficients:
    """`sigma` is the residual scale, if the response has one that is a single parameter."""

    def __init__(self, draft: Draft, place: Place, sigma: str) -> None:
        self.draft, self.place, self.sigma = draft, place, sigma
        self._vectors: dict[str, list[Slot]] = {}

    def add(self, stem: str, coefs: Sequence[str], repeats: int = 0) -> str:
        """The name of a new vector. With `repeats`, each coefficient has so many cells."""
        name = self.draft.name(self.place.named(stem))
        ends = [f"[{k + 1}]" for k in range(repeats)] or [""]
        self._vectors[name] = [Slot(Address("b", self.place, x)) for x in coefs for _ in ends]
        cells = [self.place.named(stem, coef) + end for coef in coefs for end in ends]
        self.draft.show(name, COEFFICIENTS, cells)
        return name

    def declare(self) -> None:
        draft = self.draft
        prior = draft.priors.at(Address("b", self.place))
        if not (prior and prior.law and prior.law.calls(*_SHRINKING) and self._vectors):
            for name, slots in self._vectors.items():
                draft.parameter(name, slots)
            return
        slots = [slot for each in self._vectors.values() for slot in each]
        for slot in slots:
            if draft.choose(slot) != (prior.law, -inf, inf):
                raise prior.node.fault(
                    f"`{prior.law.value}` allows no bounds, and no other prior of class b."
                )
        scales = _SHRINKING[prior.law.value](self, prior.law, len(slots))
        scales, first = draft.derive(self.place.named("sdb"), f"vector[{len(slots)}]", scales), 1
        for name, own in self._vectors.items():
            z, last = draft.standard(f"z{name}", len(own)), first + len(own) - 1
            part = scales if len(own) == len(slots) else f"{scales}[{first}:{last}]"
            draft.add("transformed parameters", f"vector[{len(own)}] {name} = {part} .* {z};")
            first = last + 1

    def _settings(self, law: Node, **defaults: float) -> tuple[Arguments, dict[str, float]]:
        given = Arguments(law, f"{' '.join(defaults)} autoscale main")
        if given.flag("main", False):
            raise unsupported(given["main"], f"`{law.value}` over several classes")
        found = {}
        for name, default in defaults.items():
            if name != "cons_D2":
                found[name] = self.draft.frame.number(given, name, default)
                if name in given and not 0 < found[name] < (1 if name == "mean_R2" else inf):
                    below = " and below 1" * (name == "mean_R2")
                    raise given[name].fault(f"`{name}` must be above 0{below}.")
        return given, found

    def _unit(self, given: Arguments) -> str:
        return f" * {self.sigma}" if self.sigma and given.flag("autoscale", True) else ""

    def _hyperparameter(self, stem: str, type: str, law: str) -> str:
        name = self.draft.declare(self.place.named(stem), type)
        self.draft.add("model", f"{name} ~ {law};")
        return name

    def _horseshoe(self, law: Node, count: int) -> str:
        """The regularised horseshoe of Piironen and Vehtari (2017)."""
        given, x = self._settings(
            law, df=1, scale_global=1, df_global=1, scale_slab=2, df_slab=4, par_ratio=0
        )
        scale = x["par_ratio"] / self.draft.frame.length**0.5 or x["scale_global"]
        half = number(x["df_slab"] / 2)
        overall = f"student_t({number(x['df_global'])}, 0, {number(scale)}{self._unit(given)})"
        overall = self._hyperparameter("hs_global", "real<lower=0>", overall)
        slab = self._hyperparameter("hs_slab", "real<lower=0>", f"inv_gamma({half}, {half})")
        own = f"student_t({number(x['df'])}, 0, 1)"
        own = self._hyperparameter("hs_local", f"vector<lower=0>[{count}]", own)
        width = f"{number(x['scale_slab'] ** 2)} * {slab}"
        return f"{overall} * {own} ./ sqrt(1 + square({overall} * {own}) / ({width}))"

    def _r2d2(self, law: Node, count: int) -> str:
        """Of Zhang and others (2022): a prior on R², which is shared out among the coefficients."""
        given, x = self._settings(law, mean_R2=0.5, prec_R2=2, cons_D2=0.5)
        weights = (
            list(self.draft.frame.constants(given["cons_D2"])) if "cons_D2" in given else [0.5]
        )
        if len(weights) not in (1, count) or not min(weights) > 0:
            raise given["cons_D2"].fault(f"`cons_D2` takes one positive number, or {count}.")
        shapes = x["mean_R2"] * x["prec_R2"], (1 - x["mean_R2"]) * x["prec_R2"]
        explained = "beta({:.15g}, {:.15g})".format(*shapes)
        explained = self._hyperparameter("R2D2_R2", "real<lower=0, upper=1>", explained)
        cells = list(map(number, weights))
        shares = vector(cells) if len(cells) > 1 else f"rep_vector({cells[0]}, {count})"
        shares = self._hyperparameter("R2D2_phi", f"simplex[{count}]", f"dirichlet({shares})")
        return f"sqrt({shares} * {explained} / (1 - {explained})){self._unit(given)}"


_SHRINKING = {"horseshoe": Coefficients._horseshoe, "R2D2": Coefficients._r2d2}
