"""The examples in the manual's pages on checking and comparing."""

import re
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("comparison", ["dPSIS", "(4000, 40) (100, 40)"]),
        ("marking", ["Give 2 decimals", "2 of 5 are right, and 1 more"]),
        ("diagnostics", ["fights the data", "normal(0, 26.79)", "normal(0, 51.02)"]),
    ],
)
def test_the_examples_run(page, expected, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).parents[2] / "docs" / f"{page}.md").read_text("utf-8")
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", text)), {})
    printed = capsys.readouterr().out
    assert [each for each in expected if each not in printed] == []
