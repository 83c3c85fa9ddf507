"""The stored types of a model, and of what it keeps about its table."""

from fivefold.storage.types.declaring import NOTES, stored

RUN = (
    "task target table rows metric higher_is_better trials leaderboard warnings seconds version "
    "extras"
)
TYPES = {
    "Model": stored(
        "model.model.Model", "fitted=_fitted joint=_joint added=_added", optional=NOTES
    ),
    "FittedTarget": stored(
        "fitted.target.FittedTarget",
        "summary test_rows pipeline roles task evidence lineage out_of_fold rescoring sketch",
    ),
    "Joint": stored("fitted.joint.Joint", "options objects training_rows test_rows tested"),
    "Summary": stored(
        "summary.Summary",
        f"{RUN} task_reason classes positive threshold training_rows columns folds test estimate "
        "resumed_trials winner refit_all importance diagnosis options objects",
        optional="encoding own_metric costs fitted_threshold scored_threshold readings quantiles "
        "converged holds_rows latency",
    ),
    "Foreign": stored("storage.objects.Foreign", optional="value skops"),
    "Deferred": stored("storage.objects.Deferred", "value"),
    "Lineage": stored("fitting.lineage.Lineage", "plans weights shares loss"),
    "Histogram": stored(
        "fitted.sketch.Histogram", "position measure edges words counts design_effect novelty"
    ),
    "OutOfFold": stored("fitted.out_of_fold.OutOfFold", "rows folds predictions"),
    "Rescoring": stored("fitted.rescoring.Rescoring", "unseen out_of_fold constant optimism"),
    "ProbabilityCounts": stored(
        "fitted.rescoring.ProbabilityCounts", "truth probabilities clusters counts weights"
    ),
    # Its task
    "RegressionTask": stored("tasks.numbers.regression.Regression"),
    "QuantilesTask": stored("tasks.numbers.quantiles.Quantiles", "levels"),
    "BinaryTask": stored("tasks.classes.binary.Binary", "costs fixed"),
    "MulticlassTask": stored("tasks.classes.multiclass.Multiclass", "costs count"),
    # Its columns
    "Schema": stored(
        "tables.schema.Schema", "kinds columns keep_case keys absence longest_text rare"
    ),
    "Column": stored("tables.rows.Column", "name kind levels source"),
    "Rows": stored("tables.rows.Rows", "columns values texts"),
    # The evidence that its report draws
    "Evidence": stored(
        "diagnosis.evidence.Evidence",
        "verdict fit importance curve effects words performance mistakes background left_out "
        "segments made_up",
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
