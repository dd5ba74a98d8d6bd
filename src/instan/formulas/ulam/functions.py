"""Functions that formulas have and Stan lacks: as other expressions, or as Stan code."""

import functools
import re

from instan.compiler.library import signatures
from instan.formulas.parser import expression, fill
from instan.formulas.tree import Node

_MACROS = {
    "logistic(x)": "inv_logit(x)",
    "plogis(x)": "inv_logit(x)",
    "qlogis(x)": "logit(x)",
    "pnorm(x)": "Phi(x)",
    "qnorm(x)": "inv_Phi(x)",
    "log(x, base)": "log(x) / log(base)",
    "gamma(x)": "tgamma(x)",
    "ceiling(x)": "ceil(x)",
    "min(x, y)": "fmin(x, y)",
    "max(x, y)": "fmax(x, y)",
    "pmin(x, y)": "fmin(x, y)",
    "pmax(x, y)": "fmax(x, y)",
    "median(x)": "quantile(x, 0.5)",
    "var(x)": "variance(x)",
    "standardize(x)": "(x - mean(x)) / sd(x)",
    "length(x)": "num_elements(x)",
    "nrow(x)": "rows(x)",
    "ncol(x)": "cols(x)",
    "cumsum(x)": "cumulative_sum(x)",
    "rep(x, n)": "rep_vector(x, n)",
    "cbind(x, y)": "append_col(x, y)",
    "solve(x)": "inverse(x)",
    "chol(x)": "t(cholesky_decompose(x))",
    "compose_noncentered(s, L, Z)": "t(diag_pre_multiply(s, L) %*% Z)",
    "Chol_to_Corr(L)": "multiply_lower_tri_self_transpose(L)",
}
# The inverse of each link.
LINKS = {"log": "exp", "logit": "inv_logit", "logodds": "inv_logit", "exp": "log"}
LINKS |= {"cloglog": "inv_cloglog", "probit": "Phi"}


def _kernel(name: str, distance: str) -> str:
    return f"""\
matrix {name}(matrix D, real etasq, real rhosq, real delta) {{
  matrix[rows(D), rows(D)] K;
  for (j in 1:rows(D)) {{
    K[j, j] = etasq + delta;
    for (i in 1:(j - 1)) {{
      K[i, j] = etasq * exp(-rhosq * {distance});
      K[j, i] = K[i, j];
    }}
  }}
  return K;
}}"""


def _with_zeros(name: str, family: str, declared: str) -> list[str]:
    """A family with an extra zero, which has probability p."""
    passed = ", ".join(each.split()[1] for each in declared.split(", "))
    type, suffix = ("real", "lpdf") if family == "gamma" else ("int", "lpmf")
    zero = f"log_mix(p, 0, {family}_lpmf(0 | {passed}))" if type == "int" else "log(p)"
    return [
        f"real {name}_{suffix}({type} y, real p, {declared}) {{\n"
        f"  if (y == 0) {{\n    return {zero};\n  }}\n"
        f"  return log1m(p) + {family}_{suffix}(y | {passed});\n}}",
        f"{type} {name}_rng(real p, {declared}) {{\n"
        f"  return bernoulli_rng(p) ? 0 : {family}_rng({passed});\n}}",
    ]


_CODE = [
    _kernel("cov_GPL1", "D[i, j]"),
    _kernel("cov_GPL2", "square(D[i, j])"),
    """\
matrix cov_Pagel(matrix V, real lambda) {
  return add_diag(lambda * V, (1 - lambda) * diagonal(V));
}""",
    """\
vector merge_missing(vector x, vector imputed, array[] int place) {
  vector[rows(x)] merged;
  for (i in 1:rows(x)) {
    merged[i] = place[i] > 0 ? imputed[place[i]] : x[i];
  }
  return merged;
}""",
    *_with_zeros("zero_inflated_poisson", "poisson", "real lambda"),
    *_with_zeros("zero_inflated_binomial", "binomial", "int n, real theta"),
    *_with_zeros("zero_inflated_neg_binomial_2", "neg_binomial_2", "real mu, real phi"),
    *_with_zeros("zero_augmented_gamma", "gamma", "real shape, real rate"),
    """\
real capture_history_lpmf(array[] int y, vector p, vector phi) {
  // Cormack, Jolly and Seber's model, given the first capture. An animal survives from
  // occasion t to the next with probability phi[t], and is caught at t with probability p[t].
  real lp = 0;
  real alive = 0;
  real dead = 0;
  int marked = 0;
  for (t in 1:size(y)) {
    if (marked) {
      dead += alive * (1 - phi[t - 1]);
      alive *= phi[t - 1] * (y[t] ? p[t] : 1 - p[t]);
      lp += y[t] ? log(alive) : 0;
    }
    if (y[t]) {
      marked = 1;
      alive = 1;
      dead = 0;
    }
  }
  return marked ? lp + log(alive + dead) : 0;
}""",
]
DEFINITIONS = {code.split("(")[0].split()[1]: code for code in _CODE}
MACROS = {form.split("(")[0] for form in _MACROS}


def expand_macro(call: Node) -> Node | None:
    if call.value == "softmax" and len(call.args) > 1:
        return call.make("call", "c", *call.args).into("softmax")
    for form, template in _MACROS.items() if call.value in MACROS else ():
        names = [each.value for each in expression(form).args]
        if form.startswith(f"{call.value}(") and len(names) == len(call.args):
            return fill(template, call, dict(zip(names, call.args, strict=True)))
    return None


@functools.cache
def overloads(name: str) -> tuple[signatures.Overload, ...]:
    """The library's overloads of a name, or that of one of the definitions above."""
    if not (code := DEFINITIONS.get(name)):
        return signatures.overloads(name)
    result, _, declared = re.split(r"[ (]", code.split(")")[0], maxsplit=2)
    types = re.sub(r"array\[\] (\w+)", r"\1[]", re.sub(r" \w+(?=,|$)", "", declared))
    return (signatures.Overload(signatures.parse(f"{types} -> {result}")[0], None),)
