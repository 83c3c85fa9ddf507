"""Related tables and event logs: from them, one flat table that holds only each row's past."""
