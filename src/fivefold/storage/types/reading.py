"""The stored types of how a table is read, and of a journal."""

from fivefold.storage.types.declaring import stored

TYPES = {
    "Reading": stored(
        "tables.options.Reading",
        "header separator encoding sheet missing date_format kinds drop",
        unsaved="query",
    ),
    "Origin": stored("tables.raw.Origin", "separator code_page"),
    "Layout": stored("tables.table.Layout", "readers kinds reading origin targets"),
    "Absence": stored("tables.absence.Absence", "shares lost"),
    "Target": stored("tables.target.Target", "name task classes positive reason"),
    "Roles": stored("problem.roles.Roles", "targets weight group time exposure fold"),
    # A journal's head, and its trials
    "RecordedProblem": stored(
        "tuning.journal.RecordedProblem", "given layout targets kinds train test repeats"
    ),
    "Fold": stored("folds.Fold", "train held inner"),
    "Plan": stored(
        "tuning.outcome.Plan", "number family settings effort rows cost patience bar pinned"
    ),
    "Result": stored(
        "tuning.outcome.Result",
        "settings varied values scores best loss predictions candidates bag answer_cost",
    ),
    "Outcome": stored("tuning.outcome.Outcome", "plan seconds result error cut_short finished"),
}
