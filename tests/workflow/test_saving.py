import copy
import dataclasses
import errno
import json
import os
import pickle
import signal
import subprocess
import sys
import time
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.line_fit import CODE, DATA

import instan
from instan import DataError, InstanWarning, SamplingError, inference
from instan.files.archive import read_archive
from instan.runs import slices
from instan.runs.storage import checkpoints, saving

posix = pytest.mark.skipif(sys.platform == "win32", reason="uses signals")


def saved(fit, path, change=lambda tree: None):
    """Save a fit, with a change to what the file holds."""
    fit.save(path)
    with open(path, "rb") as file:
        change(tree := read_archive(file))
    saving.save(tree, path)
    return path


@pytest.mark.parametrize(
    "options",
    [
        {"save_warmup": True, "thin": 3, "inits": {"sigma": 1}},
        {"algorithm": "hmc", "chains": np.int64(1)},
        {"metric": np.array([0.1, 0.02, 0.1]), "store": ["t"]},
        {"iter_sampling": 0},
    ],
    ids=str,
)
def test_a_loaded_fit_is_the_same_fit_and_goes_on_alike(model, tmp_path, options):
    fit = model.sample(DATA, **{"seed": 5, "iter_sampling": 100, **options})
    loaded = instan.load(saved(fit, tmp_path / "fit"))
    assert type(loaded) is type(fit) and str(loaded) == str(fit)
    for each in (fit, loaded):
        each.extend(50)
    assert_array_equal(loaded.draws(inc_warmup=True), fit.draws(inc_warmup=True))
    assert_array_equal(loaded["y_rep"], fit["y_rep"])


def test_a_program_without_parameters_and_its_failures(tmp_path):
    code = 'generated quantities { real u = uniform_rng(0, 1); if (u < 0.1) reject("low"); }'
    fit = instan.Model(code=code).sample(seed=1, iter_sampling=50)
    assert fit.failures and str(instan.load(saved(fit, tmp_path / "fit"))) == str(fit)


def test_a_loaded_fit_predicts(model, fit, tmp_path):
    new, path = {"x": [10], "y": [0]}, saved(fit, tmp_path / "fit")
    loaded = instan.load(path)
    predicted = loaded.posterior.model.generate_quantities(new, loaded, seed=1)["y_rep"]
    assert_array_equal(predicted, model.generate_quantities(new, path, seed=1)["y_rep"])
    assert predicted.mean() == pytest.approx((fit["b"] @ [1, 10]).mean(), abs=0.2)


def test_the_file_is_json_and_plain_arrays(fit, tmp_path):
    with np.load(saved(fit, tmp_path / "fit"), allow_pickle=False) as file:
        index = json.loads(file["fit.json"])
        assert_array_equal(file["draws/M"].reshape(-1, 2, 3), fit["M"])
        assert all(file[name].dtype.kind in "if" for name in file if name != "fit.json")
    assert (index["version"], index["model"]["code"]) == (1, CODE)
    assert set(index["settings"]) == {"algorithm", *dataclasses.asdict(fit.settings)}


def test_models_posteriors_and_fits_can_be_copied_and_sent(fit):
    for twin in (pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        assert_array_equal(twin.draws(), fit.draws())
    posterior = pickle.loads(pickle.dumps(fit.posterior))
    assert_array_equal(posterior.sample(seed=1, iter_sampling=200).draws(), fit.draws())


@pytest.mark.parametrize(
    "change",
    [
        lambda tree: tree["sampler"].update(version=-1),
        lambda tree: tree["sampler"].update(state={}),
        lambda tree: tree["sampler"]["state"].update(z=np.zeros((4, 99))),
    ],
)
def test_a_state_that_no_longer_fits_prevents_only_extending(fit, tmp_path, change):
    loaded = instan.load(saved(instan.load(saved(fit, tmp_path / "a", change)), tmp_path / "b"))
    assert str(loaded) == str(fit)
    with pytest.raises(SamplingError, match="cannot be extended"):
        loaded.extend(10)
    assert loaded.posterior.sample(inits=loaded.create_inits(), iter_sampling=10).chains == 4


@pytest.mark.parametrize(
    "code",
    [
        "no longer Stan",
        CODE.replace("(0, 5)", "(0, 1)"),
        CODE.replace("lower=0", "lower=0.01"),
        "#include data.stan",
    ],
)
def test_draws_outlive_a_program_that_no_longer_runs_alike(fit, tmp_path, code, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data.stan").write_text(CODE)  # a saved fit must read no other file
    path = saved(fit, tmp_path / "fit", lambda tree: tree["model"].update(code=code))
    with pytest.warns(InstanWarning, match="can be summarised, but not extended"):
        loaded = instan.load(path)
    assert loaded.summary().equals(fit.summary())


def test_damaged_and_foreign_files_are_refused(fit, tmp_path):
    path = saved(fit, tmp_path / "fit", lambda tree: tree.update(version=3, written_by="9.0"))
    with pytest.raises(DataError, match="Use instan 9.0 or later"):
        instan.load(path)
    content = saved(fit, path).read_bytes()
    place = content.index(fit.values[0, 5, :2].tobytes())
    flipped = content[:place] + bytes([content[place] ^ 1]) + content[place + 1 :]
    for damaged in (content[: len(content) // 2], flipped, b"", pickle.dumps(fit)):
        path.write_bytes(damaged)
        with pytest.raises(DataError, match="saved fit"):
            instan.load(path)
    with zipfile.ZipFile(path, "w") as archive, archive.open("x.npy", "w") as member:
        np.save(member, np.array([{}]), allow_pickle=True)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("fit.json", '{"data": {"$npy": "x.npy"}}')
    with pytest.raises(DataError, match="allow_pickle"):
        instan.load(path)
    with pytest.raises(DataError, match="No such file"):
        instan.load(tmp_path / "absent")


@posix
@pytest.mark.parametrize("kills", [False, True])
def test_a_full_disk_or_a_kill_leaves_the_old_file_whole(fit, tmp_path, kills):
    before = saved(fit, tmp_path / "fit").read_bytes()
    # At the limit on a file's size, a write fails or, by default, the process is killed.
    script = f"""import instan, resource, signal, sys
fit = instan.load(sys.argv[1]).extend(200)
signal.signal(signal.SIGXFSZ, signal.{"SIG_DFL" if kills else "SIG_IGN"})
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
fit.save(sys.argv[1])"""
    ended = subprocess.run([sys.executable, "-c", script, tmp_path / "fit"], capture_output=True)
    assert (tmp_path / "fit").read_bytes() == before
    if kills:
        assert ended.returncode == -signal.SIGXFSZ
    else:
        assert b"InstanError: Cannot write" in ended.stderr and len(os.listdir(tmp_path)) == 1


def test_an_unwritable_output_is_refused_before_the_run(model, tmp_path):
    for output in (tmp_path / "absent" / "fit", tmp_path):
        with pytest.raises(instan.InstanError, match="Cannot write"):
            model.sample(DATA, iter_warmup=10**11, output=output)


def test_a_finished_run_outlives_a_failure_to_write_it(model, fit, tmp_path, monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    for option in ("output", "output_dir"):
        with pytest.raises(instan.InstanError, match="No space left") as caught:
            model.sample(DATA, seed=1, iter_sampling=200, **{option: tmp_path / option})
        assert_array_equal(caught.value.fit.draws(), fit.draws())


@pytest.mark.parametrize("options", [{}, {"thin": 7}, {"algorithm": "metropolis"}], ids=str)
def test_slices_have_no_effect_on_the_draws(model, monkeypatch, options):
    whole = model.sample(DATA, seed=1, iter_sampling=100, **options)
    monkeypatch.setattr(slices, "SECONDS", 1e-9)
    sliced = model.sample(DATA, seed=1, iter_sampling=100, **options)
    assert_array_equal(sliced.draws(), whole.draws())


def test_ctrl_c_keeps_the_draws_made_so_far(model, ctrl_c, monkeypatch):
    posterior, extend = model.bind(DATA), inference.extend

    def second_slice(*arguments):
        monkeypatch.undo()
        ctrl_c.start()
        return extend(*arguments)

    monkeypatch.setattr(inference, "extend", second_slice)
    with pytest.warns(InstanWarning, match="Interrupted"):
        fit = posterior.sample(seed=1, iter_sampling=10**9, thin=10**4, parallel_chains=1)
    assert fit.interrupted and fit.num_draws_sampling > 0
    assert_array_equal(fit.draws()[:1], posterior.sample(seed=1, iter_sampling=1).draws())


@pytest.mark.parametrize("writes", [1, 16])
def test_an_interrupted_run_resumes_to_the_same_draws(model, tmp_path, monkeypatch, writes):
    options, output = {"iter_sampling": 100, "min_ess": 1500}, tmp_path / "fit"
    countdown = iter(range(writes, -1, -1))

    def is_due(self):
        if next(countdown) == 0:
            raise KeyboardInterrupt
        return False

    with monkeypatch.context() as patch, pytest.warns(InstanWarning, match="Interrupted"):
        patch.setattr(slices, "SECONDS", 1e-9)
        patch.setattr(checkpoints.Checkpoint, "is_due", is_due)
        part = model.sample(DATA, output=output, **options)
    assert not output.exists()
    assert_array_equal(instan.load(f"{output}.checkpoint").draws(), part.draws())
    with pytest.raises(SamplingError, match="another run, which differs in its data"):
        model.sample(DATA | {"x": DATA["y"]}, output=output, **options)
    with pytest.warns(InstanWarning, match="Resuming"):
        model.sample(DATA, output=output, **options)
    whole = model.sample(DATA, seed=part.settings.seed, **options)
    assert_array_equal(instan.load(output).draws(), whole.draws())
    assert os.listdir(tmp_path) == ["fit"]


@posix
def test_the_command_resumes_after_a_kill(model, tmp_path):
    (tmp_path / "line.stan").write_text(CODE)
    (tmp_path / "line.json").write_text(json.dumps(DATA))
    start = "from instan.cli import commands as cli; from instan.runs import slices"
    start += "; from instan.runs.storage import checkpoints as c; c.SECONDS = slices.SECONDS = 0.01"
    command = [sys.executable, "-c", f"{start}; cli.main()", "sample", "line.stan"]
    command += [
        "--data",
        "line.json",
        "--seed",
        "3",
        "--iter-sampling",
        "200000",
        "--thin",
        "500",
        "--output",
        "fit",
    ]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        while process.poll() is None and not (tmp_path / "fit.checkpoint").exists():
            time.sleep(0.002)
        process.kill()
    assert b"Resuming" in subprocess.run(command, cwd=tmp_path, capture_output=True).stderr
    whole = model.sample(DATA, seed=3, iter_sampling=200_000, thin=500)
    assert_array_equal(instan.load(tmp_path / "fit").draws(), whole.draws())


def test_tuples_in_the_data_are_saved(tmp_path):
    code = "data { tuple(int, real) t; } parameters { real m; } model { m ~ normal(t.1, t.2); }"
    fit = instan.Model(code=code).sample({"t": (3, 0.5)}, seed=1, iter_sampling=50)
    assert_array_equal(instan.load(saved(fit, tmp_path / "f")).extend(5)["m"], fit.extend(5)["m"])


def test_a_formula_fit_keeps_its_formula_and_its_labels(tmp_path):
    data = {"y": [1, 2, 6, 7.5], "sex": ["m", "m", "f", "f"]}
    fit = instan.ulam("y ~ dnorm(a[sex], 1), a[sex] ~ dnorm(0, 10)", data, seed=1)

    def rewritten(tree):
        tree["model"]["code"] = f"// as an earlier instan wrote it\n{tree['model']['code']}"

    for change in (lambda tree: None, rewritten):
        loaded = instan.load(saved(fit, tmp_path / "fit", change))
        assert str(loaded) == str(fit) and "a[f]" in str(loaded)
        assert_array_equal(*(instan.sim(x, {"sex": ["f"]}, seed=1) for x in (loaded, fit)))
    assert_array_equal(
        loaded.to_arviz()["posterior"]["a"].sel(sex_dim="f").values.ravel(), fit["a[f]"]
    )
    path = saved(fit, tmp_path / "fit", lambda tree: tree["model"]["formula"].update(formula="~"))
    with pytest.warns(InstanWarning, match="Stan program stands in for its formula"):
        assert str(instan.load(path).extend(9)) == str(fit.extend(9))
