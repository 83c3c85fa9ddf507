"""How a stored type is declared."""

from dataclasses import dataclass

NOTES = "notes"  # attributes that a user added to an estimator or a model


@dataclass(frozen=True)
class StoredType:
    home: str  # the dotted name of the class, which is imported only when a file holds one
    fields: tuple[str, ...]
    fitted: tuple[str, ...]  # all there, or none
    optional: tuple[str, ...]
    unsaved: tuple[str, ...]  # attributes that are left out
    attributes: dict[str, str]  # of each field
    cls: type | None = None  # if it is at hand


def declared(
    home: str,
    fields: str = "",
    fitted: str = "",
    optional: str = "",
    unsaved: str = "",
) -> StoredType:
    """`home` is within fivefold. `name=attribute` is a field whose attribute has another name."""
    groups = [[entry.split("=") for entry in text.split()] for text in (fields, fitted, optional)]
    always, learned, maybe = (tuple(entry[0] for entry in group) for group in groups)
    attributes = {entry[0]: entry[-1] for group in groups for entry in group}
    return StoredType(
        f"fivefold.{home}", always, learned, maybe, tuple(unsaved.split()), attributes
    )


def estimator(home: str, settings: str = "", fitted: str = "", optional: str = "") -> StoredType:
    return declared(home, settings, fitted, f"{optional} n_features_in_ feature_names_in_ {NOTES}")
