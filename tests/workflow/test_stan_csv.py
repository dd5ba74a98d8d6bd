import cmdstanpy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.line_fit import DATA

import instan
from instan import DataError, InstanWarning
from instan.cli import commands as cli


@pytest.mark.parametrize(
    "options",
    [{}, {"save_warmup": True, "thin": 3}, {"algorithm": "gibbs", "chains": 1}],
    ids=str,
)
def test_cmdstanpy_and_instan_read_what_is_written(model, tmp_path, options):
    fit = model.sample(DATA, seed=1, iter_sampling=100, output_dir=tmp_path, **options)
    theirs, ours = cmdstanpy.from_output_files(tmp_path), instan.load(tmp_path)
    for name in ("b", "sigma", "M", "y_rep"):
        assert_array_equal(theirs.stan_variable(name), fit[name])
        assert_array_equal(theirs.stan_variable(name, True), fit.stan_variable(name, True))
    assert_array_equal(theirs.method_variables()["lp__"][-1], fit.method_variables()["lp__"][-1])
    assert [each[0] for each in theirs.stan_variable("t")] == fit["t"][0].tolist()
    assert_array_equal(theirs.inv_metric, fit.inv_metric)
    assert_array_equal(theirs.step_size, fit.step_size)
    assert ours.summary().equals(fit.summary())
    assert_array_equal(ours.draws(), theirs.draws())


def test_draws_without_a_sampler(model, fit, tmp_path):
    simulation = instan.Model(code="generated quantities { real u = uniform_rng(0, 1); }")
    read_back = instan.load(fit.save_csvfiles(tmp_path / "first"))
    for number, draws in enumerate([simulation.sample(), model.pathfinder(DATA), read_back]):
        draws.save_csvfiles(folder := tmp_path / str(number))
        name = next(iter(draws))
        assert_array_equal(cmdstanpy.from_output_files(folder).stan_variable(name), draws[name])
        assert_array_equal(instan.load(folder)[name], draws[name])


def test_fewer_digits_never_round_an_int(fit, tmp_path):
    loaded = instan.load(fit.save_csvfiles(tmp_path, sig_figs=4))
    assert_array_equal(loaded["t.1"], fit["t.1"])
    assert_allclose(loaded["b"], fit["b"], 5e-4)
    assert (loaded["b"] != fit["b"]).all()


def test_runs_in_one_folder_are_neither_overwritten_nor_mixed(fit, tmp_path):
    first, second = fit.save_csvfiles(tmp_path), fit.save_csvfiles(tmp_path)
    assert len({*first, *second}) == 8
    with pytest.raises(DataError, match="several runs"):
        instan.load(tmp_path)
    assert instan.load(str(second[0]).replace("_1.csv", "_*")).chains == 4


CHAIN = """# model = old_model
# method = sample (Default)
#     num_warmup = 3
#     save_warmup = true
#     thin = 2
#             max_depth = 4
lp__,treedepth__,divergent__,energy__,m.1.1,m.2.1,m.1.2,m.2.2,t.1:1,t.1:2.1,t.2:1,t.2:2.1,z.real
0,0,0,0,0,0,0,0,0,0,0,0,0
0,0,0,0,0,0,0,0,0,0,0,0,0
# Adaptation terminated
-1,4,1,2,11,21,12,22,1,2,3,4,inf
-2,3,0,3,11,21,12,22,1,2,3,4,nan
"""


def test_a_file_from_elsewhere(tmp_path):
    (tmp_path / "a.csv").write_text(CHAIN, newline="\r\n")
    draws = instan.load(tmp_path / "a.csv")
    assert draws["m"].tolist() == [[[11, 12], [21, 22]]] * 2
    assert [part[0].tolist() for part in draws["t"]] == [[1, 3], [[2], [4]]]
    assert_array_equal(draws["z.real"], [np.inf, np.nan])
    assert draws.divergences == [1] and {"divergences", "depth"} <= draws.verdict.kinds


def test_the_files_of_a_killed_run(tmp_path):
    (tmp_path / "a.csv").write_text(CHAIN)
    (tmp_path / "b.csv").write_text(CHAIN[:-8])
    with pytest.warns(InstanWarning) as caught:
        assert instan.load(tmp_path).draws().shape[:2] == (1, 2)
    assert "did not finish" in str(caught[0].message) and "cut to 1" in str(caught[1].message)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (CHAIN.replace("z.real", "w"), "different models"),
        (CHAIN.replace("= sample", "= optimize"), "output of optimize"),
        (CHAIN.replace(",nan", ",what"), "Cannot read .*b.csv as Stan CSV"),
        ("# nothing\n", "no draws"),
        ("x,y\n1,2\n", "b.csv is not a Stan CSV"),
    ],
)
def test_files_that_cannot_be_chains_of_one_run(tmp_path, other, message):
    (tmp_path / "a.csv").write_text(CHAIN)
    (tmp_path / "b.csv").write_text(other)
    with pytest.raises(DataError, match=message):
        instan.load([tmp_path / "a.csv", tmp_path / "b.csv"])


def test_the_commands_from_data_files_to_a_summary(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "line.stan").write_text(model.code())
    (tmp_path / "x.csv").write_text("\n".join(map(str, ["height", *DATA["x"]])))
    data = ["--data", "x=x.csv", "--data", f"y={DATA['y']}", "--data", "N=8"]
    outputs = []
    for command in (
        ["sample", "line.stan", *data, "--seed", "1", "--output", "fit"],
        ["summary", "fit", "--output-dir", "csv"],
        ["summary", "csv"],
    ):
        assert cli.main(command) == 0
        outputs.append(capsys.readouterr().out)
    assert outputs[0] == outputs[1] == f"{model.sample(DATA, seed=1)}\n"
    assert outputs[2].split("\n\n")[1] == outputs[0].split("\n\n")[1]


def test_a_file_of_formulas_is_compared_with_a_run_from_elsewhere(
    fit, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    fit.save_csvfiles("line")
    (tmp_path / "flat.R").write_text("y ~ dnorm(m, 5),\nm ~ dnorm(0, 5)")
    (tmp_path / "y.csv").write_text("\n".join(map(str, ["y", *DATA["y"]])))
    assert cli.main(["check", "flat.R", "--data", "y.csv"]) == 0
    assert cli.main(["sample", "flat.R", "--data", "y.csv", "--output", "flat.instan"]) == 0
    capsys.readouterr()
    assert cli.main(["compare", "flat.instan", "line"]) == 0
    expected = instan.compare({"flat": instan.load("flat.instan"), "line": fit})
    assert list(expected.index) == ["line", "flat"]
    assert capsys.readouterr().out.split("\n")[:3] == str(expected).split("\n")[:3]


def test_a_report_on_a_saved_fit_and_a_run_from_elsewhere(fit, tmp_path, capsys):
    fit.save(tmp_path / "mine.instan")
    fit.save_csvfiles(tmp_path / "theirs")
    (tmp_path / "notes.txt").write_text("A line will do.")
    paths = [str(tmp_path / name) for name in ("mine.instan", "theirs", "notes.txt", "out.md")]
    assert cli.main(["report", *paths[:2], "--text", paths[2], "-o", paths[3]]) == 0
    text = (tmp_path / "out.md").read_text("utf-8")
    assert all(part in text for part in ("mine", "theirs", "A line will do"))
    assert str(tmp_path) not in text and capsys.readouterr().out.strip() == paths[3]
