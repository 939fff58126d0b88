"""Estimates costs, formats bonus files and purges recruiter ids."""

import csv
import io
import re
from math import fsum
from statistics import fmean
from typing import NamedTuple

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint.spreadsheets.writing import escape_cell
from playprint_app.db.database import Database, insert_if_new
from playprint_app.erasure.tables import ledger_entries
from playprint_app.erasure.transactions import begin_erasure
from playprint_app.studies.erasure import erase_identifiers
from playprint_app.studies.participation.repository import select_current_status
from playprint_app.studies.payment.repository import BonusFile, get_due_total, list_bonus_files
from playprint_app.studies.payment.terms import format_cents, round_cents, to_cents
from playprint_app.studies.queries import (
    PARTICIPANT_NUMBER,
    expire_participants,
    lock_study,
    match_participants,
)
from playprint_app.studies.repository import Study
from playprint_app.studies.service import compute_points_range
from playprint_app.studies.sessions.repository import can_anyone_return
from playprint_app.studies.sessions.terms import apply_session, get_session_minutes
from playprint_app.studies.tables import participants

# Phone numbers and handles start like a formula, but can call no function. An apostrophe before
# them would make the line unpayable.
_INERT_ID = re.compile(r"\+[\d ()-]+|[+@-][\w.@-]+")


class CostEstimate(NamedTuple):
    """Cents and `minutes` per participant over all sessions, without the recruiter's charges."""

    fee: int
    lowest_bonus: int
    expected_bonus: int
    highest_bonus: int
    minutes: int


def estimate_costs(db: Database, study: Study) -> CostEstimate:
    """Returns the fee of `study`, and the bounds and expected value of its bonus."""
    by_condition = []
    for arm in study.protocol.arms:
        numbers = range(1, len(study.protocol.split_sessions(arm)) + 1)
        sessions = [_estimate_session_costs(db, study, arm, number) for number in numbers]
        by_condition.append(map(sum, zip(*sessions, strict=True)))
    fees, lowest, expected, highest, minutes = zip(*by_condition, strict=True)
    return CostEstimate(max(fees), min(lowest), round(fmean(expected)), max(highest), max(minutes))


def _estimate_session_costs(
    db: Database, study: Study, condition: str, session: int
) -> CostEstimate:
    protocol, terms = study.protocol, apply_session(db, study.version, condition, session).terms
    steps, bonus = protocol.split_sessions(condition)[session - 1], terms.payment.bonus
    payoffs = [] if bonus == "none" else [p for step in steps for p in step.estimate_payoffs(db)]
    expected = fsum(payoffs) if bonus == "total" else fmean(payoffs or [0])
    lowest, highest = compute_points_range(db, protocol, steps)
    return CostEstimate(
        fee=round_cents(to_cents(terms.fee)),
        lowest_bonus=terms.compute_bonus_cents(lowest),
        expected_bonus=terms.compute_bonus_cents(expected),
        highest_bonus=terms.compute_bonus_cents(highest),
        minutes=get_session_minutes(db, protocol, condition, session),
    )


def format_bonus_file(db: Database, study: Study, file: BonusFile) -> str:
    """Formats an unpaid `file` for Prolific: `id,amount` lines without a header.

    Amounts are in currency units. Raises `InputError` if `file` is marked as paid.
    """
    if file.paid_at:
        raise InputError("This file is marked as paid. Paying it again would pay everyone twice.")
    query = sa.select(PARTICIPANT_NUMBER, *participants.c["recruiter_id", "bonus_cents"])
    query = query.where(match_participants(study.id, with_later_sessions=True))
    query = query.where(participants.c.bonus_file_id == file.id)
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    for number, recruiter_id, cents in db.fetch_rows(query.order_by(participants.c.id)):
        payee_id = recruiter_id or str(number)
        is_inert = _INERT_ID.fullmatch(payee_id)
        writer.writerow((payee_id if is_inert else escape_cell(payee_id), format_cents(cents)))
    return output.getvalue()


def purge_recruiter_ids(db: Database, study: Study) -> None:
    """Erases the identifiers of `study`, including the hashes that prevent a second enrolment.

    Afterwards nobody can finish, and the study cannot be opened again.

    Raises:
        InputError: If the study is not closed, a participant is active, or a bonus is unpaid.
    """
    with begin_erasure(db) as connection:
        if lock_study(connection, study.id) != "closed":
            raise InputError("Close the study first: without ids, people could take part twice.")
        is_active = match_participants(study.id) & (select_current_status(study) == "active")
        if connection.scalar(sa.select(sa.exists().where(is_active))):
            raise InputError("Someone is still under way. Wait, or stop them under Monitor.")
        if can_anyone_return(db, study):
            raise InputError("Someone has a later session left. Wait, or stop them under Monitor.")
        # Before the bonuses are read: this waits for a participant who is finishing right now.
        expire_participants(connection, study.id)
        files = list_bonus_files(db, study)
        is_paid = all(file.paid_at for file in files if file.participant_count)
        if get_due_total(db, study).participant_count or not is_paid:
            raise InputError("Some bonuses are not marked as paid, and paying them needs the ids.")
        erase_identifiers(connection, study.id)
        purge_entry = {"kind": "purge", "key": study.id}
        connection.execute(insert_if_new(connection, ledger_entries), purge_entry)
