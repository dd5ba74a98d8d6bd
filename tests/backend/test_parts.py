"""Long functions, which the back end writes as chains of short ones."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support.random_checks import DATA_FOR, disagreement

import instan
from instan.compiler.backend import emit, parts
from instan.compiler.backend.text import Module
from instan.compiler.program import translate
from instan.compiler.stan.limits import room_to_recurse

pytestmark = pytest.mark.filterwarnings("ignore::instan.InstanWarning")


def many_statements(n):
    terms = "".join(f"a{i} ~ normal({i}, s);\n" for i in range(n))
    names = "".join(f"real a{i}; " for i in range(n))
    return f"parameters {{ {names} real s; }}\nmodel {{\n{terms}}}"


@pytest.mark.parametrize("seed", range(7000, 7006))
@pytest.mark.parametrize("writer", DATA_FOR)
def test_a_cut_after_every_statement_changes_no_result(monkeypatch, writer, seed):
    monkeypatch.setattr(emit, "PART_LINES", 0)
    monkeypatch.setattr(parts, "_BLOCK_LINES", 5)
    assert disagreement(writer, seed) is None


def test_a_long_program_has_no_long_function_or_block():
    tree = instan.Model(code=many_statements(600)).program.tree
    with room_to_recurse():
        text = emit.module_text(Module(4, False), translate(tree, "sampling", {})[0])
    bodies = re.findall(r'(?ms)^define[^\n]*"gradient.*?^}', text)
    assert len(bodies) > 3 and max(body.count("\n") for body in bodies) < 3 * parts.PART_LINES
    assert max(run.count("\n") for body in bodies for run in body.split(":\n")) < 600


def test_a_long_program_has_the_closed_form_gradient():
    n, s = 300, 1.5
    errors = np.random.default_rng(0).normal(size=n)
    posterior = instan.Model(code=many_statements(n)).bind({})
    lp, gradient = posterior.log_density_gradient(np.r_[np.arange(n) + errors, s])
    squares = errors @ errors
    assert lp == pytest.approx(-squares / (2 * s**2) - n * np.log(s))
    assert gradient == pytest.approx(np.r_[-errors / s**2, squares / s**3 - n / s])


def test_a_check_in_a_late_part_names_its_line():
    code = many_statements(300)[:-1] + 'if (a0 > 5) fatal_error("a0 is ", a0);\n}'
    with pytest.raises(instan.InstanError, match="Line 303: a0 is 6"):
        instan.Model(code=code).sample(inits={"a0": 6, "s": 1}, show_progress=False)


def test_the_sampler_runs_when_its_own_routines_are_cut(tmp_path):
    script = """
import instan
from instan.compiler.backend import emit
emit.PART_LINES = 30
fit = instan.Model(code="parameters { real a; } model { a ~ normal(3, 2); }").sample(seed=1)
assert abs(fit["a"].mean() - 3) < 0.3 and abs(fit["a"].std() - 2) < 0.3
"""
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | {"INSTAN_CACHE": str(tmp_path)}, check=True
    )
