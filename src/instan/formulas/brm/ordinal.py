"""The ordinal families: their thresholds, and the probability of a category given those."""

from __future__ import annotations

from math import inf

from instan.formulas.brm.draft import COEFFICIENTS, OTHERS, Draft
from instan.formulas.brm.families import LINKS, WIDE
from instan.formulas.brm.linear import Linear
from instan.formulas.brm.priors import Address, Slot

# The logarithms of a link's cdf and of its complement, where they can keep more digits.
_TAILS = {
    "logit": ("log_inv_logit({0})", "log1m_inv_logit({0})"),
    "probit": ("log(Phi({0}))", "log(Phi(-{0}))"),
    "cloglog": ("log1m_exp(-exp({0}))", "-exp({0})"),
}
_BELOW, _ABOVE = "disc * (cuts[{}] - mu)", "disc * (mu - cuts[{}])"
_SEQUENTIAL = """
  real total = 0;
  for (k in 1:rows(cuts)) {{
    real gap = {gap};
    if (k <= y) total += k < y ? {passes} : {stops};
  }}
  return total;"""
# For each family, what it says and the body of its log probability.
_LAWS = {
    "cumulative": (
        "The outcome is the interval between thresholds in which a noisy mu falls.",
        """
  real upper_gap = {upper};
  real lower_gap = {lower};
  if (y == 1) return {first};
  if (y > rows(cuts)) return {last};
  return {between};""",
    ),
    "sratio": ("The outcome stops at each threshold in turn, or goes on.", _SEQUENTIAL),
    "cratio": ("The outcome goes past each threshold in turn, or stops.", _SEQUENTIAL),
    "acat": (
        "Each threshold gives the odds of a category against the one below it.",
        """
  vector[rows(cuts) + 1] odds;
  odds[1] = 0;
  for (k in 1:rows(cuts)) {{
    real gap = {gap};
    odds[k + 1] = odds[k] + {odds};
  }}
  return odds[y] - log_sum_exp(odds);""",
    ),
}
_BUILT_IN = {"logit": "ordered_logistic", "probit": "ordered_probit"}


def add_thresholds(linear: Linear, family: str, is_equidistant: bool) -> str:
    """The name of their vector, for the centred predictors."""
    draft, place, count = linear.draft, linear.place, linear.thresholds
    is_ordered = family == "cumulative"
    if is_equidistant:
        first = draft.scalar(
            place.named("first_Intercept"), Slot(Address("Intercept", place), WIDE)
        )
        slot = Slot(Address("delta", place), lower=0 if is_ordered else -inf)
        step = draft.scalar(place.named("delta"), slot, OTHERS)
        value = f"{first} + {step} * linspaced_vector({count}, 0, {count - 1})"
        name = draft.derive(place.named("Intercept"), f"vector[{count}]", value)
    else:
        name = draft.name(place.named("Intercept"))
        slots = [Slot(Address("Intercept", place, str(k + 1)), WIDE) for k in range(count)]
        draft.parameter(name, slots, "ordered" if is_ordered else "vector")
    title, value = place.named("b", "Intercept"), f"{name} + {linear.shift}".removesuffix(" + ")
    shown = draft.derive(title, f"vector[{count}]", value, "generated quantities")
    draft.show(shown, COEFFICIENTS, [f"{title}[{k + 1}]" for k in range(count)], first=True)
    return name


def built_in(family: str, link: str) -> str:
    return _BUILT_IN.get(link, "") if family == "cumulative" else ""


def define(draft: Draft, family: str, link: str) -> str:
    """The name of a distribution that takes mu, disc and the thresholds."""
    cdf = LINKS[link].inverse
    below, above = _TAILS.get(link, (f"log({cdf.format('{0}')})", f"log1m({cdf.format('{0}')})"))
    stops, passes = (above, below) if family == "cratio" else (below, above)
    between = f"log({cdf.format('upper_gap')} - {cdf.format('lower_gap')})"
    if link == "cloglog":  # whose cdf rounds to 1 from 3.6 on
        between = f"log_diff_exp({above.format('lower_gap')}, {above.format('upper_gap')})"
    meaning, body = _LAWS[family]
    body = body.format(
        gap=(_BELOW if family == "sratio" else _ABOVE).format("k"),
        stops=stops.format("gap"),
        passes=passes.format("gap"),
        odds="gap" if link == "logit" else f"{below} - {above}".format("gap"),
        upper=_BELOW.format("min(y, rows(cuts))"),
        lower=_BELOW.format("max(y - 1, 1)"),
        first=below.format("upper_gap"),
        last=above.format("lower_gap"),
        between=between,
    )
    name = f"{family}_{link}"
    head = f"real {name}_lpmf(int y, real mu, real disc, vector cuts)"
    return draft.function(name, f"// {meaning}\n{head} {{{body}\n}}")
