import re
from pathlib import Path


def test_the_examples_run(capsys):
    page = (Path(__file__).parents[2] / "docs/algorithms.md").read_text("utf-8")
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)), {})
    assert "Pareto k is" in capsys.readouterr().out
