"""Reads functions in the Python subset into IR, by running them on symbolic values."""

from instan.compiler.ir.reader.calls import call
from instan.compiler.ir.reader.functions import inlined, partials_of, read_function

__all__ = ["call", "inlined", "partials_of", "read_function"]
