"""The stored types that describe how a table is read, and those that a journal holds."""

from fivefold.storage.types.declaring import declared

TYPES = {
    "Reading": declared(
        "tables.options.Reading",
        "header separator encoding sheet missing date_format kinds drop",
        unsaved="query",
    ),
    "Origin": declared("tables.raw.Origin", "separator code_page"),
    "Layout": declared("tables.table.Layout", "readers kinds reading origin targets"),
    "Absence": declared("tables.absence.Absence", "shares lost"),
    "Target": declared("tables.target.Target", "name task classes positive reason"),
    "ScreenedTarget": declared(
        "checks.far_values.ScreenedTarget", "name task classes positive reason far usual"
    ),
    "DurationTarget": declared(
        "tasks.survival.target.DurationTarget", "name task classes positive reason far usual event"
    ),
    "Roles": declared(
        "problem.roles.Roles", "targets weight group time exposure fold guessed subject"
    ),
    # A journal's head, and its trials
    "RecordedProblem": declared(
        "tuning.journal.RecordedProblem",
        "given layout targets kinds train test repeats",
        optional="features",
    ),
    "RecordedWindows": declared("tuning.journal.RecordedWindows", "given windows rows"),
    "Fold": declared("folds.Fold", "train held inner"),
    "Plan": declared(
        "tuning.outcome.Plan", "number family settings effort rows cost patience bar pinned"
    ),
    "Result": declared(
        "tuning.outcome.Result",
        "settings varied values scores best loss predictions candidates bag answer_cost",
    ),
    "Outcome": declared(
        "tuning.outcome.Outcome", "plan seconds result error cut_short finished", unsaved="origin"
    ),
}
