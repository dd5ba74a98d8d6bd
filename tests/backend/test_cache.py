"""The disk cache never costs more than time."""

import os
import subprocess
import sys

import pytest

import instan
from instan.compiler import program as compiler

CODE = "data { int N; vector[N] y; } parameters { real m; } model { y ~ cauchy(m, 1); }"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("INSTAN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def translations(monkeypatch):
    calls, translate = [], compiler.translate
    monkeypatch.setattr(compiler, "translate", lambda *args: calls.append(1) or translate(*args))
    return calls


def slope(n=9):
    return instan.Model(code=CODE).bind({"N": n, "y": [1.0] * n}).log_density_gradient([0])[1][0]


posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no mode bits")


def test_new_data_compile_nothing(folder, translations):
    assert (slope(9), slope(5000), len(translations)) == (9, 5000, 1)


@posix
def test_entries_are_private(folder):
    slope()
    assert all(path.stat().st_mode & 0o077 == 0 for path in [folder, *folder.iterdir()])


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: path.write_bytes(path.read_bytes()[:-200] + bytes(199) + b"x"),
        lambda path: path.write_bytes(b""),
        pytest.param(lambda path: path.chmod(0o666), marks=posix),
    ],
)
def test_a_damaged_or_foreign_entry_is_rebuilt(folder, translations, spoil):
    slope()
    for path in folder.iterdir():
        spoil(path)
    assert (slope(), slope(), len(translations)) == (9, 9, 2)


def test_an_entry_under_another_name_is_not_used(folder):
    slope(2)
    first = max(folder.iterdir(), key=lambda path: path.stat().st_mtime_ns)
    known = set(folder.iterdir())
    slope(3)
    [second] = set(folder.iterdir()) - known
    second.write_bytes(first.read_bytes())
    assert slope(3) == 3


def test_a_folder_that_cannot_be_written_costs_only_time(folder, translations):
    folder.write_text("a file is in the way")
    assert (slope(), slope(), len(translations)) == (9, 9, 2)


def test_processes_fill_one_cache_at_once(folder):
    script = f"""import instan
posterior = instan.Model(code={CODE!r}).bind({{"N": 9, "y": [1.0] * 9}})
print(posterior.log_density_gradient([0])[1][0])"""
    command = [sys.executable, "-c", script]
    processes = [
        subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ) for _ in range(4)
    ]
    assert [float(process.communicate()[0]) for process in processes] == [9] * 4
    assert all(path.suffix == ".code" for path in folder.iterdir())
