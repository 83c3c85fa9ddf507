"""Turns related tables and event logs into one flat table, whose features use only what was known
at each row's time.

The *main table* has the rows to predict. A *log* is a related table of events, with many rows for
each key. A *look-up* is a related table with one row for each key.
"""
