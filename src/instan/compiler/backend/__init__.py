"""From IR to loaded machine code, through LLVM and a disk cache."""

from instan.compiler.backend.code import Code, native
from instan.compiler.backend.workspace import Failure, Workspace

__all__ = ["Code", "Failure", "Workspace", "native"]
