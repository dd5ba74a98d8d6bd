"""Reports of fits, as HTML, PDF or Markdown."""

from instan.views.reports.compose import report
from instan.views.reports.prose import Markdown

__all__ = ["Markdown", "report"]
