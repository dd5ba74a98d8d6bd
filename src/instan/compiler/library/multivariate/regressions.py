"""Generalised linear models, each another family on a linear predictor."""

from typing import Any

from instan.compiler.ir.subset import Array, Random, empty, tabulate
from instan.compiler.library.containers import checks
from instan.compiler.library.containers.products import dot_product, multiply
from instan.compiler.library.declare import derived, function
from instan.compiler.library.univariate.trials import BernoulliLogit


def _predictor(x: Array, alpha: Any, beta: Array) -> Any:
    """One row of predictors serves for every observation."""
    if x.ndim == 1:
        common = dot_product(x, beta)
        if isinstance(alpha, float):
            return alpha + common
        return tabulate(len(alpha), lambda n: alpha[n] + common)
    linear = multiply(x, beta)
    if isinstance(alpha, float):
        return tabulate(len(x), lambda n: alpha + linear[n])
    checks.same_size(len(alpha), len(x), "the numbers of intercepts and of rows")
    return tabulate(len(x), lambda n: alpha[n] + linear[n])


def _forms(one: str, many: str, rest: str) -> tuple[str, str]:
    return f"{one}, matrix, {rest} -> real", f"{many}, row_vector|matrix, {rest} -> real"


_LINEAR = "real|vector, vector"


@derived("normal_id_glm", "normal", *_forms("real", "vector", f"{_LINEAR}, real|vector"))
@derived("bernoulli_logit_glm", "bernoulli_logit", *_forms("int", "int[]", _LINEAR))
@derived("poisson_log_glm", "poisson_log", *_forms("int", "int[]", _LINEAR))
@derived(
    "neg_binomial_2_log_glm", "neg_binomial_2_log", *_forms("int", "int[]", f"{_LINEAR}, real")
)
def _on_predictor(y: Any, x: Array, alpha: Any, beta: Array, *rest: Any) -> tuple[Any, ...]:
    return (y, _predictor(x, alpha, beta), *rest)


@derived(
    "binomial_logit_glm", "binomial_logit", *_forms("int|int[], int|int[]", "int[], int[]", _LINEAR)
)
def _binomial(y: Any, trials: Any, x: Array, alpha: Any, beta: Array) -> tuple[Any, ...]:
    return y, trials, _predictor(x, alpha, beta)


@derived(
    "ordered_logistic_glm",
    "ordered_logistic",
    "int|int[], row_vector|matrix, vector, vector -> real",
)
def _ordinal(y: Any, x: Array, beta: Array, c: Array) -> tuple[Any, ...]:
    return y, dot_product(x, beta) if x.ndim == 1 else multiply(x, beta), c


@derived(
    "categorical_logit_glm",
    "categorical_logit",
    "int|int[], row_vector|matrix, vector, matrix -> real",
)
def _categorical(y: Any, x: Array, alpha: Array, beta: Array) -> tuple[Any, ...]:
    checks.same_size(len(alpha), beta.shape[1], "the numbers of intercepts and of categories")
    linear = multiply(x, beta)
    return y, tabulate(linear.shape, lambda *index: alpha[index[-1]] + linear[index]).copy()


@function("row_vector|matrix, vector, vector -> int[]")
def bernoulli_logit_glm_rng(random: Random, x: Array, alpha: Array, beta: Array) -> Array:
    eta = _predictor(x, alpha, beta).copy()
    checks.finite(eta, "the linear predictor ")
    y = empty(len(eta), int)
    for n in range(len(eta)):
        y[n] = BernoulliLogit.rng(random, eta[n])
    return y
