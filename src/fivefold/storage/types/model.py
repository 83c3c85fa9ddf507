"""The stored types of a model, and of what a model remembers about its training table."""

from fivefold.storage.types.declaring import NOTES, declared

# The stored fields that a model's summary and a forecaster's summary share.
RUN = (
    "task target table rows metric higher_is_better trials leaderboard warnings seconds version "
    "extras"
)
TYPES = {
    "Model": declared(
        "model.model.Model",
        "fitted=_fitted joint=_joint added=_added on_targets=_on_targets",
        optional=NOTES,
    ),
    "FittedTarget": declared(
        "fitted.target.FittedTarget",
        "summary test_rows pipeline roles task evidence lineage out_of_fold rescoring sketch "
        "derivation hashes",
    ),
    "Joint": declared("fitted.joint.Joint", "options objects training_rows test_rows tested"),
    "Summary": declared(
        "summary.Summary",
        f"{RUN} task_reason classes positive threshold training_rows columns folds test estimate "
        "resumed_trials winner refit_all importance diagnosis options objects",
        optional="encoding own_metric costs fitted_threshold scored_threshold readings quantiles "
        "converged holds_rows latency split other_uses by_period trained_through related cut_offs "
        "audit previous",
    ),
    "Foreign": declared("storage.objects.Foreign", optional="value skops"),
    "Deferred": declared("storage.objects.Deferred", "value"),
    "Lineage": declared("fitting.lineage.Lineage", "plans weights shares loss periods row_seconds"),
    "Histogram": declared(
        "fitted.sketch.Histogram", "position measure edges words counts design_effect novelty"
    ),
    "TrainingHashes": declared(
        "fitted.training_hashes.TrainingHashes", "hashes chance feature_chance last_time"
    ),
    "OutOfFold": declared("fitted.out_of_fold.OutOfFold", "rows folds predictions"),
    "Rescoring": declared(
        "fitted.rescoring.Rescoring", "unseen out_of_fold constant optimism audited"
    ),
    "ProbabilityCounts": declared(
        "fitted.rescoring.ProbabilityCounts", "truth probabilities clusters counts weights"
    ),
    # The model's task
    "RegressionTask": declared("tasks.numbers.regression.Regression"),
    "QuantilesTask": declared("tasks.numbers.quantiles.Quantiles", "levels"),
    "BinaryTask": declared("tasks.classes.binary.Binary", "costs fixed share"),
    "MulticlassTask": declared("tasks.classes.multiclass.Multiclass", "costs count"),
    "SurvivalTask": declared("tasks.survival.survival.Survival", "baseline later"),
    # The model's columns
    "Schema": declared(
        "tables.schema.Schema", "kinds columns keep_case keys absence longest_text rare"
    ),
    "Column": declared("tables.rows.Column", "name kind levels source"),
    "Rows": declared("tables.rows.Rows", "columns values texts"),
    # The evidence that the model's report draws
    "Evidence": declared(
        "diagnosis.evidence.Evidence",
        "verdict fit importance curve effects words performance mistakes background left_out "
        "segments made_up",
    ),
    "Fit": declared(
        "diagnosis.verdict.Fit",
        "training_rows held_rows training_score held_score training_skill held_skill pattern climb "
        "beats_constant",
    ),
    "CurvePoint": declared(
        "diagnosis.learning.CurvePoint", "rows training_score held_score held_skill"
    ),
    "Effect": declared("diagnosis.effects.Effect", "column kind values means classes correlations"),
    "Words": declared("diagnosis.effects.Words", "column words moves classes"),
    "Tally": declared("tasks.classes.performance.Tally", "truth probabilities weights"),
    "Mistakes": declared(
        "diagnosis.mistakes.Mistakes", "positions actual predicted size identifier names"
    ),
    "Condition": declared("diagnosis.segments.Condition", "column kind level low high"),
    "Segment": declared("diagnosis.segments.Segment", "condition rows share error elsewhere"),
    "ClassPerformance": declared(
        "tasks.classes.performance.ClassPerformance",
        "actual predicted counts rankings confidence",
    ),
    "NumberPerformance": declared(
        "tasks.numbers.performance.NumberPerformance",
        "actual predicted levels coverage errors",
        optional="quantiles",
    ),
    "SurvivalPerformance": declared(
        "tasks.survival.performance.SurvivalPerformance",
        "times predicted observed checked_times checked horizon",
    ),
}
