"""Code for other processors and systems."""

import ctypes

import numpy as np
import pytest
from support.objects import undefined_in_elf, undefined_in_mach_o

import instan
from instan.compiler.backend import machine
from instan.compiler.backend.machine import Processor, assemble
from instan.compiler.ir.subset import CALLEES
from instan.compiler.library import catalogue
from instan.compiler.program import translate

CODE = """
data { int N; int J; array[N] int g; array[N] int n; vector[N] x; }
parameters { vector[J] u; real<lower=0> s; real b; }
model {
  u ~ normal(0, s);
  n ~ poisson(exp(u[g] + b * x) + floor(x) .* floor(x));
  x ~ student_t(3, sin(u[g]), s);
  target += -sum(cholesky_decompose(add_diag(u * u', 1)));
}
generated quantities { real next = normal_rng(b, s); }
"""
# Windows' stack probe, Apple's way to clear memory, and the linker's own table.
SYSTEM = {"__chkstk", "bzero", "_GLOBAL_OFFSET_TABLE_"}


@pytest.mark.parametrize(
    ("processor", "undefined_in"),
    [
        # On Windows the loader takes ELF too.
        (Processor("x86_64-pc-windows-msvc-elf", "x86-64"), undefined_in_elf),
        (Processor("x86_64-pc-windows-msvc-elf", "haswell"), undefined_in_elf),
        (Processor("arm64-apple-darwin", "apple-m1"), undefined_in_mach_o),
        (Processor("x86_64-apple-darwin", "haswell"), undefined_in_mach_o),
        (Processor("aarch64-unknown-linux-gnu", "neoverse-n1"), undefined_in_elf),
    ],
)
def test_objects_link_only_to_what_every_system_has(processor, undefined_in):
    functions, _ = translate(instan.Model(code=CODE).program.tree, "sampling", {})
    code, imports = assemble(functions, processor=processor)
    undefined = undefined_in(code)
    assert "exp" in undefined
    assert undefined <= SYSTEM | {*imports, *machine.IMPLIED}


def test_the_c_library_has_every_function_that_stands_for_one():
    catalogue()
    names = {callee.c_name for callee in CALLEES.values()} - {None}
    assert {"exp", "pow", "tgamma"} <= names and all(map(machine.c_function, names))
    # Windows' old library gives NaN here, where C99 asks for 1.
    power = ctypes.CFUNCTYPE(*[ctypes.c_double] * 3)(machine.c_function("pow"))
    assert power(1.0, np.nan) == power(-1.0, np.inf) == 1


def test_a_processor_without_vector_extensions_gives_the_same_gradient(monkeypatch):
    rng = np.random.default_rng(0)
    data = {
        "N": 37,
        "J": 6,
        "g": rng.integers(1, 7, 37),
        "n": rng.poisson(2, 37),
        "x": rng.normal(size=37),
    }
    q = rng.normal(size=8)
    lp, gradient = instan.Model(code=CODE).bind(data).log_density_gradient(q)
    generic = Processor(machine.host().triple)
    monkeypatch.setattr(machine, "host", lambda: generic)
    plain = instan.Model(code=CODE + " ").bind(data).log_density_gradient(q)
    assert plain[0] == pytest.approx(lp, rel=1e-13)
    assert plain[1] == pytest.approx(gradient, rel=1e-12)
