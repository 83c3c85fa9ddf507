"""A time to an event, learned from rows of which many have not had it yet."""
