"""The stored types of a model, and of what it keeps about its table."""

from dataclasses import replace

from fivefold.storage.types.declaring import NOTES, stored

TYPES = {
    "Model": stored(
        "auto.model.Model",
        "summary test_rows pipeline=_pipeline roles=_roles evidence=_evidence "
        "lineage=_lineage out_of_fold=_out_of_fold sketch=_sketch rescoring=_rescoring",
        optional=NOTES,
        added={"rescoring": None},
    ),
    "Foreign": stored("storage.objects.Foreign", optional="value skops"),
    "Deferred": stored("storage.objects.Deferred", "value"),
    "Lineage": stored("auto.lineage.Lineage", "plans weights shares loss"),
    "Histogram": stored(
        "auto.sketch.Histogram", "position measure edges words counts design_effect novelty"
    ),
    "OutOfFold": stored("auto.out_of_fold.OutOfFold", "rows folds predictions"),
    "Rescoring": stored("auto.rescoring.Rescoring", "unseen out_of_fold constant optimism"),
    "ProbabilityCounts": stored(
        "auto.rescoring.ProbabilityCounts", "truth probabilities clusters counts weights"
    ),
    # Its task
    "RegressionTask": stored("tasks.numbers.regression.Regression"),
    "QuantilesTask": stored("tasks.numbers.quantiles.Quantiles", "levels"),
    "BinaryTask": stored("tasks.classes.binary.Binary", "costs fixed"),
    "MulticlassTask": stored("tasks.classes.multiclass.Multiclass", "costs count"),
    # Its columns
    "Schema": stored(
        "tables.schema.Schema",
        "kinds columns keep_case keys absence longest_text rare",
        added={"rare": {}},
    ),
    "Column": stored("tables.rows.Column", "name kind levels source"),
    "Rows": stored("tables.rows.Rows", "columns values texts"),
    # The evidence that its report draws
    "Evidence": stored(
        "diagnosis.evidence.Evidence",
        "verdict fit importance curve effects words performance mistakes background left_out "
        "segments made_up",
        added={"made_up": False},
    ),
    "Fit": stored(
        "diagnosis.verdict.Fit",
        "training_rows held_rows training_score held_score training_skill held_skill pattern climb "
        "beats_constant",
    ),
    "CurvePoint": stored(
        "diagnosis.learning.CurvePoint", "rows training_score held_score held_skill"
    ),
    "Effect": stored("diagnosis.effects.Effect", "column kind values means classes correlations"),
    "Words": stored("diagnosis.effects.Words", "column words moves classes"),
    "Tally": stored("tasks.classes.performance.Tally", "truth probabilities weights"),
    "Mistakes": stored(
        "diagnosis.mistakes.Mistakes", "positions actual predicted size identifier names"
    ),
    "Condition": stored("diagnosis.segments.Condition", "column kind level low high"),
    "Segment": stored("diagnosis.segments.Segment", "condition rows share error elsewhere"),
    "ClassPerformance": stored(
        "tasks.classes.performance.ClassPerformance",
        "actual predicted counts rankings confidence",
    ),
    "NumberPerformance": stored(
        "tasks.numbers.performance.NumberPerformance",
        "actual predicted levels coverage errors",
    ),
}
TYPES["SeveralModel"] = replace(
    TYPES["Model"],
    home="auto.several_model.SeveralModel",
    fields=(*TYPES["Model"].fields, "targets"),
    attributes=TYPES["Model"].attributes | {"targets": "targets"},
)
