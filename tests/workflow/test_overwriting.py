"""What a fit or a report may take the place of."""

import pytest

import instan
from instan.cli.commands import main

CODE = "data { int N; vector[N] y; } parameters { real m; } model { y ~ normal(m, 1); }"


def test_inputs_and_other_files_are_not_replaced(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    texts = {"m.stan": CODE, "d.csv": "y\n1\n2\n", "notes.md": "Mine."}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    fit = instan.Model("m.stan").sample({"N": 2, "y": [1, 2]}, seed=1)
    fit.save("fit")
    fit.save("fit")
    with pytest.raises(instan.InstanError, match="not a saved fit"):
        fit.save("d.csv")
    for command, words in {
        "sample m.stan --data d.csv --output ./d.csv": "an input too",
        "sample m.stan --data y=d.csv --data N=2 --output d.csv": "an input too",
        "sample m.stan --data d.csv --data N=2 --output notes.md": "not a saved fit",
        "report fit --text notes.md -o notes.md": "an input too",
    }.items():
        assert main(command.split()) == 1
        assert words in capsys.readouterr().err
    assert {name: (tmp_path / name).read_text() for name in texts} == texts
