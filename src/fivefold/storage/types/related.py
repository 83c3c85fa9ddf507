"""The stored types that describe how features are derived from related tables."""

from fivefold.storage.types.declaring import declared

TYPES = {
    "Derivation": declared(
        "related.derivation.Derivation", "layout clock tables groups own target starts"
    ),
    "RelatedTable": declared("related.paths.TableSpec", "layout clock parents delay zone extent"),
    "TimeColumn": declared("related.clocks.Clock", "column form period zone"),
    "Extent": declared("related.clocks.Extent", "start end longest_pause"),
    "Join": declared("related.paths.Join", "column table key"),
    "Field": declared("related.paths.Field", "column joins"),
    "TablePath": declared("related.paths.Path", "name column table key through single later where"),
    "FeatureGroup": declared("related.deriving.FeatureGroup", "path features unit"),
    "DerivedFeature": declared(
        "related.features.Feature", "name statistic field measure level span"
    ),
    "EventTarget": declared(
        "related.labels.EventTarget", "name path column aggregate within period"
    ),
}
