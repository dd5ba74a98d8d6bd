"""The methods that hand draws to files and to other tools."""


class Exports:
    """Of any draws."""


class FitExports(Exports):
    """Of a sampler's fit."""
