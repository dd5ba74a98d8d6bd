from support.trees import verify

from instan.compiler.stan import check, diagnose

MAIN = 'functions {\n#include "parts/my f.stan"\n}\nmodel { target += f(1); }'


def test_includes_are_found_beside_the_file_that_names_them(tmp_path):
    parts = tmp_path / "Övning 7" / "parts"
    parts.mkdir(parents=True)
    (parts / "my f.stan").write_text("#include <g.stan>\nreal f(real x) { return g(x); } // f")
    (parts / "g.stan").write_text("real g(real x) { return x; }")
    program = check(MAIN, parts.parent / "line (v2).stan")
    verify(program)
    assert [f.name for f in check(program.code).functions] == ["g", "f"]
    assert check(MAIN, include_paths=[parts.parent]).code == program.code


def test_a_fault_is_placed_in_its_own_file(tmp_path):
    (tmp_path / "body.stan").write_text("\n\ntarget += nope;")
    (error,) = diagnose("model {\n#include body.stan\n}", tmp_path / "main.stan")
    assert (error.path, error.line) == (str(tmp_path / "body.stan"), 3)


def test_a_path_is_never_absolute(tmp_path):
    (tmp_path / "other.stan").write_text("model { }")
    (error,) = diagnose(f'#include "{tmp_path}/other.stan"', tmp_path / "main.stan")
    assert ("starts at a drive" if tmp_path.drive else "There is no file") in error.message


def test_endless_includes_are_refused(tmp_path):
    (tmp_path / "loop.stan").write_text("#include loop.stan")
    (error,) = diagnose("#include loop.stan", tmp_path / "main.stan")
    assert "includes itself" in error.message
    for k in range(40):
        (tmp_path / f"{k}.stan").write_text(f"#include {k + 1}.stan\n" * 2 * (k < 39))
    (error,) = diagnose("#include 0.stan", tmp_path / "main.stan")
    assert "includes over" in error.message


def test_a_file_of_functions_alone():
    assert len(check("real f(real x) { return x; }", "tools.stanfunctions").functions) == 1
