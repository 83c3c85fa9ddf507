"""Turns a problem into a fitted model: runs the search, and the finishing steps after it."""
