"""The option `text_encoder`."""

from dataclasses import replace

from fivefold.auto.sealing import Sealed
from fivefold.errors import Notice
from fivefold.options import Options
from fivefold.runtime.pretrained import PretrainedEncoder
from fivefold.runtime.vectors import vectors_by


def with_text_encoder(sealed: Sealed, options: Options) -> Sealed:
    """Fetch it, and have it read every text once. Like the reading of cells, that learns nothing
    from the rows, and is not charged to the budget."""
    if options.text_encoder is None:
        return sealed
    if not sealed.rows.positions("text"):
        message = (
            "No column is free text, so text_encoder was not used. To make one so, give kinds."
        )
        return replace(sealed, notices=[*sealed.notices, Notice("no_text", message)])
    encoder = PretrainedEncoder.found(options.text_encoder)
    tested = sealed.schema.rows(sealed.test.table)[0].texts if sealed.test else ()
    vectors_by(encoder)([*sealed.rows.texts, *tested])
    return replace(sealed, text_encoder=encoder)
