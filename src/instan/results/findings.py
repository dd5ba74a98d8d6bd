"""Each check of a run, with its threshold and its words. Each returns what it found, if any."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from instan.compiler.stan.diagnostics import listed
from instan.files.layout import Layout, columns_of
from instan.results.verdict import Finding
from instan.statistics import causes
from instan.statistics.convergence import (
    ESS_PER_CHAIN,
    FEWEST_DRAWS,
    R_HAT,
    Summary,
    energy_fraction,
)

if TYPE_CHECKING:
    from instan.results.problem import Problem

Array = np.ndarray

ENERGY_FRACTION = 0.3
# Chains that mix badly cover only part of a ridge, which makes it look less narrow.
COLLINEAR, COLLINEAR_IF_FAILED = 0.995, 0.98


def named(layout: Layout, columns: Any) -> str:
    return listed(layout.brief(np.asarray(columns).tolist()) or ["a parameter"])


def mixing(layout: Layout, values: Array, found: Summary, remedy: str) -> list[Finding]:
    """`remedy` says how to get more effective draws; `{}` in it is the number needed."""
    chains, length, _ = values.shape
    if length < FEWEST_DRAWS:
        text = f"Chains of length {length} are too short to check. Raise iter_sampling."
        return [Finding("ess", text, True)] if layout.parameter_width else []
    findings = []
    r_hat = found.unless_constant(found.r_hat)
    apart = np.flatnonzero(r_hat > R_HAT)
    # Among hundreds of sound variables, one in a hundred is a little over by chance.
    if len(apart) > np.count_nonzero(r_hat > 0) // 100 or (r_hat > 2 * R_HAT - 1).any():
        worst = int(np.nanargmax(r_hat))
        size = f"{np.ceil(1000 * r_hat[worst]) / 1000:.3f}" if r_hat[worst] < 100 else "over 100"
        text = (
            f"The chains disagree on {named(layout, apart)}: R-hat is {size} for"
            f" {layout.label(worst)}, and should be at most {R_HAT}."
        )
        findings.append(Finding("r_hat", text, True))
    ess, needed = found.unless_constant(found.ess), ESS_PER_CHAIN * chains
    if (scarce := np.flatnonzero(ess < needed)).size:
        worst = int(np.nanargmin(ess))
        advice = "" if (r_hat > 1.1).any() else f" {remedy.format(needed)}"
        text = (
            f"Too few effective draws of {named(layout, scarce)}: {ess[worst]:.0f} for"
            f" {layout.label(worst)}, where {needed} are needed.{advice}"
        )
        findings.append(Finding("ess", text, True))
    if chains == 1 and layout.parameter_width:
        findings.append(Finding("one chain", "One chain gives no R-hat, so less can be checked."))
    return findings


def short_of(wanted: float, reached: float, draws: int) -> Finding:
    text = (
        f"min_ess={wanted:g} was not reached: the least ESS is {reached:.0f} at the cap of"
        f" {draws:,} draws in a chain. fit.extend(n) draws more."
    )
    return Finding("min_ess", text, True)


def transitions(columns: Mapping[str, Array], max_treedepth: int) -> list[Finding]:
    findings, total = [], columns["divergent__"].size
    if count := np.count_nonzero(columns["divergent__"]):
        text = (
            f"{count:,} of {total:,} transitions diverged, so part of the posterior may be missed."
            " Another parameterisation or tighter priors may help."
        )
        findings.append(Finding("divergences", text, True))
    if count := np.count_nonzero(columns["treedepth__"] >= max_treedepth):
        text = (
            f"{count:,} of {total:,} transitions were cut short at max_treedepth={max_treedepth}."
            " That costs time, but causes no bias."
        )
        findings.append(Finding("depth", text))
    fraction = energy_fraction(columns["energy__"])
    if (slow := np.flatnonzero(fraction < ENERGY_FRACTION)).size:
        text = (
            f"The energy changes too slowly in {_chains(slow)} (E-BFMI {fraction[slow].min():.2f},"
            f" below {ENERGY_FRACTION}), so the tails may be missed."
        )
        findings.append(Finding("energy", text, True))
    return findings


def _chains(chains: Any) -> str:
    return f"chain{'s' * (len(chains) > 1)} {listed(str(chain + 1) for chain in chains)}"


def failed_draws(
    layout: Layout, values: Array, found: Summary, failures: Sequence[Any]
) -> list[Finding]:
    unfit = np.flatnonzero(~np.isfinite(found.mean) & ~found.constant)
    total = values.shape[0] * values.shape[1]
    if failures:
        line, _ = Counter(failure.line for failure in failures).most_common(1)[0]
        example = next(failure for failure in failures if failure.line == line)
        lost = f", which left NaN in {named(layout, unfit)}" if unfit.size else ""
        text = f"A check failed in {len(failures):,} of {total:,} draws{lost}."
        return [Finding("failed draws", f"{text} {example}")]
    if unfit.size and total:
        return [Finding("not finite", f"Some draws of {named(layout, unfit)} are NaN or infinite.")]
    return []


def heavy_tails(layout: Layout, shapes: Mapping[int, float]) -> list[Finding]:
    if not shapes:
        return []
    text = (
        f"The mean of {named(layout, list(shapes))} may not exist: the tails are too heavy (Pareto"
        f" k {max(shapes.values()):.1f}) for any mean or sd of draws to settle. Use the quantiles."
    )
    return [Finding("no mean", text)]


def moved(posterior: Problem, start: Array, direction: Array) -> Array:
    """How each parameter column changes along an unconstrained direction, as seen from `start`."""
    # Far out, a bounded parameter has overflowed and a small step is lost to rounding.
    near = np.clip(start, -1, 1)
    before, after = posterior.parameters_at(np.array([near, near + 0.1 * direction]))
    return np.nan_to_num(after - before)


def frozen(posterior: Problem, q: Array) -> list[Finding]:
    """Unlike a constant cell, an unconstrained coordinate is always free to move."""
    still = (q == q[:, :1]).all(axis=1)
    if not still.any() or q.shape[1] < FEWEST_DRAWS:
        return []
    names = named(posterior.layout, np.flatnonzero(moved(posterior, q[0, 0], still.any(axis=0))))
    chains = _chains(np.flatnonzero(still.any(axis=1)))
    text = f"{names} never moved in {chains}. Leave step_size to warm-up, or try other inits."
    return [Finding("frozen", text, True)]


def improper(posterior: Problem, q: Array) -> list[Finding]:
    layout, findings = posterior.layout, []
    alone: dict[str, list[int]] = {}
    for escape in causes.escapes(q, posterior.log_density_gradient, posterior.parameters_at):
        change = moved(posterior, escape.start, escape.direction)
        columns = np.flatnonzero(change)
        if len(columns) == 1:
            rising = "grows" if change.sum() > 0 else "shrinks"
            alone.setdefault("moves" if escape.both_ways else rising, []).append(int(columns[0]))
        elif len(columns) and escape.both_ways:
            findings.append(Finding("unidentified", _unidentified(layout, columns, change), True))
        elif len(columns):
            text = (
                f"{named(layout, columns)} have no proper posterior: the density never falls as"
                " they move out together, as when a predictor separates the outcomes."
                " Give them proper priors."
            )
            findings.append(Finding("improper", text, True))
    for way, cells in alone.items():
        text = (
            f"There is no proper posterior for {named(layout, cells)}: the density never falls,"
            f" however far {'it' if len(cells) == 1 else 'each'} {way}. Add a proper prior."
        )
        findings.append(Finding("improper", text, True))
    return findings


def _unidentified(layout: Layout, columns: Array, change: Array) -> str:
    if len(columns) == 2:
        first, second = columns
        total = _sum(layout, first, second, -change[first] / change[second])
        fault = f"The data identify only the sum {total}, not its parts"
    else:
        alike = np.sign(change[columns]) == np.sign(change[columns[0]])
        up, down = columns[alike], columns[~alike]
        trade = f" and lowering {named(layout, down)}" if down.size else " together"
        fault = f"The data identify only a sum: raising {named(layout, up)}{trade} changes nothing"
    return f"{fault}, so there is no proper posterior. Drop a term, or add proper priors."


def _sum(layout: Layout, first: int, second: int, weight: float) -> str:
    factor = "" if abs(abs(weight) - 1) < 0.03 else f"{abs(weight):.4g} * "
    return f"{layout.label(first)} {'+' if weight > 0 else '-'} {factor}{layout.label(second)}"


def modes(
    layout: Layout, values: Array, found: Summary, lp: Array, is_mixture: bool
) -> list[Finding]:
    parted = causes.separate_modes(values, found.r_hat[: layout.parameter_width])
    if parted is None:
        return []
    column, groups = parted
    places = [f"{values[g, :, column].mean():.3g} in {_chains(g)}" for g in groups]
    heights = [lp[group].mean() for group in groups]
    advice = "They are equally high."
    if is_mixture:
        advice += " If components can swap labels, declare them ordered."
    if max(heights) - min(heights) > 1:
        best = _chains(groups[np.argmax(heights)])
        advice = f"The log density is highest in {best}, by up to {np.ptp(heights):.3g}."
    text = f"The chains found different modes: {layout.label(column)} is near {'; '.join(places)}."
    return [Finding("modes", f"{text} {advice}", True)]


def funnel_columns(layout: Layout, values: Array) -> tuple[int, list[int]]:
    """A scale, and the columns whose spread narrows with it, if any."""
    variables = [each for each in layout.parameters if each.size]
    small = [each for each in variables if each.size <= 8]
    scales = [column for each in small for column in columns_of(each)][:100]
    scale, members = causes.funnel(values, scales, [columns_of(each) for each in variables])
    return scale, [column for i in members for column in columns_of(variables[i])]


def funnel(layout: Layout, values: Array) -> list[Finding]:
    scale, members = funnel_columns(layout, values)
    if not members:
        return []
    neck, names = layout.label(scale), named(layout, members)
    text = (
        f"{neck} forms a funnel with {names}, whose spread narrows as {neck}"
        f" falls, and no one step size suits both ends. Write {names} in non-centred form, or"
        f" give {neck} a prior that keeps it out of the neck."
    )
    return [Finding("funnel", text)]


def collinear(layout: Layout, values: Array, found: Summary, failed: bool) -> list[Finding]:
    # The search is quadratic, and coefficients are in the short variables.
    variables = sorted(layout.parameters, key=lambda each: each.size)
    # The cells of a simplex trade off by definition.
    sample = causes.spaced(values, 10)
    variables = [each for each in variables if sample[:, columns_of(each)].sum(1).std() > 1e-14]
    cells = [(column, each.offset) for each in variables for column in columns_of(each)[:500]]
    cells = sorted([cell for cell in cells if not found.constant[cell[0]]][:500])
    if len(cells) < 2:
        return []
    columns, owners = np.array(cells).T
    least = COLLINEAR_IF_FAILED if failed else COLLINEAR
    pairs = causes.collinear_pairs(values, columns, owners, least)
    return [
        Finding(
            "collinear",
            f"{layout.label(first)} and {layout.label(second)} are collinear (correlation"
            f" {np.trunc(correlation * 1e4) / 1e4:.4f}): the sum"
            f" {_sum(layout, first, second, weight)} is known far better than its parts.",
        )
        for first, second, correlation, weight in pairs[:3]
    ]
