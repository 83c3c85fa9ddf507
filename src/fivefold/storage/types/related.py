"""The stored types that describe how features are derived from related tables."""

from fivefold.storage.types.declaring import declare_type

TYPES = {
    "Derivation": declare_type(
        "related.derivation.Derivation", "layout clock tables groups own target starts"
    ),
    "RelatedTable": declare_type(
        "related.paths.TableSpec", "layout clock parents delay zone extent"
    ),
    "TimeColumn": declare_type("related.time_columns.TimeColumn", "column form period zone"),
    "Extent": declare_type("related.time_columns.TimeRange", "start end longest_pause"),
    "Join": declare_type("related.paths.Join", "column table key"),
    "Field": declare_type("related.paths.Field", "column joins"),
    "TablePath": declare_type(
        "related.paths.TablePath", "name column table key through single later where"
    ),
    "FeatureGroup": declare_type("related.feature_groups.FeatureGroup", "path features unit"),
    "DerivedFeature": declare_type(
        "related.features.Feature", "name statistic field measure level span"
    ),
    "EventTarget": declare_type(
        "related.event_target.EventTarget", "name path column aggregate within period"
    ),
}
