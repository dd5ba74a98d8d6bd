"""Operators and functions of scalars, most of which Stan also maps over containers."""
