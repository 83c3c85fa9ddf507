"""The main job, step by step: from a table to a model, and from a model to answers."""
