"""Every function of containers, multivariate density and solver, in value and gradient."""

import itertools
import math
import re

import pytest
from support import constraint_cases, container_cases, multivariate_cases, solver_cases
from support.against_stan import compiled, disagreements

from instan.compiler.library import catalogue
from instan.compiler.stan import check, tree

GROUPS = (
    container_cases.GROUPS
    | multivariate_cases.GROUPS
    | solver_cases.GROUPS
    | constraint_cases.GROUPS
)


@pytest.mark.parametrize("sizes", [(3, 2), (7, 5)], ids=["tiny", "larger"])
@pytest.mark.parametrize("name", GROUPS)
def test_agrees_with_the_oracle(name, sizes):
    assert disagreements(GROUPS[name], *sizes) == []


def _ours(entry):
    """Whether a declaration comes from one of the packages that these tests cover."""
    source = entry.body if hasattr(entry, "body") else entry.methods
    return source.__module__.split(".")[2] in (
        "containers",
        "constraints",
        "multivariate",
        "solvers",
    )


def _callees(group):
    nodes = tree.walk(*check(group.program()).blocks["model"])
    return {node.callee for node in nodes if isinstance(node, tree.Call)}


def test_no_declaration_goes_untested():
    library = catalogue()
    used = set().union(*map(_callees, GROUPS.values()))
    elsewhere = {
        *multivariate_cases.DRAWN,
        *(f"{f[0]}_jacobian" for f in constraint_cases.FUNCTIONS),
    }
    overloads = [*library.functions.values(), *library.derived.values()]
    declared = [*itertools.chain(*overloads), *library.distributions.values()]
    assert [
        e.name for e in declared if _ours(e) and e not in used and e.name not in elsewhere
    ] == []
    drawing = [e for e in library.distributions.values() if _ours(e) and hasattr(e.methods, "rng")]
    assert {f"{e.name}_rng" for e in drawing} <= elsewhere
    types = " ".join(case[0] for case in constraint_cases.TYPES)
    assert [
        name for name in library.constraints if not re.search(name.replace("_", ".*"), types)
    ] == []


@pytest.mark.parametrize("solver", ["ode_rk45", "ode_bdf"])
def test_a_state_at_rest_has_the_right_gradient(solver):
    code = f"""
        functions {{ vector relax(real t, vector y, real goal) {{ return 3 * (goal - y); }} }}
        parameters {{ real goal; }}
        model {{ target += {solver}(relax, [0]', 0, {{0.4, 10}}, goal)[:, 1]; }}
    """
    gradient = compiled(code, {}).log_density_gradient([0.0])[1]
    assert gradient[0] == pytest.approx(2 - math.exp(-1.2), rel=1e-6)
