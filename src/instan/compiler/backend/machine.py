"""LLVM: optimising text into an object file for a processor, and linking one into this process."""

import ctypes
import functools
import itertools
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from instan.compiler.backend.cancelling import waiting_for
from instan.compiler.ir.statements import Function
from instan.compiler.ir.subset import Callee

# Expressions are shared and LLVM has one context, so one thread compiles at a time.
COMPILING = threading.RLock()
_libraries = itertools.count()
_WINDOWS = sys.platform == "win32"
# What LLVM may call in place of an instruction that the processor lacks.
IMPLIED = ("floor", "rint", "fma", "memset", "memcpy", "memmove")


class Processor(NamedTuple):
    triple: str
    name: str = ""
    features: str = ""

    @property
    def width(self) -> int:
        """Doubles in a vector: one register, or two where a register holds only two."""
        return 8 if self.has("avx512dq") else 4

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


class Object(NamedTuple):
    code: bytes
    imports: Mapping[str, Callee]


@functools.cache
def host() -> Processor:
    features = llvm.get_host_cpu_features().flatten()
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


@functools.cache
def _machine(processor: Processor) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if processor.triple != host().triple:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    # On Windows the linker may place sections far apart, which only the large model allows.
    model = "jitdefault" if "windows" in processor.triple else "small"
    return llvm.Target.from_triple(processor.triple).create_target_machine(
        processor.name, processor.features, opt=2, reloc="pic", codemodel=model
    )


def assemble(
    functions: Sequence[Function], pure: bool = False, processor: Processor | None = None
) -> Object:
    # A process that finds all its code in the cache never needs the writer.
    from instan.compiler.backend.emit import module_text
    from instan.compiler.backend.text import Module

    processor = processor or host()
    machine, shared = _machine(processor), Module(processor.width, processor.has("avx512dq"))
    text = module_text(shared, functions, pure)

    def emit() -> bytes:
        module = llvm.parse_assembly(text)
        module.triple, module.data_layout = processor.triple, str(machine.target_data)
        module.verify()
        _optimise(module, machine)
        code: bytes = machine.emit_object(module)
        return code

    # LLVM cannot be stopped, so after Ctrl-C it is left to finish unheard.
    return Object(waiting_for(emit), shared.imports)


def _optimise(module: Any, machine: Any) -> None:
    """Sharing, hoisting, unrolling and vectorising are done already, so few passes are needed."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_loop_rotate_pass()
    with llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(2)) as builder:
        passes.run(module, builder)


@functools.cache
def _linker() -> Any:
    _machine(host())
    return llvm.create_lljit_compiler(use_jit_link=not _WINDOWS)


@functools.cache
def c_function(name: str) -> int:
    """The address of a function of the C library.

    On Windows the linker would ask the DLL that was loaded last, which may be the old msvcrt.dll.
    """
    library = ctypes.CDLL("ucrtbase" if _WINDOWS else None)
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


# LLVM never gives back some 10 kB of each library, so equal code is linked once.
@functools.lru_cache(maxsize=64)
def link(code: bytes, imports: tuple[tuple[str, int], ...], exports: tuple[str, ...]) -> Any:
    """A library, which maps each export to its address and is unloaded when it is dropped."""
    library = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
    for name, address in (*imports, *((name, c_function(name)) for name in IMPLIED)):
        library.import_symbol(name, address)
    for name in exports:
        library.export_symbol(name)
    return library.link(_linker(), f"instan.{next(_libraries)}")
