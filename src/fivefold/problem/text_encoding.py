"""Loads the pretrained model that the `text_encoder` option names."""

from dataclasses import replace

from fivefold.errors import Notice
from fivefold.options import Options
from fivefold.problem.problem import TableProblem
from fivefold.runtime.pretrained_encoder import PretrainedEncoder
from fivefold.runtime.text_embeddings import cached_embedder


def with_text_encoder(problem: TableProblem, options: Options) -> TableProblem:
    """Returns the problem with its pretrained text encoder loaded, and every text embedded once.

    Like parsing cells, embedding learns nothing from the rows and is not charged to the budget.
    """
    if options.text_encoder is None:
        return problem
    if not problem.rows.column_positions("text"):
        message = (
            "No column is free text, so text_encoder was not used. To treat a column as text, "
            "name it in kinds."
        )
        return replace(problem, notices=[*problem.notices, Notice("no_text", message)])
    encoder = PretrainedEncoder.from_name_or_folder(options.text_encoder)
    tested = problem.schema.to_rows(problem.test.table)[0].texts if problem.test else ()
    cached_embedder(encoder)([*problem.rows.texts, *tested])
    return replace(problem, text_encoder=encoder)
