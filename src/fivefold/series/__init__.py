"""Series in time: their calendar, windows of their past as rows, and the classical forecasts."""
