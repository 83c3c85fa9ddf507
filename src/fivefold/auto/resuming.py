"""The problem as a journal records it, so that a search resumes without guessing again."""

import hashlib
from dataclasses import replace

from fivefold.auto.joint_roles import JointRoles
from fivefold.auto.sealing import Sealed
from fivefold.auto.summary import given_options
from fivefold.options import Options, ProblemOptions, ReadingOptions, declared
from fivefold.tables.frames import simplified, spelt
from fivefold.tables.raw import RawTable
from fivefold.tuning.evaluator import TrialEvaluator
from fivefold.tuning.journal import JournalHead, RecordedProblem

_DECIDING = {*declared(ReadingOptions, ProblemOptions), "target", "max_rows", "rows"}


def digest_of(cells: RawTable, options: Options) -> str:
    """Of all that the problem follows from."""
    given = {name: value for name, value in given_options(options).items() if name in _DECIDING}
    digest = hashlib.sha256(repr([sorted(given.items()), cells.frame.columns]).encode())
    for column in cells.frame:
        written = spelt(simplified(column.alias(""))).fill_null("").str.join("\0")
        digest.update(written.item().encode() + b"\1")
    return digest.hexdigest()


def head_for(head: JournalHead, digest: str) -> JournalHead:
    """Of other cells or options the problem is found afresh, and the journal then judges it."""
    return head if head.problem and head.problem.given == digest else replace(head, problem=None)


def problem_of(sealed: Sealed, evaluator: TrialEvaluator, digest: str) -> RecordedProblem:
    roles, folds = sealed.roles, evaluator.data.folds
    each = len(folds) // evaluator.repeats
    return RecordedProblem(
        digest,
        sealed.table.layout,
        tuple(one.target for one in (roles.each if isinstance(roles, JointRoles) else [roles])),
        sealed.schema.kinds,
        sealed.train.positions,
        sealed.test_rows,
        tuple(folds[start : start + each] for start in range(0, len(folds), each)),
    )
