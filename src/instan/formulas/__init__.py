"""Formulas and their columns to Stan text. `parser` reads R's syntax for every dialect."""
