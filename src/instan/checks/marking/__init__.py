"""A teacher's key, and a student's answers held against it."""

from instan.checks.marking.key import make_key
from instan.checks.marking.marks import mark

__all__ = ["make_key", "mark"]
