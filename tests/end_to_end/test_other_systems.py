"""What Windows and containers do differently."""

import os
import subprocess
import sys

import pytest
from support.line_fit import CODE, DATA

import instan
from instan.results import free_memory, memory

SCRIPT = r"""
import instan
data = {"y": [1.0, 2.0], "town": ["\u0141\u00f3d\u017a", "Oslo"]}
fit = instan.ulam("y ~ dnorm(a[town], 1), a[town] ~ dnorm(0, 1)", data=data, seed=1)
print(fit, instan.precis(data["y"]))
"""


def in_a_code_page(*arguments, **options):
    settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
    return subprocess.run(
        [sys.executable, *arguments], env=settings, capture_output=True, **options
    )


def test_printing_survives_a_code_page_that_lacks_a_letter():
    printed = in_a_code_page("-c", SCRIPT, check=True).stdout.decode("cp1252")
    assert r"a[\u0141ód\u017a]" in printed


def test_the_command_writes_utf8_to_a_file_or_a_pipe(tmp_path):
    (tmp_path / "m.stan").write_text("parameters { real μ; }", "utf-8")
    done = in_a_code_page("-m", "instan", "check", "m.stan", cwd=tmp_path)
    assert "real μ;" in (done.stdout + done.stderr).decode() and b"Traceback" not in done.stderr


def test_an_include_cannot_start_at_a_drive():
    with pytest.raises(instan.ProgramError, match="starts at a drive"):
        instan.Model(code='#include "Z:\\secret.stan"\n')


def test_control_groups_of_both_versions_and_their_parents_limit_the_memory(tmp_path):
    files = {
        "a/b/memory.max": "max",
        "a/b/memory.current": "1",
        "a/memory.max": "900",
        "a/memory.current": "500",
        "a/memory.stat": "anon 300\ninactive_file 150",
        "memory/memory.limit_in_bytes": "700",
        "memory/memory.usage_in_bytes": "100",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    membership = "0::/a/b\n3:cpu:/a\n4:memory:/hidden"
    assert list(free_memory.left_in_groups(membership, tmp_path)) == [550, 600]


def test_warm_up_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 10**9)
    model = instan.Model(code="parameters { vector[1000000] x; } model { x ~ std_normal(); }")
    with pytest.raises(instan.SamplingError, match=r"Warm-up of 1,000,000 parameters.* GB"):
        model.sample(iter_sampling=10)


def test_cmdstanpys_positions_and_first_chain_id():
    fit = instan.Model(code=CODE).sample(DATA, 2, chain_ids=1, iter_sampling=10, seed=1)
    assert fit.draws().shape[:2] == (10, 2)


def test_r_dumps_with_empty_vectors_and_either_suffix(tmp_path):
    (tmp_path / "d.R").write_text("a <- integer()\nb <- double()\nn <- 2l\nm <- 3L\n")
    code = "data { array[0] int a; vector[0] b; int n, m; }"
    data = instan.Model(code=code).bind(tmp_path / "d.R").data
    assert (data["a"].size, data["b"].size, data["n"], data["m"]) == (0, 0, 2, 3)
