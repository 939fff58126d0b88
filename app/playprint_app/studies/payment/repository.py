"""Reads and writes bonus files. Each bonus belongs to at most one file."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import batched
from typing import NamedTuple

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint_app.db.database import Database, Row, get_utc_now
from playprint_app.studies.erasure import IS_PURGED
from playprint_app.studies.queries import (
    LISTING_PARAMETER,
    lock_study,
    match_participants,
    release_test_bonuses,
    select_is_purged,
)
from playprint_app.studies.repository import Study, get_version
from playprint_app.studies.tables import bonus_files, participants

# The most lines that one bulk payment at Prolific accepts.
MAX_PROLIFIC_LINES = 200

_LISTING_ID = participants.c.parameters[LISTING_PARAMETER].as_string()
_TOTALS_BY_VERSION = sa.select(
    *participants.c["bonus_file_id", "version_id"],
    sa.func.count().label("participant_count"),
    sa.cast(sa.func.sum(participants.c.bonus_cents), sa.BigInteger).label("cents"),
    sa.func.max(participants.c.session).label("session"),
    sa.func.min(_LISTING_ID).label("min_listing_id"),
    sa.func.max(_LISTING_ID).label("max_listing_id"),
).group_by(*participants.c["bonus_file_id", "version_id"])


class BonusTotal(NamedTuple):
    """The number of bonuses and their sum. `amount` is formatted in the promised currency."""

    participant_count: int
    cents: int
    amount: str


class BonusFile(NamedTuple):
    """A batch of bonuses.

    Attributes:
        paid_at: None until the file is marked as paid.
        listing_id: Prolific's `STUDY_ID`, if the participants share one and it is not purged.
        session: The session that the bonuses are for.
        participant_count: 0 if all its participants were marked as tests.
    """

    id: int
    paid_at: datetime | None
    listing_id: str | None
    session: int
    participant_count: int
    cents: int
    amount: str


def _match_due(study: Study) -> sa.ColumnElement[bool]:
    is_match = match_participants(study.id, with_later_sessions=True)
    return is_match & (participants.c.bonus_cents > 0) & participants.c.bonus_file_id.is_(None)


def _sum_totals(db: Database, rows: Sequence[Row]) -> BonusTotal:
    """Sums `rows` of `_TOTALS_BY_VERSION`. Different currencies are formatted separately."""
    cents, terms_by_currency = Counter[str](), {}
    for row in sorted(rows, key=lambda row: row.version_id):
        terms = get_version(db, row.version_id).terms
        terms_by_currency[terms.currency_label] = terms
        cents[terms.currency_label] += row.cents
    amount = " + ".join(terms_by_currency[key].format_money(total) for key, total in cents.items())
    return BonusTotal(sum(row.participant_count for row in rows), cents.total(), amount)


def get_due_total(db: Database, study: Study) -> BonusTotal:
    """Returns the total of the positive bonuses of `study` that are in no file."""
    return _sum_totals(db, db.fetch_rows(_TOTALS_BY_VERSION.where(_match_due(study))))


def list_bonus_files(db: Database, study: Study) -> list[BonusFile]:
    """Returns the bonus files of `study`, oldest first. A file's number is its index plus one."""
    totals: dict[int, list[Row]] = defaultdict(list)
    in_file = (participants.c.study_id == study.id) & participants.c.bonus_file_id.is_not(None)
    for row in db.fetch_rows(_TOTALS_BY_VERSION.where(in_file)):
        totals[row.bonus_file_id].append(row)
    query = sa.select(*bonus_files.c["id", "paid_at"]).filter_by(study_id=study.id)
    files = []
    for file_id, paid_at in db.fetch_rows(query.order_by(*bonus_files.c["created_at", "id"])):
        rows = totals[file_id]
        listing_ids = {key for row in rows for key in (row.min_listing_id, row.max_listing_id)}
        listing_id = listing_ids.pop() if len(listing_ids) == 1 else None
        session = max((row.session for row in rows), default=1)
        files.append(BonusFile(file_id, paid_at, listing_id, session, *_sum_totals(db, rows)))
    return files


def create_bonus_files(db: Database, study: Study) -> range:
    """Assigns all due bonuses of `study` to new files, one per listing, session and currency.

    Prolific rejects a whole file if it has an id from another listing, or more than
    `MAX_PROLIFIC_LINES` lines.

    Returns:
        The numbers of the new files.

    Raises:
        InputError: If no bonus is due.
    """
    with db.write() as connection:
        lock_study(connection, study.id)
        query = sa.select(*participants.c["id", "version_id", "session"], _LISTING_ID)
        groups: dict[tuple[str | None, int, str], list[int]] = defaultdict(list)
        for row in connection.execute(query.where(_match_due(study)).order_by("id")):
            participant_id, version_id, session, listing_id = tuple(row)
            currency = get_version(db, version_id).terms.currency_label
            groups[listing_id, session, currency].append(participant_id)
        if not groups:
            raise InputError("No bonus is due: each is already in a bonus file.")
        numbers = []
        for (listing_id, *_), ids in groups.items():
            is_prolific = listing_id or study.recruitment.way == "prolific"
            for batch in batched(
                ids, MAX_PROLIFIC_LINES if is_prolific else len(ids), strict=False
            ):
                numbers.append(_insert_bonus_file(connection, study.id, batch))
    return range(numbers[0], numbers[-1] + 1)


def _insert_bonus_file(
    connection: sa.Connection, study_id: str, participant_ids: Sequence[int]
) -> int:
    """Returns the number of the new file."""
    query = sa.select(sa.func.count(), sa.func.max(bonus_files.c.created_at))
    file_count, latest = connection.execute(query.where(bonus_files.c.study_id == study_id)).one()
    # `created_at` orders the files and identifies them in a restore, so it must strictly increase.
    created_at = max(get_utc_now(), latest + timedelta(microseconds=1)) if latest else get_utc_now()
    insert = bonus_files.insert().values(study_id=study_id, created_at=created_at)
    file_id = connection.scalar(insert.returning(bonus_files.c.id))
    assign = participants.update().where(participants.c.id == sa.bindparam("participant_id"))
    keys = [{"participant_id": participant_id} for participant_id in participant_ids]
    connection.execute(assign.values(bonus_file_id=file_id), keys)
    return file_count + 1


def set_paid(db: Database, study: Study, file: BonusFile, is_paid: bool) -> None:
    """Marks `file` as paid, keeping any earlier timestamp, or as unpaid.

    Raises:
        InputError: If a paid file is to be marked as unpaid after the ids were purged.
    """
    is_unpaid = bonus_files.c.paid_at.is_(None)
    update = bonus_files.update().filter_by(id=file.id).where(is_unpaid if is_paid else ~is_unpaid)
    update = update.values(paid_at=get_utc_now() if is_paid else None)
    with db.write() as connection:
        lock_study(connection, study.id)
        if connection.execute(update).rowcount and not is_paid:
            if connection.scalar(select_is_purged(study.id)):
                raise InputError("The ids are purged, so this file cannot be paid again.")
            release_test_bonuses(connection, study.id)


def count_recruiter_ids(db: Database, study: Study) -> int:
    """Counts the participants of `study` with a recruiter id or, if withdrawn, its hash."""
    has_only_hash = (participants.c.status == "withdrawn") & ~IS_PURGED
    has_id = participants.c.recruiter_id.is_not(None) | has_only_hash
    query = sa.select(sa.func.count()).where(match_participants(study.id, with_tests=True), has_id)
    return int(db.fetch_scalar(query))
