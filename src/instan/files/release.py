"""The release of instan, which the files that it writes name."""

__version__ = "0.5.0"
