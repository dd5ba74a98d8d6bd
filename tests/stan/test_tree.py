import itertools
import random

import pytest
from support.shared import every_case
from support.trees import EVERYTHING, messages, mutate, stanc_accepts, verify

from instan.compiler.library.types import INT, REAL
from instan.compiler.stan import Faults, check, diagnose, tree

VARIABLES = """int i; real x; vector[2] v; row_vector[2] r; matrix[2, 2] m; array[2] int ii;
    array[2] real xs; array[2, 2] matrix[2, 2] ms; tuple(int, vector[2]) t;"""


def value(text):
    (printed,) = check(f"data {{ {VARIABLES} }} model {{ print({text}); }}").blocks["model"]
    return printed.items[0]


def bracketed(node):
    match node:
        case tree.Promote(inner):
            return bracketed(inner)
        case tree.Call(_, [left, right], operator) | tree.Logical(operator, left, right):
            return f"({bracketed(left)} {operator} {bracketed(right)})"
        case tree.Call(name, [operand]):
            return f"{name}({bracketed(operand)})"
        case tree.Conditional(test, then, otherwise):
            return f"({bracketed(test)} ? {bracketed(then)} : {bracketed(otherwise)})"
    return node.span.text


@pytest.mark.parametrize(
    "text, meaning",
    [
        ("-2^2", "minus((2 ^ 2))"),
        ("2^3^-4", "(2 ^ (3 ^ minus(4)))"),
        ("1 - 2 - 3", "((1 - 2) - 3)"),
        ("1 * 2 %/% 3", "(1 * (2 %/% 3))"),
        ("m * v .* v", "((m * v) .* v)"),
        ("2 * m \\ v", "(2 * (m \\ v))"),
        ("-v'", "minus(transpose(v))"),
        ("i<-1", "(i < minus(1))"),
        ("!i == 1 < 2", "(logical_negation(i) == (1 < 2))"),
        ("1 || 2 && 3", "(1 || (2 && 3))"),
        ("1 ? 2 : 3 ? 4 : 5", "(1 ? 2 : (3 ? 4 : 5))"),
        ("1.*v", "(1. * v)"),
        ("t.2.*v", "(t.2 .* v)"),
    ],
)
def test_precedence(text, meaning):
    assert bracketed(value(text)) == meaning


def typed_as_stanc_types_it(text):
    """Whether stanc takes the expression exactly if we do, and as the type that we give it."""
    code = f"data {{ {VARIABLES} }} model {{ print({text}); }}"
    if messages(code):
        return not stanc_accepts(code)
    type = value(text).type
    taker = f"functions {{ void take({type} a) {{ }} }} " + code.replace("print", "take")
    # stanc would promote an int, so a real must also be seen not to pass for one.
    as_int = taker.replace(f"({type} a", f"({INT.array(type.dims)} a")
    return stanc_accepts(taker) and (type.base != "real" or not stanc_accepts(as_int))


def test_indexing_gives_stancs_types():
    lists = [c for n in range(1, 5) for c in itertools.product(["i", "ii", ":i"], repeat=n)]
    texts = [f"{name}[{', '.join(c)}]" for name in ("v", "r", "m", "xs", "ms") for c in lists]
    assert [text for text in texts if not typed_as_stanc_types_it(text)] == []


def test_operators_and_literals_give_stancs_types():
    operands = ["i", "x", "v", "r", "m", "ii", "xs"]
    forms = [
        f"A {operator} B"
        for operator in ["+", "-", "*", "/", "%", ".*", "./", "%/%", "\\", "^", ".^", "<", "=="]
    ]
    forms += ["i ? A : B", "{A, B}", "[A, B]", "fmax(A, B)", "normal_lpdf(A | B, 1)", "-A'"]
    pairs = itertools.product(forms, operands, operands)
    texts = {form.replace("A", a).replace("B", b) for form, a, b in pairs}
    assert sorted(text for text in texts if not typed_as_stanc_types_it(text)) == []


def test_promotions_are_nodes():
    assert [type(a) for a in value("x + i").arguments] == [tree.Variable, tree.Promote]
    assert value("exp(ii)").arguments[0].type == REAL.array()
    assert value("abs(ii)").type == INT.array()
    assert str(value("{t, (x, v)}").items[0].type) == "tuple(real, vector)"


def test_what_varies():
    program = check("""
        data { real d; } transformed data { real e = d; } parameters { real p; }
        model { real local = d; int n = 1; print(d + e, p, local, n, p > 0, exp(d), [d, p]); }
        generated quantities { print(p); }""")
    varies = [item.varies for item in program.blocks["model"][-1].items]
    assert varies == [False, True, True, False, False, False, True]
    assert not program.blocks["generated quantities"][0].items[0].varies


def test_a_program_with_everything():
    program = check(EVERYTHING)
    verify(program)
    assert stanc_accepts(EVERYTHING)
    assert [f.name for f in program.functions if f.recursive] == ["fib"]
    constraints = [v.sized.constraint for v in program.variables("parameters")]
    assert constraints[:3] == ["lower", "offset_multiplier", "upper"]
    changed = [v.name for v in program.variables("transformed data") if v.reassigned]
    assert changed == ["spare", "pick", "n"]
    calls = [
        n for n in tree.walk(*program.blocks["transformed parameters"]) if type(n) is tree.Call
    ]
    assert [str(c.callee.result) for c in calls if c.name == "twice"] == ["real", "vector"]


def test_truncations_hold_their_cdfs():
    own, discrete = (
        s.truncation for s in check(EVERYTHING).blocks["model"] if getattr(s, "truncation", None)
    )
    assert [call.callee.name for call in (own.at_lower, own.at_upper)] == ["fold_lcdf"] * 2
    assert (discrete.at_lower.method, discrete.at_upper) == ("lccdf", None)
    assert discrete.at_lower.arguments[0].name == "subtract"


def test_recursion_through_others_is_marked():
    program = check("""functions {
        int even(int n) { return n ? odd(n - 1) : 1; }
        int odd(int n) { return n ? even(n - 1) : 0; }
        int outside(int n) { return even(n); } }""")
    assert [f.recursive for f in program.functions] == [True, True, False]


def test_the_function_that_needs_fewest_promotions_is_passed():
    program = check("""functions {
        vector f(real t, vector u, real n) { return u; }
        vector f(real t, vector u, int n) { return -u; } }
        model { print(ode_rk45(f, [1]', 0, {1.0}, 3)); }""")
    assert program.blocks["model"][0].items[0].arguments[0].definition is program.functions[1]


def test_a_value_that_reads_its_own_variable_is_assigned_afterwards():
    declaration, assignment = check("model { real x = x + 1; }").blocks["model"]
    assert declaration.value is None and assignment.target.declaration is declaration


def test_a_function_that_returns_only_inside_a_loop_cannot_run_off_its_end():
    (f,) = check("functions { int f(int n) { for (i in 1:n) return i; } }").functions
    assert f.body.statements[-1].kind == "fatal_error"


@every_case()
def test_the_suite_passes_with_nothing_to_show(case):
    program = check(case.code)
    verify(program)
    assert [d for d in program.diagnostics if d.sure] == []


def test_mutants_are_refused_exactly_where_stanc_refuses_them():
    generator, accepted = random.Random(1), 0
    for _ in range(500):
        code = mutate(EVERYTHING, generator)
        try:
            verify(check(code))
            passes = True
        except Faults as faults:
            assert "Error" in str(faults)
            passes = False
        accepted += passes
        # stanc wants both cdfs of a truncated family, even where only one is called.
        lenient = "real fold_lccdf(" not in code
        apart = ("old-syntax", "unsupported", "character")
        if not lenient and not any(d.code in apart for d in diagnose(code)):
            assert passes == stanc_accepts(code), code
    assert accepted > 0
