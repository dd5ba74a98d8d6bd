"""The function reference. `python -m instan.compiler.stan.reference` prints docs/functions.md."""

import inspect
import itertools
import re
from collections.abc import Iterable, Iterator

from instan.compiler.library import catalogue, signatures
from instan.compiler.library.declare import Distribution, Domain
from instan.compiler.stan import deferred

_INTRODUCTION = """\
# Function reference

Every distribution and function that a program may use. They mean what they do in Stan 2.39, and
[the language page](language.md) has the syntax. `python -m instan.compiler.stan.reference`
writes this page from the library's declarations.

In a signature, `real[]` is `array[] real`, `a|b` is either type, `T` is any type, and `data`
marks an argument that may not depend on parameters. An int may stand for a real. `...` is any
further arguments, which are handed on to the user's function.
"""
_DISTRIBUTIONS = """\
## Distributions

Each can follow `~`. The first argument is the variate. An argument marked * may also be an array
of such values, or a vector in place of reals; that gives one term, or one draw, for each.
"""
_FUNCTIONS = """\
## Functions

A signature marked * also applies to each element of vectors, matrices and arrays. Operators are
listed under Stan's names for them, such as `add`, `elt_multiply` and `logical_lt`.
"""


def reference() -> str:
    return "\n".join(itertools.chain([_INTRODUCTION], _distributions(), _functions(), _deferred()))


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> Iterator[str]:
    titles = list(header)
    for row in (titles, ["---"] * len(titles), *rows):
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |"
    yield ""


def _summary(documented: object) -> str:
    return " ".join((inspect.getdoc(documented) or "").split("\n\n")[0].split())


def _argument(name: str, domain: Domain) -> str:
    star = "*" if domain.many else ""
    return f"`{domain.type} {name.rstrip('_')}`{star} {domain.wording}".strip()


def _distribution(family: Distribution) -> list[str]:
    suffixes = [s for s in signatures.METHODS if signatures.overloads(f"{family.name}_{s}")]
    arguments = itertools.starmap(_argument, family.arguments.items())
    return [
        f"`{family.name}`",
        "<br>".join(arguments),
        ", ".join(suffixes),
        _summary(family.methods),
    ]


def _distributions() -> Iterator[str]:
    library = catalogue()
    yield _DISTRIBUTIONS
    rows = (_distribution(family) for _, family in sorted(library.distributions.items()))
    yield from _table(("Family", "Arguments", "Suffixes", "Notes"), rows)
    yield "These have a log density, which is another family's on computed arguments.\n"
    rows = (
        [
            f"`{name}`",
            _signatures((text, False) for form in forms for text in form.signatures),
            f"`{forms[0].base}`",
        ]
        for name, forms in sorted(library.derived.items())
    )
    yield from _table(("Family", "Signatures", "Built on"), rows)


def _signatures(marked: Iterable[tuple[str, bool]]) -> str:
    """Where arrays of every depth are spelt out, only the shallow ones are shown."""
    shown = sorted({f"`{text}`*" if vectorised else f"`{text}`" for text, vectorised in marked})
    if any("[]" * 5 in text for text in shown):
        shown = [re.sub(r"\|\w+(\[\]){2,}", "", text) for text in shown]
        shown = [*(text for text in shown if "[][]" not in text), "and deeper arrays"]
    return "<br>".join(shown)


def _functions() -> Iterator[str]:
    yield _FUNCTIONS
    rows = (
        [f"`{name}`", _signatures((text, f.vectorised) for f in forms for text in f.signatures)]
        for name, forms in sorted(catalogue().functions.items(), key=lambda item: item[0].lower())
    )
    yield from _table(("Function", "Signatures"), rows)


def _deferred() -> Iterator[str]:
    yield "## Not supported\n\nA program that uses one of these is refused by name.\n"
    yield from _table(
        ("Feature", "Names", "Instead"),
        (
            [feature.title, ", ".join(f"`{name}`" for name in feature.names), feature.instead]
            for feature in deferred.FEATURES
        ),
    )


if __name__ == "__main__":
    print(reference(), end="")
