import pytest

from instan.compiler.library import signatures
from instan.compiler.library.types import INT, MATRIX, REAL, ROW_VECTOR, VECTOR, Type


def test_a_bound_letter_is_one_type_throughout():
    parsed = signatures.parse("V[], data real|int -> tuple(V, int[][]) where V = vector|matrix")
    assert [str(signature) for signature in parsed] == [
        f"(array[] {v}, data real | int) -> tuple({v}, array[,] int)" for v in ("vector", "matrix")
    ]


def test_a_misspelt_type_is_refused():
    with pytest.raises(ValueError, match="vectr"):
        signatures.parse("vectr -> real")


def test_every_declared_overload_is_reached_by_its_own_types():
    for name in signatures.names():
        for overload in signatures.overloads(name):
            parameters = overload.signature.parameters
            if all(p.options and p.options[0].base != "T" for p in parameters):
                match = signatures.resolve(name, tuple(p.options[0] for p in parameters))
                assert match.cost == 0, (name, str(overload.signature))


PAIR = Type("tuple", 1, (INT, VECTOR))


@pytest.mark.parametrize(
    "name, given, result",
    [
        ("exp", [INT.array(3)], REAL.array(3)),
        ("exp", [MATRIX.array()], MATRIX.array()),
        ("exp", [PAIR], None),
        ("choose", [INT, INT.array()], INT.array()),
        ("bessel_first_kind", [INT.array(2), MATRIX], MATRIX),
        ("bessel_first_kind", [INT.array(), MATRIX], None),
        ("bessel_first_kind", [VECTOR, VECTOR], None),
        ("fmax", [VECTOR, ROW_VECTOR], None),
        ("append_array", [INT.array(), REAL.array()], REAL.array()),
        ("append_array", [INT.array(), VECTOR.array()], None),
        ("rep_array", [PAIR, INT], PAIR.array()),
        ("normal_rng", [INT, REAL], REAL),
        ("normal_rng", [REAL, ROW_VECTOR], REAL.array()),
        ("poisson_rng", [VECTOR], INT.array()),
        ("multi_normal_rng", [ROW_VECTOR.array(), MATRIX], VECTOR.array()),
        ("normal_lpdf", [MATRIX, REAL, REAL], None),
        ("normal_lpmf", [INT, REAL, REAL], None),
        ("poisson_cdf", [INT.array(), VECTOR], REAL),
        ("poisson_log_glm_lpmf", [INT.array(), MATRIX, REAL, VECTOR], REAL),
    ],
)
def test_results(name, given, result):
    match = signatures.resolve(name, tuple(given))
    assert (match and match.result) == result
