"""Restore a backup while preserving the live database's erasures, bonuses and marks."""

import sqlalchemy as sa

from playprint.core.tasks import ProgressCallback, ignore_progress
from playprint_app.db.backups import copy_tables, reflect_tables
from playprint_app.db.database import Database, Row, insert_if_new
from playprint_app.erasure.transactions import begin_erasure
from playprint_app.retention.accounts import merge_revocations
from playprint_app.retention.ledger import (
    Ledger,
    apply_erasures,
    apply_payments,
    ensure_bonus_file,
    read_ledger,
    store_ledger,
)
from playprint_app.retention.participant_transfer import copy_participant
from playprint_app.retention.study_edits import merge_marks, merge_withdrawal_counts, repeat_renames
from playprint_app.runtime.wiring import WithdrawalHandlers
from playprint_app.studies.erasure import PAYEE_COLUMNS, erase_participant
from playprint_app.studies.queries import delete_plays, release_test_bonuses
from playprint_app.studies.tables import bonus_files, identity_keys, participants, studies

_HAS_FINISHED = (participants.c.kind == "participant") & participants.c.bonus_cents.is_not(None)


def list_lost_studies(backup: Database, db: Database) -> list[str]:
    """Return the names of the studies in `db` that have finishers and that `backup` lacks."""
    kept_ids = {row.id for row in backup.fetch_rows(sa.select(studies.c.id))}
    has_finishers = studies.c.id.in_(sa.select(participants.c.study_id).where(_HAS_FINISHED))
    rows = db.fetch_rows(sa.select(*studies.c["id", "name"]).where(has_finishers).order_by("name"))
    return [row.name for row in rows if row.id not in kept_ids]


def restore_backup(
    backup: Database,
    db: Database,
    schema: sa.MetaData,
    handlers: WithdrawalHandlers,
    on_progress: ProgressCallback = ignore_progress,
) -> None:
    """Replace the contents of `db` in one transaction. Workers resume the unfinished jobs.

    Args:
        backup: A scratch copy from `open_backup`, which this modifies.
        db: The live database. Its withdrawals, purges, bonuses and marks are preserved.
        schema: The tables to replace. Any other table, such as those of DBOS, is left unchanged.
        handlers: The features' withdrawal handlers.
        on_progress: Called with the fraction of rows copied.
    """
    tables = reflect_tables(backup, list(schema.tables))
    with backup.engine.connect() as source, begin_erasure(db) as target:
        if not db.is_sqlite:
            names = ", ".join(map(target.dialect.identifier_preparer.format_table, tables))
            target.exec_driver_sql(f"LOCK TABLE {names} IN EXCLUSIVE MODE")
        with backup.write() as scratch:
            _merge_live_state(target, scratch, handlers)
            merge_revocations(target, scratch)
        for table in reversed(tables):
            target.execute(table.delete())
        copy_tables(tables, source, target, on_progress)


def _merge_live_state(
    live: sa.Connection, backup: sa.Connection, handlers: WithdrawalHandlers
) -> None:
    """Change a backup so that restoring it undoes no withdrawal, purge, bonus, payment or mark.

    Args:
        live: A transaction on the live database that excludes other writers until the restore ends.
        backup: A write transaction on a scratch copy of the backup, at the latest revision.
        handlers: The features' withdrawal handlers.
    """
    ledger = read_ledger(live)
    study_ids = set(backup.scalars(sa.select(studies.c.id)))
    # A backup of revision 0006 gets new keys from its migration, so a study can have several.
    for key in live.execute(sa.select(identity_keys)).all():
        if key.study_id in study_ids:
            backup.execute(insert_if_new(backup, identity_keys), key._asdict())
    repeat_renames(live, backup, study_ids)
    for file in live.execute(sa.select(bonus_files)).all():
        if file.study_id in study_ids:  # an empty one too, so that later files keep their numbers
            ensure_bonus_file(backup, file.study_id, file.created_at)
    is_withdrawn = participants.c.status == "withdrawn"
    is_marked = participants.c.marked_at.is_not(None)
    query = sa.select(participants).where(is_withdrawn | _HAS_FINISHED | is_marked)
    for participant in live.execute(query.order_by(*participants.c["session", "id"])).all():
        if participant.study_id in study_ids:
            _merge_participant(live, backup, participant, ledger, handlers)
    for study_id in study_ids:
        release_test_bonuses(backup, study_id)
    apply_payments(backup, ledger)  # first: a withdrawal keeps the recruiter id only with a bonus
    apply_erasures(backup, ledger, handlers)
    for study_id in study_ids:
        merge_withdrawal_counts(live, backup, study_id)
    store_ledger(backup, ledger)


def _merge_participant(
    live: sa.Connection,
    backup: sa.Connection,
    participant: Row,
    ledger: Ledger,
    handlers: WithdrawalHandlers,
) -> None:
    """Give `backup` a row for a withdrawn, finished or marked participant, and update `ledger`."""
    first_session_id = _find_first_session_id(live, backup, participant)
    stored = _find_participant(backup, participant, first_session_id)
    if stored is None:
        copy_participant(live, backup, participant, first_session_id)
        return
    if participant.status == "withdrawn":
        ledger.withdrawals.add(stored.token)
    is_unfinished = stored.bonus_cents is None and stored.status != "withdrawn"
    if is_unfinished and (participant.bonus_cents is not None or participant.token != stored.token):
        # The live row has the URL, the number and the bonus that the participant was shown.
        if participant.status == "withdrawn":
            erase_participant(backup, stored.id, handlers)  # for what was derived from the row
        delete_plays(backup, participants.c.id == stored.id)
        backup.execute(participants.delete().filter_by(id=stored.id))
        copy_participant(live, backup, participant, first_session_id)
        return
    merge_marks(backup, stored, participant)
    update = participants.update().filter_by(id=stored.id)
    if participant.status == "withdrawn":
        # A scrubbed copy of revision 0006 has lost the hash that prevents a second enrolment.
        same_identity = sa.select(participants.c.id).filter_by(identity=participant.identity)
        is_unpurged_original = stored.identity != stored.token == participant.token
        if is_unpurged_original and not backup.scalar(same_identity):
            backup.execute(update.values(identity=participant.identity))
    if participant.bonus_file_id:
        ledger.payments[stored.token] = ledger.payments[participant.token]
    if participant.bonus_cents is not None and stored.bonus_cents is None:
        # Scrubbing withdrew them in a copy from before they finished.
        names = ("bonus_cents", "parameters", *PAYEE_COLUMNS)
        backup.execute(update.values({name: getattr(participant, name) for name in names}))


def _find_first_session_id(live: sa.Connection, backup: sa.Connection, session: Row) -> int | None:
    """Return the id in `backup` of the first session of `session`, which is already merged."""
    if session.first_session_id is None:
        return None
    first = live.execute(sa.select(participants).filter_by(id=session.first_session_id)).one()
    stored = _find_participant(backup, first)
    assert stored is not None
    return int(stored.id)


def _find_participant(
    backup: sa.Connection, participant: Row, first_session_id: int | None = None
) -> Row | None:
    """Match by token, or else by identity if they enrolled again after an earlier restore."""
    query = sa.select(participants).filter_by(study_id=participant.study_id, kind=participant.kind)
    query = query.filter_by(session=participant.session)
    if first_session_id:
        return backup.execute(query.filter_by(first_session_id=first_session_id)).first()
    for column in ("token", "identity", "recruiter_id"):
        value = getattr(participant, column)
        if value and (row := backup.execute(query.filter_by(**{column: value})).first()):
            return row
    return None
