import json
import signal
import subprocess
import sys

import pytest
from support.shared import shared

from instan.cli.commands import main

COIN = """data { int n; int k; }
parameters { real<lower=0, upper=1> p; }
model { k ~ binomial(n, p); }
"""


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "coin.stan").write_text(COIN)
    (tmp_path / "coin.json").write_text('{"n": 9, "k": 6}')
    (tmp_path / "half.json").write_text('{"n": 9.5, "k": 6}')
    (tmp_path / "broken.stan").write_text(
        COIN.replace("k; }", "k }").replace("binomial", "binomal")
    )


def mean_of(name, output):
    return float(
        next(line for line in output.splitlines() if line.startswith(f"{name} ")).split()[1]
    )


def test_sample_prints_the_posterior(capsys):
    assert main(["sample", "coin.stan", "--data", "coin.json", "--seed", "1", "--chains", "2"]) == 0
    output = capsys.readouterr().out
    assert output.startswith("2 chains") and mean_of("p", output) == pytest.approx(7 / 11, abs=0.03)


def test_the_demo_gives_the_textbooks_answer(capsys):
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    exact = json.loads(shared("courses", "assignment-exact.json").read_text())
    sigma = exact["hierarchical/half_normal"]["sigma"]["mean"]
    assert mean_of("sigma", output) == pytest.approx(sigma, abs=0.4)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sample absent.stan", "Cannot read absent.stan"),
        ("check absent.stan", "Cannot read absent.stan"),
        ("sample broken.stan", "line 1"),
        ("sample coin.stan --data absent.json", "Cannot read absent.json"),
        ("sample coin.stan --data half.json", "n is 9.5"),
        ("sample coin.stan --data k=0 --data n=.5", "n is 0.5"),
        ("sample coin.stan --data k=0 --data n=9,5", "no value such as n=2.5"),
        ("sample coin.stan --data coin.json --chains 0", "chains"),
    ],
)
def test_errors_are_messages(capsys, command, message):
    assert main(command.split()) == 1
    out, err = capsys.readouterr()
    assert message in err and not out


def test_data_without_their_flag_are_explained(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["sample", "coin.stan", "--data", "n=9", "k=6"])
    assert "a --data of its own" in capsys.readouterr().err


def test_check_lists_every_fault(capsys):
    assert main(["check", "coin.stan"]) == 0
    assert capsys.readouterr().out == "No faults found in coin.stan.\n"
    assert main(["check", "broken.stan", "--format", "json"]) == 1
    errors = [each for each in json.loads(capsys.readouterr().out) if each["severity"] == "error"]
    assert [(each["path"], each["line"]) for each in errors] == [("broken.stan", n) for n in (1, 3)]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize(
    "arguments", ["--iter-warmup 1000000000", "--thin 1000000 --iter-sampling 1000000000"]
)
def test_ctrl_c_gives_one_message_and_the_next_fit_works(arguments):
    command = "sample coin.stan --data coin.json"
    # The first progress report tells the test that chains are running.
    script = f"""if True:
        import signal
        from instan.cli import commands as cli
        from instan.runs import progress

        signal.signal(signal.SIGINT, signal.default_int_handler)
        draw = progress._bars
        progress._bars = lambda chains: print("running", flush=True) or draw(chains)
        progress.PATIENCE = 0
        status = cli.main("{command} --progress {arguments}".split())
        print(status, cli.main("{command} --no-progress".split()))
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        try:
            assert process.stdout.readline() == "running\n"
            process.send_signal(signal.SIGINT)
            out, err = process.communicate(timeout=60)
        finally:
            process.kill()
    assert out.endswith("130 0\n") and err.count("Interrupted.") == 1 and "Traceback" not in err
