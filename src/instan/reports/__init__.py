"""Reports of fits, as HTML, PDF or Markdown."""

from instan.reports.compose import report

__all__ = ["report"]
