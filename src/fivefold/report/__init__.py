"""HTML reports and plots, drawn from summaries and stored evidence."""

from fivefold.report.evaluation import evaluation_page
from fivefold.report.forecast import forecast_page
from fivefold.report.model import model_page
from fivefold.report.multi_target import multi_target_page
from fivefold.report.page import notebook_html

__all__ = ["evaluation_page", "forecast_page", "model_page", "multi_target_page", "notebook_html"]
