"""Code for other processors and systems."""

import struct

import numpy as np
import pytest

import instan
from instan.compiler.backend import machine
from instan.compiler.backend.machine import Processor, assemble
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
C_LIBRARY = {"exp", "log", "log1p", "sin", "cos", "floor", "memset", "memcpy", "bzero"}
# The stack probe, which ntdll has, and the linker's own table.
SYSTEM = {"__chkstk", "_GLOBAL_OFFSET_TABLE_"}


def undefined_in_elf(code):
    (table,), (count,) = struct.unpack_from("<Q", code, 40), struct.unpack_from("<H", code, 60)
    sections = [struct.unpack_from("<IIQQQQII", code, table + 64 * k) for k in range(count)]
    [(start, size, strings)] = [(s[4], s[5], sections[s[6]][4]) for s in sections if s[1] == 2]
    symbols = struct.iter_unpack("<IBBHQQ", code[start : start + size])
    return {
        _text(code, strings + name) for name, _, _, section, *_ in symbols if name and not section
    }


def undefined_in_mach_o(code):
    at = 32
    while struct.unpack_from("<I", code, at)[0] != 2:
        at += struct.unpack_from("<I", code, at + 4)[0]
    start, count, strings = struct.unpack_from("<III", code, at + 8)
    symbols = struct.iter_unpack("<IBBHQ", code[start : start + 16 * count])
    return {_text(code, strings + name)[1:] for name, type, *_ in symbols if type == 1}


def _text(code, start):
    return code[start : code.index(0, start)].decode()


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
    assert undefined <= C_LIBRARY | SYSTEM | set(imports)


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
