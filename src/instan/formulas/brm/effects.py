"""What effects ask of a regression: what each column does, and programs that predict parameters."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from instan.formulas.brm.draft import over_rows
from instan.formulas.brm.families import LINKS
from instan.formulas.brm.gathering import roles_in
from instan.formulas.brm.reading import Call, Response
from instan.formulas.brm.responses import Parameters
from instan.formulas.brm.translation import Regression
from instan.formulas.brm.varying import Grouping
from instan.formulas.tree import Node

_FACTORS = ("factor", "as.factor", "ordered", "as.ordered", "as.character", "interaction", "mo")
_SERIES = ("ar", "ma", "arma")
_LIKELIHOOD_ONLY = ("weights", "cens", "mi")  # the additions that no prediction reads


class Uses(NamedTuple):
    """The names in one response's formulas. Those that are no columns are among them."""

    needed: list[str]  # by a prediction
    predictors: list[str]
    factors: set[str]  # which are taken for labels or ranks, though they may be numbers
    past: list[str]  # which a series reads if they are given


def uses_of(response: Response, parameter: str = "") -> Uses:
    """In all the formulas, or in that of one parameter if it has a linear one."""
    own = response.parts.get(parameter.replace("linpred", "mu"))
    if own and not own.nl:
        response = replace(response, parts={parameter: own}, additions={})

    def without_series(node: Node) -> Node | None:
        return node.make("number", "1") if node.calls(*_SERIES) else None

    def calls(*names: str) -> Iterator[Node]:
        return (x for part in response.parts.values() for x in part.right.walk() if x.calls(*names))

    parts = {
        k: x._replace(right=x.right.rewrite(without_series)) for k, x in response.parts.items()
    }
    additions = {k: x for k, x in response.additions.items() if k not in _LIKELIHOOD_ONLY}
    roles = roles_in(Call([replace(response, parts=parts, additions=additions)]))
    errors = {name for node in calls("me") for part in node.args[1:] for name in part.names}
    factors = {x.value for node in calls(*_FACTORS) for x in node.args if x.kind == "name"}
    offsets = Counter(name for node in calls("offset") for name in node.names)
    uses = Counter(name for part in parts.values() for name in part.right.names)
    exposures = {name for name, count in offsets.items() if count == uses[name]}
    predictors = [name for name in roles.predictors if name not in errors | exposures]
    factors |= {*roles.groups} - {*predictors}
    series = [name for node in calls(*_SERIES) for name in (*node.names, *roles.outcomes)]
    needed = dict.fromkeys([*roles.predictors, *roles.groups, *roles.settings])
    return Uses(list(needed), predictors, factors, series)


def groups_of(model: Regression) -> dict[str, Grouping]:
    """For each index that picks varying effects, the grouping that it is made from."""
    return {
        index.name: block.grouping
        for block in model.effects.blocks.values()
        for index, _, extent in model.program.uses.groupings
        if extent.span.text == block.size
    }


def parameters_of(model: Regression) -> dict[str, tuple[Parameters, str, str]]:
    """Each parameter that can be predicted: its response, its name there, and its value's text."""
    found = {}
    for each in model.responses:
        values = each.values | each.nonlinear
        for end, component in zip(each.ends, each.components, strict=True):
            if linear := values.get(f"mu{end}"):
                values[f"linpred{end}"] = linear
                if not each.cuts:  # an ordinal family's link is that of its categories
                    values[f"mu{end}"] = LINKS[component.links["mu"]].inverse.format(linear)
        for name, value in values.items():
            found[f"{name}_{each.outcome.resp}".rstrip("_")] = each, name, value
    return found


def predicting(model: Regression, response: Parameters, value: str) -> Regression:
    """The model with the same parameters whose only outcome has a `value` for its mean."""
    twin, draft = copy.copy(model), copy.copy(model.draft)
    twin.draft, twin.outcome = draft, "predicted_parameter_"
    twin.data = model.data | {twin.outcome: np.zeros(model.frame.length)}
    draft.blocks = draft.blocks | {"data": [*draft.blocks["data"], f"vector[N] {twin.outcome};"]}
    lines = [*response.lines, f"{twin.outcome}[n] ~ normal({value}, 1);"]
    draft.drawing = draft.likelihood = [*response.before, *over_rows(lines)]
    twin.adopt(draft.likelihood)
    return twin
