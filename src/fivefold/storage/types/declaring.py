"""Helpers that declare a stored type: its class, and the fields that a file holds for it."""

from dataclasses import dataclass

USER_ATTRIBUTES_FIELD = "notes"  # holds the attributes that a user added to an estimator or model


@dataclass(frozen=True)
class StoredType:
    class_path: str  # a dotted name; the class is imported only when a file holds one
    required_fields: tuple[str, ...]
    fitted_fields: tuple[str, ...]  # present together once the object is fitted, or all absent
    optional_fields: tuple[str, ...]
    unsaved_attributes: tuple[str, ...]  # left out of the file
    attribute_by_field: dict[str, str]  # maps each stored field to the class's attribute
    cls: type | None = None  # set if the class is already imported


def declare_type(
    class_path: str, fields: str = "", fitted: str = "", optional: str = "", unsaved: str = ""
) -> StoredType:
    """Declares a stored type from space-separated lists of field names.

    `class_path` is relative to fivefold. An entry `name=attribute` is a field whose attribute has a
    different name.
    """
    groups = [[entry.split("=") for entry in text.split()] for text in (fields, fitted, optional)]
    always, learned, maybe = (tuple(entry[0] for entry in group) for group in groups)
    attributes = {entry[0]: entry[-1] for group in groups for entry in group}
    return StoredType(
        f"fivefold.{class_path}", always, learned, maybe, tuple(unsaved.split()), attributes
    )


def declare_estimator(
    class_path: str, settings: str = "", fitted: str = "", optional: str = ""
) -> StoredType:
    """Declares a stored estimator, with scikit-learn's optional attributes and the user's."""
    return declare_type(
        class_path,
        settings,
        fitted,
        f"{optional} n_features_in_ feature_names_in_ {USER_ATTRIBUTES_FIELD}",
    )
