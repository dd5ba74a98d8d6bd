"""Correlation over time, by `ar`, `ma` and `arma`, and over space, by `car`."""

from __future__ import annotations

from typing import Any

import numpy as np

from instan.errors import DataError
from instan.files.labels import some
from instan.formulas.brm.draft import STRUCTURES, Draft
from instan.formulas.brm.expressions import number
from instan.formulas.brm.frames import Frame
from instan.formulas.brm.linear import Linear
from instan.formulas.brm.priors import Address, Place, Slot
from instan.formulas.brm.syntax import Arguments, choice, unsupported
from instan.formulas.tree import Node

Array = np.ndarray

_ORDERS = {"ar": "p", "ma": "q", "arma": "p q"}
_ARMA = """
// Each row's mean, given the earlier outcomes of its series. `order` lists the rows by series and
// time, and `earlier` counts those before each.
vector arma_means(vector mu, vector y, vector ar, vector ma,
                  array[] int order, array[] int earlier) {
  vector[rows(mu)] residuals;
  vector[rows(mu)] means;
  for (t in 1:rows(mu)) {
    real level = mu[order[t]];
    for (lag in 1:rows(ma)) {
      if (lag <= earlier[t]) level += ma[lag] * residuals[t - lag];
    }
    residuals[t] = y[order[t]] - level;
    for (lag in 1:rows(ar)) {
      if (lag <= earlier[t]) level += ar[lag] * residuals[t - lag];
    }
    means[order[t]] = level;
  }
  return means;
}"""
_PROPER = """
// Each value is drawn towards rho times the mean of its neighbours.
real proper_car_lpdf(vector r, real scale, real rho, array[] int from, array[] int to,
                     vector degrees, vector eigenvalues) {
  real form = dot_product(degrees, square(r)) - 2 * rho * dot_product(r[from], r[to]);
  return 0.5 * sum(log1m(rho * eigenvalues)) - rows(r) * log(scale) - 0.5 * form / square(scale);
}"""
_INTRINSIC = """
// Neighbours differ by a standard normal amount, and the sum has the scale `slack`, if above 0.
real intrinsic_car_lpdf(vector z, array[] int from, array[] int to, real slack) {
  return -0.5 * (dot_self(z[from] - z[to]) + (slack > 0 ? square(sum(z) / slack) : 0));
}"""


def note_series(linear: Linear, node: Node) -> None:
    if linear.series:
        raise node.fault("A formula takes one such term. For both kinds, write `arma`.")
    linear.series = node


def series_means(draft: Draft, place: Place, node: Node, outcome: Node, mu: str) -> str:
    """The text of the vector `mu`, with what each row's predecessors add to it."""
    given = Arguments(node, f"time gr {_ORDERS[node.value]} cov")
    if given.flag("cov", False):
        raise unsupported(given["cov"], "`cov = TRUE`", "Leave it out, to regress on residuals.")
    time, group = given.get("time"), given.get("gr")

    def sorting(rows: Frame) -> tuple[Array, Array]:
        """The rows in order, and how many of its series come before each."""
        places = np.arange(rows.length)
        if rows.is_new and rows.kind == "mean" and not rows.has(outcome):
            return places + 1, places * 0  # with no history, the regression's own mean
        series = rows.labels(group).values if group else places * 0
        times = rows.labels(time).values if time else places
        order = np.lexsort([times, series])
        starts = np.diff(series[order], prepend=-1) != 0
        if time:
            is_first = np.empty(rows.length, bool)
            is_first[order] = starts | (np.diff(times[order], prepend=-1) != 0)
            rows.require(time, is_first, "that time occurs twice. Name the series with `gr =`")
        return order + 1, places - np.maximum.accumulate(places * starts)

    def history(rows: Frame) -> Array:
        if rows.has(outcome):
            return rows.numbers(outcome)
        if rows.kind != "mean":
            raise DataError(
                f"The new data lack {outcome.quoted}: {node.quoted} predicts one step ahead, from"
                ' the values given. Without them, ask for kind="mean".'
            )
        return np.zeros(rows.length)

    rising, before = sorting(draft.frame)
    if time and (np.diff(rising)[before[1:] > 0] < 0).any():
        draft.unsorted.append(time.span.text)
    weights = []
    for kind, letter in (("ar", "p"), ("ma", "q")):
        count = draft.frame.count(given, letter, int(letter in _ORDERS[node.value]), 0)
        slots, title = [Slot(Address(kind, place))] * count, place.named(kind)
        cells = [f"{title}[{k + 1}]" for k in range(count)]
        weights.append(
            draft.vector(title, slots, STRUCTURES, cells) if count else "zeros_vector(0)"
        )
    past = draft.rows(place.named("past"), history, "the outcome, as a predictor")
    order = draft.rows(place.named("order"), lambda rows: sorting(rows)[0])
    earlier = draft.rows(place.named("earlier"), lambda rows: sorting(rows)[1])
    return (
        f"{draft.function('arma_means', _ARMA)}({', '.join([mu, past, *weights, order, earlier])})"
    )


def add_car(linear: Linear, node: Node) -> None:
    draft, place, frame = linear.draft, linear.place, linear.draft.frame
    given = Arguments(node, "M! gr type")
    kind = choice(given.get("type"), ("escar", "esicar", "icar", "bym2"), "a type of `car`")
    group = given.get("gr")
    if group:
        levels = frame.factor(group).levels
    else:
        count = len(frame.whole(given["M"]).values.T)
        levels = frame.whole(given["M"]).headings or tuple(str(k + 1) for k in range(count))
        if count != frame.length:
            message = f"{given['M'].quoted} has {count} rows, and {frame.length} are fitted."
            raise node.fault(f"{message} Name each row's location with `gr =`.", DataError)
    adjacent = (frame.square(given["M"], levels) != 0) & ~np.eye(len(levels), dtype=bool)
    degrees = adjacent.sum(axis=1)
    if not degrees.all():
        alone = some([x for x, degree in zip(levels, degrees, strict=True) if not degree])
        raise given["M"].fault(f"Each location needs a neighbour, and {alone} has none.", DataError)

    def location(rows: Frame) -> Array:
        if group:
            return rows.factor(group).values.astype(int)
        if rows.length != frame.length or not all(
            rows.is_as_fitted(node.make("name", x)) for x in rows.columns
        ):
            raise node.fault("New rows have no location. Fit `car` with `gr =`.", DataError)
        return np.arange(rows.length) + 1

    size = draft.constant(place.named("N_car"), "int<lower=2>", len(levels), "locations")
    index = draft.rows(place.named("J_car"), location, "", f"<lower=1, upper={size}>")
    pairs = np.argwhere(np.triu(adjacent)).T + 1
    count_name = draft.constant(place.named("N_edges"), "int<lower=1>", pairs.shape[1])
    edges = ", ".join(
        draft.constant(place.named(x), f"array[{count_name}] int", ends)
        for x, ends in zip(("edges_from", "edges_to"), pairs, strict=True)
    )
    sd = draft.scalar(place.named("sdcar"), linear.spread("sdcar"), STRUCTURES)
    write = _proper if kind == "escar" else _intrinsic
    values = write(draft, place, kind, adjacent, size, edges, sd)
    draft.axis_labels[values] = [levels]
    linear.terms.append(f"{values}[{index}[n]]")


def _proper(
    draft: Draft, place: Place, kind: str, adjacent: Any, size: str, edges: str, sd: str
) -> str:
    degrees = adjacent.sum(axis=1).astype(float)
    eigenvalues = np.linalg.eigvalsh(adjacent / np.sqrt(np.outer(degrees, degrees)))
    tables = {"degrees": degrees, "eigenvalues": eigenvalues}
    names = [draft.constant(place.named(k), f"vector[{size}]", x) for k, x in tables.items()]
    rho = draft.scalar(place.named("car"), Slot(Address("car", place), "", 0, 1), STRUCTURES)
    values, law = (
        draft.declare(place.named("rcar"), f"vector[{size}]"),
        draft.function("proper_car", _PROPER),
    )
    draft.add("model", f"{values} ~ {law}({', '.join([sd, rho, edges, *names])});")
    return values


def _intrinsic(
    draft: Draft, place: Place, kind: str, adjacent: Any, size: str, edges: str, sd: str
) -> str:
    """The values add up to 0: exactly for esicar, and else nearly."""
    type, slack = (
        ("sum_to_zero_vector", 0) if kind == "esicar" else ("vector", len(adjacent) / 1000)
    )
    z = draft.declare(place.named("zcar"), f"{type}[{size}]")
    law = draft.function("intrinsic_car", _INTRINSIC)
    draft.add("model", f"{z} ~ {law}({edges}, {number(slack)});")
    if kind == "bym2":
        # Riebler and others (2016): the spatial part is scaled to a typical variance of 1.
        variances = np.diag(
            np.linalg.pinv(np.diag(adjacent.sum(axis=1)) - 1.0 * adjacent, hermitian=True)
        )
        typical = draft.constant(
            place.named("car_variance"), "real", np.exp(np.log(variances).mean())
        )
        slot = Slot(Address("rhocar", place), "beta(1, 1)", 0, 1)
        rho = draft.scalar(place.named("rhocar"), slot, STRUCTURES)
        noise = draft.standard(place.named("nszcar"), size)
        z = f"(sqrt({rho} / {typical}) * {z} + sqrt(1 - {rho}) * {noise})"
    return draft.derive(place.named("rcar"), f"vector[{size}]", f"{sd} * {z}")
