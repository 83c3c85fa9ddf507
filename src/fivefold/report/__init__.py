"""Pages and plots, drawn from plain summaries."""

from fivefold.report.model import model_page
from fivefold.report.page import notebook_html

__all__ = ["model_page", "notebook_html"]
