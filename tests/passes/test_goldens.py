"""The IR that each pass makes of a small program, so that a lost optimisation shows.

After a change that is meant, run pytest with --update-goldens and read the difference.
"""

import re
from pathlib import Path

import pytest

from instan.compiler import stan
from instan.compiler.ir.printer import show
from instan.compiler.program import translate

FOLDER = Path(__file__).parent / "golden"
HEAD = """data { int N, T; vector[N] x; matrix[N, T] X; array[N] int k; }
parameters { real a; vector[T] b; }"""
# For each pass, a model block that it has work to do on.
MODELS = {
    "simplify": "vector[N] mu; for (n in 1:N) mu[n] = a * x[n]; for (n in 1:N) target += mu[n];",
    "prune": "vector[N] unread = exp(a * x); unread[k[1]] = 0; target += -a * a;",
    "aliases": "matrix[T, T] A = inverse(b * b'); matrix[T, T] B = A; target += determinant(B);",
    "totals": "target += sum(square(x - a));",
    "hoist": "target += a * sum(sort_asc(x) .* x);",
    "scopes": """vector[T] parts;
        for (n in 1:N) { for (t in 1:T) parts[t] = b[t] * X[n, t]; target += parts[k[n]]; }""",
    "fuse": """matrix[N, T] p;
        for (n in 1:N) { p[n, 1] = a; for (t in 2:T) p[n, t] = p[n, t - 1] * X[n, t]; }
        for (n in 1:N) target += p[n, T];""",
    "collapse": "k ~ poisson_log(a);",
    "expand": "a ~ normal(b[1], 2);",
    "sums": "for (n in 1:N) target += tanh(X[n] * b);",
    "differentiate": "real h = a; for (n in 1:N) h = h * h + x[n]; target += h;",
    "nests": "for (n in 1:N) target += tanh(X[n] * b);",
    "tables": "for (n in 1:N) target += tanh(a * log(x[n]));",
    "vectorise": "for (n in 1:N) target += tanh(a * x[n]);",
    "carry": """vector[N] h; h[1] = a;
        for (n in 2:N) h[n] = a * h[n - 1] + x[n]; target += h[N];""",
}


def tidy(text):
    """Symbols are numbered from 1 as they appear, and checks keep only their conditions."""
    numbers = {}
    text = re.sub(r"""(?m)^( *\w+) (['"]).*\2( unless |$)""", r"\1\3", text)
    return (
        re.sub(
            r"(?<=[a-zA-Z])_\d+\b", lambda m: f"_{numbers.setdefault(m[0], len(numbers) + 1)}", text
        )
        + "\n"
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_pass_does_its_work(name, request):
    stages = []
    program = stan.check(f"{HEAD} model {{ {MODELS[name]} }}")
    translate(program, "optimising", {}, lambda stage, block: stages.append((stage, show(block))))
    place = [stage for stage, _ in stages].index(name)
    before, after = (tidy(text) for _, text in stages[place - 1 : place + 1])
    assert after != before
    golden = FOLDER / f"{name}.txt"
    if request.config.getoption("--update-goldens"):
        golden.write_text(after, "utf-8")
    assert after == golden.read_text("utf-8")
