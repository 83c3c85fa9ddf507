"""The data that a fitted model holds. Nothing here imports a training library."""
