"""Lowering recursive functions."""

from instan.lower.statements import Statements


class Functions(Statements):
    pass
