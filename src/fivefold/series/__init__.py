"""Time series: calendars, classical forecasts, and windows of the past as training rows."""
