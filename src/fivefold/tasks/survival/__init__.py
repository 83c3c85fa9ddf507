"""Survival analysis: predicting a time to an event, when many rows have not had the event yet."""
