"""The parts of Stan that instan refuses. The messages and the reference both read this table."""

from typing import NamedTuple

from instan.compiler.stan.diagnostics import Report
from instan.compiler.stan.source import Span
from instan.compiler.stan.syntax.words import COMPLEX_TYPES


class Feature(NamedTuple):
    title: str
    names: tuple[str, ...]
    instead: str


COMPLEX = Feature(
    "complex numbers",
    (
        *sorted(COMPLEX_TYPES),
        *("to_complex", "get_real", "get_imag", "arg", "norm", "conj", "proj", "polar"),
        *("fft", "fft2", "inv_fft", "inv_fft2", "eigenvalues", "eigenvectors", "eigendecompose"),
        *("complex_schur_decompose", "complex_schur_decompose_t", "complex_schur_decompose_u"),
    ),
    "Hold the real and imaginary parts in two reals; for a symmetric matrix use `eigenvalues_sym`.",
)
DAE = Feature(
    "differential-algebraic equations",
    ("dae", "dae_tol"),
    "Solve the algebraic part for its unknowns, and integrate the rest with `ode_bdf`.",
)
LAPLACE = Feature(
    "embedded Laplace approximations",
    ("generate_laplace_options",)
    + tuple(
        f"laplace_{task}{tolerance}{likelihood}{suffix}"
        for task in ("marginal", "latent")
        for tolerance in ("", "_tol")
        for likelihood in ("", "_bernoulli_logit", "_poisson_log", "_neg_binomial_2_log")
        for suffix in ["_rng" if task == "latent" else "_lpmf" if likelihood else ""]
    ),
    "Declare the latent Gaussian variables as parameters, and sample them.",
)
EXTERNAL = Feature(
    "functions defined in external C++", (), "Give each declared function a body in Stan."
)
FEATURES = (COMPLEX, DAE, LAPLACE, EXTERNAL)
BY_NAME = {name: feature for feature in FEATURES for name in feature.names}


def refuse(report: Report, span: Span, feature: Feature, subject: str) -> None:
    """Report the first use of a feature; `subject` is a clause that says what was met."""
    if report.first(feature.title):
        message = f"{subject}, and instan does not support {feature.title}."
        report.error("unsupported", span, message, feature.instead)
