"""Reports of fits, as HTML, PDF or Markdown."""

from instan.views.reports.compose import report

__all__ = ["report"]
