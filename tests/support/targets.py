"""Compiling for another processor than the host's, as `pytest --target` asks."""

import functools

from support.objects import undefined_in_mach_o

from instan.compiler.backend import cache, code, machine


def _compile_for(processor):
    machine.host = cache.host = lambda: processor


def avx2():
    """The code of most laptops, which has 4 lanes and no masks. Any x86 since 2013 runs it."""
    _compile_for(machine.Processor(machine.host().triple, "haswell"))


def m1():
    """Apple's Mach-O objects, on arm64 Linux. Their names start with an underscore."""
    _compile_for(machine.Processor("arm64-apple-darwin24.0.0", "apple-m1"))
    link = machine.link

    @functools.cache
    def link_mach_o(content, imports, exports):
        known = dict(imports)
        for name in undefined_in_mach_o(content) - known.keys():
            known[name] = machine.c_function(name)
        prefixed = tuple((f"_{name}", address) for name, address in known.items())
        library = link(content, prefixed, tuple(f"_{name}" for name in exports))
        return {name: library[f"_{name}"] for name in exports} | {None: library}

    machine.link = code.link = link_mach_o
