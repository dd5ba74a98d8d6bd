"""Reads functions in the Python subset into IR, by running them on symbolic values."""

from instan.ir.reader.calls import call
from instan.ir.reader.functions import inlined, partials_of, read_function

__all__ = ["call", "inlined", "partials_of", "read_function"]
