"""The assignment's notebook, and what a notebook shows of plots, errors and verdicts."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pypdf
import pytest
from support import notebook_shell
from support.shared import shared

NOTEBOOK = json.loads((Path(__file__).parents[2] / "examples/assignment.ipynb").read_text("utf-8"))
CODE = [cell for cell in NOTEBOOK["cells"] if cell["cell_type"] == "code"]
FURTHER = {
    "last line": "instan.dens(trend['beta'])",
    "two plots": "instan.dens(trend['beta'])\ninstan.dens(trend['alpha'])",
    "added": "import matplotlib.pyplot as plt\nplt.plot([0, 1])\ninstan.shade([[0], [1]], [0])",
    "again": "band",
    "slip": "y = [1.5]\ninstan.ulam('y ~ dnrom(a, 1), a ~ dnorm(0, 1)', {'y': y})",
    "verdict": "trend.verdict",
    "diagnose": "trend.diagnose()",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, cells = tmp_path_factory.mktemp("notebook"), ["".join(x["source"]) for x in CODE]
    output = subprocess.check_output(
        [sys.executable, notebook_shell.__file__],
        input=json.dumps([*cells, *FURTHER.values()]).encode(),
        cwd=folder,
        env=os.environ | {"INSTAN_DATA": str(shared("data"))},
    )
    shown = json.loads(output.splitlines()[-1])
    own, further = shown[: len(cells)], dict(zip(FURTHER, shown[len(cells) :], strict=True))
    return SimpleNamespace(own=[x for cell in own for x in cell], further=further, folder=folder)


def test_the_notebook_stores_no_output():
    assert not any(cell["outputs"] or cell["execution_count"] for cell in CODE)


def test_the_notebook_runs_to_its_report(run):
    assert not [each for each in run.own if isinstance(each, dict)]
    text = "\n".join(run.own)
    assert run.own.count("figure") == 6 and "Diagnostic(" not in text
    assert text.count("The run passed its convergence checks.") == 2
    assert "its priors need a look" in text and "elpd_diff" in text
    pages = pypdf.PdfReader(run.folder / "assignment.pdf").pages
    assert "Cross-validation" in " ".join(page.extract_text() for page in pages)


def test_each_plot_appears_once(run):
    assert [run.further[name] for name in ("last line", "added", "again")] == [["figure"]] * 3
    assert run.further["two plots"] == ["figure"] * 2


def test_a_slip_shows_the_users_line_and_the_message(run):
    [shown] = run.further["slip"]
    lines = shown["error"].split("\n")
    assert lines[0].startswith("Line 2: instan.ulam(") and len(lines) < 10
    assert "ProgramError: " in shown["error"] and "Did you mean `dnorm`?" in shown["error"]


def test_a_verdict_shows_as_it_prints(run):
    assert run.further["verdict"] == run.further["diagnose"]
    assert run.further["verdict"] == ["The run passed its convergence checks."]
