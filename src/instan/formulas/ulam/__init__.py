"""The formulas of *Statistical Rethinking*: from text and columns to a readable Stan program.

`parser` reads lines, `expand` rewrites the shorthands among them, `plan` finds each name's role
and shape, and `writer` prints the program. `simulation` turns a plan into another, which draws.
"""
