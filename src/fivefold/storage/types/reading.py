"""The stored types that describe how a table is read, and those that a journal holds."""

from fivefold.storage.types.declaring import declare_type

TYPES = {
    "Reading": declare_type(
        "tables.options.ReadSettings",
        "header separator encoding sheet missing date_format kinds drop",
        unsaved="query",
    ),
    "Origin": declare_type("tables.raw.TextFileFormat", "separator code_page"),
    "Layout": declare_type("tables.table.Layout", "readers kinds reading origin targets"),
    "Absence": declare_type("tables.missingness.TrainingMissingness", "shares lost"),
    "Target": declare_type("tables.target.Target", "name task classes positive reason"),
    "ScreenedTarget": declare_type(
        "checks.target_outliers.OutlierScreenedTarget",
        "name task classes positive reason far usual",
    ),
    "DurationTarget": declare_type(
        "tasks.survival.target.DurationTarget", "name task classes positive reason far usual event"
    ),
    "Roles": declare_type(
        "problem.roles.ColumnRoles", "targets weight group time exposure fold guessed subject"
    ),
    # A journal's head, and its trials
    "RecordedProblem": declare_type(
        "tuning.journal.RecordedProblem",
        "given layout targets kinds train test repeats",
        optional="features",
    ),
    "RecordedWindows": declare_type(
        "tuning.journal.RecordedWindowAndRowCounts", "given windows rows"
    ),
    "Fold": declare_type("folds.Fold", "train held inner"),
    "Plan": declare_type(
        "tuning.outcome.TrialPlan", "number family settings effort rows cost patience bar pinned"
    ),
    "Result": declare_type(
        "tuning.outcome.TrialResult",
        "settings varied values scores best loss predictions candidates bag answer_cost",
    ),
    "Outcome": declare_type(
        "tuning.outcome.Outcome", "plan seconds result error cut_short finished", unsaved="origin"
    ),
}
