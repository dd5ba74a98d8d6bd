import sys

import pytest
from support.trees import messages, verify

from instan.compiler.stan import check, limits


def model(body):
    return f"parameters {{ real x; }} model {{ {body} }}"


def test_long_chains_within_the_limit_pass():
    before = sys.getrecursionlimit()
    verify(check(model("target += " + " + ".join(["2 * x"] * (limits.DEPTH - 10)) + ";")))
    verify(check(model(" else ".join(["if (x > 0) target += x;"] * (limits.DEPTH - 10)))))
    verify(check(model("target += " + "exp(" * 90 + "x" + ")" * 90 + ";")))
    assert sys.getrecursionlimit() == before


MANY = 5 * limits.DEPTH
TOO_MUCH = {
    "characters": " " * (limits.CHARACTERS + 1),
    "parentheses": model("target += " + "(" * MANY),
    "braces": model("{" * MANY),
    "loops": model("while (1) " * MANY),
    "signs": model("target += " + "-" * MANY + "x;"),
    "powers": model("target += " + "x ^ " * MANY + "x;"),
    "sum": model("target += " + "x + " * MANY + "x;"),
    "indices": model("x" + "[1]" * MANY + " = 1;"),
    "branches": model("if (x > 0); else " * MANY + ";"),
    "tuples": "data { " + "tuple(" * MANY,
    "errors": model("".join(f"a{k} = 1;" for k in range(MANY))),
    "functions": f"functions {{ {''.join(f'void f{k}() {{ }}' for k in range(MANY))} }}",
}


@pytest.mark.parametrize("what", TOO_MUCH)
def test_more_is_refused(what):
    errors = messages(TOO_MUCH[what])
    assert errors[-1].code == "limit" and len(errors) <= limits.ERRORS + 1


def test_an_array_has_few_dimensions():
    (error,) = messages(f"data {{ array[{', '.join('1' * 40)}] real x; }}")
    assert str(limits.DIMENSIONS) in error.message
