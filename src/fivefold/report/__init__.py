"""Pages and plots, drawn from plain summaries."""

from fivefold.report.forecast import forecast_page
from fivefold.report.model import model_page
from fivefold.report.page import notebook_html
from fivefold.report.several import several_page

__all__ = ["forecast_page", "model_page", "notebook_html", "several_page"]
