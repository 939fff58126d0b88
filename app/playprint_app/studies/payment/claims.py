"""What a finisher's last page says about their bonus."""

import sqlalchemy as sa

from playprint_app.db.database import Database
from playprint_app.studies.participation.repository import ParticipantRow
from playprint_app.studies.payment.terms import PaymentTerms
from playprint_app.studies.tables import bonus_files


def describe_bonus(db: Database, row: ParticipantRow, terms: PaymentTerms) -> list[str]:
    """Returns the sentences that report the bonus of `row`, under its version's `terms`.

    A withdrawal erases the draw, but not the amount or the number to collect it with. That number
    is shown only until the bonus is marked as paid.
    """
    if row.bonus_cents is None or not (row.bonus_cents or row.bonus_draw):
        return []
    lines = terms.format_result(row.bonus_draw, row.bonus_cents)
    paid_at = sa.select(bonus_files.c.paid_at).filter_by(id=row.bonus_file_id)
    if row.bonus_cents and not row.recruiter_id and not db.fetch_scalar(paid_at):
        lines.append(terms.texts.format_message("claim", number=row.number))
    return lines
