"""Pages and plots, drawn from plain summaries."""

from fivefold.report.page import notebook_html

__all__ = ["notebook_html"]
