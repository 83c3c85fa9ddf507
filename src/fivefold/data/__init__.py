"""The table that the manual's examples use."""

from pathlib import Path


def example_table() -> Path:
    """A CSV file of 344 Palmer penguins: species, island, four measurements, sex and year."""
    return Path(__file__).with_name("penguins.csv")
