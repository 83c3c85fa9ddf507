"""The stored types of a model, and of what a model remembers about its training table."""

from fivefold.storage.types.declaring import USER_ATTRIBUTES_FIELD, declare_type

# The stored fields that a model's summary and a forecaster's summary share.
SHARED_SUMMARY_FIELDS = (
    "task target table rows metric higher_is_better trials leaderboard warnings seconds version "
    "extras"
)
TYPES = {
    "Model": declare_type(
        "model.model.Model",
        "fitted=_fitted joint=_joint added=_added on_targets=_on_targets",
        optional=USER_ATTRIBUTES_FIELD,
    ),
    "FittedTarget": declare_type(
        "fitted.target.FittedTarget",
        "summary test_rows pipeline roles task evidence lineage out_of_fold rescoring sketch "
        "derivation hashes",
    ),
    "Joint": declare_type(
        "fitted.multi_target.MultiTargetInfo", "options objects training_rows test_rows tested"
    ),
    "Summary": declare_type(
        "summary.Summary",
        f"{SHARED_SUMMARY_FIELDS} task_reason classes positive threshold training_rows columns "
        "folds test estimate resumed_trials winner refit_all importance diagnosis options objects",
        optional="encoding own_metric costs fitted_threshold scored_threshold readings quantiles "
        "converged holds_rows latency split other_uses by_period trained_through related cut_offs "
        "audit previous",
    ),
    "Foreign": declare_type("storage.objects.UserEstimator", optional="value skops"),
    "Deferred": declare_type("storage.objects.Deferred", "value"),
    "Lineage": declare_type(
        "fitting.refit_recipe.RefitRecipe", "plans weights shares loss periods row_seconds"
    ),
    "Histogram": declare_type(
        "fitted.sketch.Histogram", "position measure edges words counts design_effect novelty"
    ),
    "TrainingHashes": declare_type(
        "fitted.training_hashes.TrainingHashes", "hashes chance feature_chance last_time"
    ),
    "OutOfFold": declare_type("fitted.out_of_fold.OutOfFoldPredictions", "rows folds predictions"),
    "Rescoring": declare_type(
        "fitted.rescoring.ThresholdRescoring", "unseen out_of_fold constant optimism audited"
    ),
    "ProbabilityCounts": declare_type(
        "fitted.rescoring.ProbabilityCounts", "truth probabilities clusters counts weights"
    ),
    # The model's task
    "RegressionTask": declare_type("tasks.numbers.regression.Regression"),
    "QuantilesTask": declare_type("tasks.numbers.quantiles.Quantiles", "levels"),
    "BinaryTask": declare_type("tasks.classes.binary.Binary", "costs fixed share"),
    "MulticlassTask": declare_type("tasks.classes.multiclass.Multiclass", "costs count"),
    "SurvivalTask": declare_type("tasks.survival.survival.Survival", "baseline later"),
    # The model's columns
    "Schema": declare_type(
        "tables.schema.Schema", "kinds columns keep_case keys absence longest_text rare"
    ),
    "Column": declare_type("tables.rows.Column", "name kind levels source"),
    "Rows": declare_type("tables.rows.Rows", "columns values texts"),
    # The evidence that the model's report draws
    "Evidence": declare_type(
        "diagnosis.evidence.Evidence",
        "verdict fit importance curve effects words performance mistakes background left_out "
        "segments made_up",
    ),
    "Fit": declare_type(
        "diagnosis.verdict.FitDiagnosis",
        "training_rows held_rows training_score held_score training_skill held_skill pattern climb "
        "beats_constant",
    ),
    "CurvePoint": declare_type(
        "diagnosis.learning_curve.CurvePoint", "rows training_score held_score held_skill"
    ),
    "Effect": declare_type(
        "diagnosis.effects.ColumnEffect", "column kind values means classes correlations"
    ),
    "Words": declare_type("diagnosis.effects.WordEffects", "column words moves classes"),
    "Tally": declare_type(
        "tasks.classes.performance.ProbabilityBins", "truth probabilities weights"
    ),
    "Mistakes": declare_type(
        "diagnosis.mistakes.WorstPredictions", "positions actual predicted size identifier names"
    ),
    "Condition": declare_type("diagnosis.segments.Condition", "column kind level low high"),
    "Segment": declare_type(
        "diagnosis.segments.WeakSegment", "condition rows share error elsewhere"
    ),
    "ClassPerformance": declare_type(
        "tasks.classes.performance.ClassPerformance", "actual predicted counts rankings confidence"
    ),
    "NumberPerformance": declare_type(
        "tasks.numbers.performance.NumberPerformance",
        "actual predicted levels coverage errors",
        optional="quantiles",
    ),
    "SurvivalPerformance": declare_type(
        "tasks.survival.performance.SurvivalPerformance",
        "times predicted observed checked_times checked horizon",
    ),
}
