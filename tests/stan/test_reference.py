import re
from pathlib import Path

from instan.compiler.library import catalogue, signatures
from instan.compiler.stan import deferred, diagnose, limits, render
from instan.compiler.stan.reference import reference

ROOT = Path(__file__).parents[2]
LANGUAGE = (ROOT / "docs/language.md").read_text("utf-8")


def test_the_function_reference_is_current():
    written = (ROOT / "docs/functions.md").read_text("utf-8")
    assert written == reference(), (
        "run: python -m instan.compiler.stan.reference > docs/functions.md"
    )


def test_nothing_deferred_is_in_the_library():
    assert not set(deferred.BY_NAME) & set(signatures.names())


def test_the_language_page_states_the_limits():
    for name, limit in vars(limits).items():
        if name.isupper() and not name.startswith("_"):
            assert f"| {limit:,} |" in LANGUAGE, name


def test_the_language_page_shows_a_real_report():
    code, report = re.search(r"(?s)```stan\n(.*?)```.*?```text\n(.*?)\n```", LANGUAGE).groups()
    assert render(diagnose(code, "line.stan")) == report


def test_every_constrained_type_has_a_transform():
    from instan.compiler.stan.syntax.words import TYPES

    constrained = {name for name, (base, _) in TYPES.items() if name != base}
    assert constrained <= set(catalogue().constraints)
