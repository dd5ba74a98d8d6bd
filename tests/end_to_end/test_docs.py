import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"))


PAGES = ["usage", "data", "labels", "saving", "other-tools", "many-fits", "modes", "prediction"]
PAGES += ["regression", "discrete"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_the_examples_run(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})
    assert "r_hat" in capsys.readouterr().out


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+\.(?:md|png))[#)]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_ci_runs_the_readmes_test_command():
    (command,) = [block for block in blocks("README.md", "sh") if "pytest" in block]
    assert command in (ROOT / ".ci/run").read_text()


@pytest.mark.skipif(sys.platform == "win32", reason="the benchmark forks")
def test_the_benchmark_measures_a_folder_of_cases(tmp_path):
    (tmp_path / "tiny").mkdir()
    (tmp_path / "tiny/model.stan").write_text("parameters { real x; } model { x ~ normal(0, 1); }")
    (tmp_path / "tiny/data.json").write_text("{}")
    command = [sys.executable, ROOT / "benchmarks/compare.py", tmp_path, "--engines", "instan"]
    output = subprocess.check_output([*command, "--measures", "gradient", "ess"], text=True)
    assert len(re.findall(r"\| tiny +\| +[\d.,]+", output)) == 2, output
