"""Creates, revises and deletes studies."""

from collections.abc import Sequence
from functools import partial
from math import fsum

import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint_app.accounts.repository import User
from playprint_app.db.database import Database, generate_id, generate_token, insert_if_new
from playprint_app.designs.repository import get_design
from playprint_app.erasure.tables import ledger_entries
from playprint_app.erasure.transactions import begin_erasure
from playprint_app.jobs.tables import jobs
from playprint_app.studies.media.repository import copy_files
from playprint_app.studies.participation.repository import match_idle
from playprint_app.studies.payment.terms import PaymentTerms, compute_endowment_cents
from playprint_app.studies.placeholders import find_placeholder_problems
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.queries import (
    StudyState,
    delete_plays,
    expire_participants,
    lock_study,
    match_participants,
    select_is_purged,
    select_latest_version,
)
from playprint_app.studies.readiness import validate_readiness
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.repository import Study, get_design_names, get_version, has_participants
from playprint_app.studies.scores import list_shared_scores
from playprint_app.studies.steps.base import Step
from playprint_app.studies.tables import participants, studies, study_designs, versions
from playprint_app.studies.translation import translate_protocol

_RUNNING_STATES = ("open", "paused")
_PURGED_MESSAGE = (
    "The ids are purged, so people could take part and be paid twice. Clone the study instead."
)


def create_study(
    db: Database,
    user: User,
    name: str,
    protocol: Protocol,
    recruitment: Recruitment,
    source: Study | None = None,
) -> str:
    """Creates a draft study.

    Args:
        db: The database.
        user: The owner.
        name: The name that researchers see.
        protocol: The first version's protocol.
        recruitment: The recruitment settings.
        source: The study being cloned, whose designs may be used and whose media are copied.

    Returns:
        The new study's id.

    Raises:
        InputError: If a design is not accessible, or the endowment is too low.
    """
    protocol = prepare_protocol(db, user, protocol, source)
    _validate_exits(db, recruitment, protocol)
    return insert_study(db, user, name, protocol, recruitment, source)


def insert_study(
    db: Database,
    user: User,
    name: str,
    protocol: Protocol,
    recruitment: Recruitment,
    source: Study | None = None,
) -> str:
    """Like `create_study`, but stores `protocol` as it is. The caller authorizes its designs."""
    version, study_id = _build_version_insert(db, protocol), generate_id()
    insert = studies.insert().values(id=study_id, owner_id=user.id, name=name, state="draft")
    insert = insert.values(token=generate_token(), recruitment=recruitment.model_dump())
    with db.write() as connection:
        connection.execute(insert)
        connection.execute(version.values(study_id=study_id, number=1))
        _link_designs(connection, study_id, protocol)
        if source:
            copy_files(connection, source.id, connection, study_id)
    return study_id


def clone_study(db: Database, user: User, study: Study) -> str:
    """Creates a draft copy of `study` for `user`, and returns its id.

    Exits are not copied, because they belong to one listing at a recruiter.
    """
    name = f"{study.name[:110]} (copy)"
    return create_study(
        db, user, name, study.protocol, study.recruitment.remove_exits(), source=study
    )


def revise_study(
    db: Database, user: User, study: Study, protocol: Protocol, next_state: StudyState | None = None
) -> None:
    """Stores a changed protocol as a new version. Enrolled participants keep their version.

    Args:
        db: The database.
        user: The researcher who makes the edit.
        study: The study that the edit is based on.
        protocol: The new protocol.
        next_state: The state that the same request is about to set, if any.

    Raises:
        InputError: If `study` is stale, a design is not accessible, the endowment is too low,
            another currency has been promised, or an open study would fail its readiness check.
    """
    protocol = prepare_protocol(db, user, protocol, study)
    if protocol == study.protocol:
        return
    if study.state == "open":
        validate_readiness(db, study, next_state, protocol)
    version = _build_version_insert(db, protocol)
    with db.write() as connection:
        _lock_unchanged_study(connection, study)
        _validate_currency(db, connection, study, protocol)
        is_enrolled = match_participants(study.id, with_tests=True)  # a mark can be removed
        query = sa.select(sa.func.max(versions.c.number)).select_from(participants.join(versions))
        number = (connection.scalar(query.where(is_enrolled)) or 0) + 1
        connection.execute(version.values(study_id=study.id, number=number))
        _link_designs(connection, study.id, protocol)


def _lock_unchanged_study(connection: sa.Connection, study: Study) -> None:
    """Locks `study`, and raises `InputError` if it has changed since it was loaded and checked."""
    state = lock_study(connection, study.id)
    version_id = connection.scalar(select_latest_version(study.id))
    settings = connection.scalar(sa.select(studies.c.recruitment).filter_by(id=study.id))
    stored = state, version_id, Recruitment.model_validate(settings)
    if stored != (study.state, study.version.id, study.recruitment):
        raise InputError("The study has just been changed elsewhere. Try again.")


def _validate_exits(db: Database, recruitment: Recruitment, protocol: Protocol) -> None:
    if problems := recruitment.find_exit_problems(list_shared_scores(db, protocol)):
        raise InputError(" ".join(problems))


def _validate_currency(
    db: Database, connection: sa.Connection, study: Study, protocol: Protocol
) -> None:
    """Rejects a change of currency once a participant has finished, or can still finish."""
    currency = PaymentTerms(protocol.payment, 0, protocol.texts).currency_label
    if currency == study.version.terms.currency_label:
        return
    can_finish = participants.c.status.in_(("active", "expired"))
    is_promised = participants.c.bonus_cents.is_not(None) | can_finish
    query = sa.select(participants.c.version_id).where(match_participants(study.id), is_promised)
    version_ids = connection.scalars(query.distinct())
    promised = {get_version(db, version_id).terms.currency_label for version_id in version_ids}
    if promised and currency not in promised:
        raise InputError(
            f"The currency cannot change: participants were promised their pay in {min(promised)}. "
            "Clone the study instead or, if they were only tests, mark them so under Monitor."
        )


def _link_designs(connection: sa.Connection, study_id: str, protocol: Protocol) -> None:
    for game in protocol.games:
        link = {"study_id": study_id, "design_id": game.design}
        connection.execute(insert_if_new(connection, study_designs), link)


def prepare_protocol(
    db: Database, user: User, protocol: Protocol, source: Study | None
) -> Protocol:
    """Translates a protocol, checks its placeholders and designs, and estimates its duration.

    Args:
        db: The database.
        user: The researcher who saves the protocol.
        protocol: The protocol to save.
        source: The study that it is an edit or a clone of, if any.

    Returns:
        `protocol` with estimated `minutes`, if it omits them or keeps the estimate of `source`.

    Raises:
        InputError: If a new placeholder is unknown, or a design is not accessible.
    """
    previous = source.protocol if source else None
    protocol = translate_protocol(protocol, previous)
    # A problem that is stored already must not block an unrelated edit.
    stored_problems = find_placeholder_problems(previous) if previous else []
    if problems := [p for p in find_placeholder_problems(protocol) if p not in stored_problems]:
        raise InputError(" ".join(problems))
    design_names = get_design_names(db, user, source)
    for game in protocol.games:
        if game.design not in design_names:
            raise InputError(f"The step {game.name} needs one of your designs.")
    load_design = partial(get_design, db)
    keeps_estimate = previous is not None and (
        protocol.minutes == previous.minutes == previous.estimate_minutes(load_design)
    )
    if "minutes" in protocol.model_fields_set and not keeps_estimate:
        return protocol
    return protocol.model_copy(update={"minutes": protocol.estimate_minutes(load_design)})


def _build_version_insert(db: Database, protocol: Protocol) -> sa.Insert:
    sessions = (steps for arm in protocol.arms for steps in protocol.split_sessions(arm))
    lowest = min(compute_points_range(db, protocol, steps)[0] for steps in sessions)
    # Defaults are stored too, so that a later release cannot change a running study's texts.
    return versions.insert().values(
        protocol=protocol.model_dump_json(),
        endowment_cents=compute_endowment_cents(protocol.payment, lowest),
    )


def compute_points_range(
    db: Database, protocol: Protocol, steps: Sequence[Step]
) -> tuple[float, float]:
    """Returns the minimum and maximum paid points of a session with these `steps`."""
    bounds = [
        step_bounds.include_zero() if step.is_conditional else step_bounds
        for step in steps
        if (step_bounds := step.get_payoff_bounds(db))
    ]
    if protocol.payment.bonus == "none" or not bounds:
        return 0, 0
    if protocol.payment.bonus == "total":
        return round(fsum(b.lowest for b in bounds), 8), round(fsum(b.highest for b in bounds), 8)
    return min(b.lowest_move for b in bounds), max(b.highest_move for b in bounds)


def validate_update(
    db: Database,
    study: Study,
    state: StudyState | None,
    recruitment: Recruitment | None,
    protocol: Protocol | None = None,
) -> None:
    """Raises `InputError` if `study` cannot take this `state`, `recruitment` and `protocol`."""
    if state == "draft" and study.state != "draft":
        raise InputError("A study that has been open cannot be a draft again. Pause it instead.")
    if study.is_purged and state in _RUNNING_STATES:
        raise InputError(_PURGED_MESSAGE)
    if recruitment:
        _validate_exits(db, recruitment, protocol or study.protocol)
    validate_readiness(db, study, state, protocol, recruitment)


def update_study(
    db: Database,
    study: Study,
    name: str | None = None,
    state: StudyState | None = None,
    recruitment: Recruitment | None = None,
    stop_active: bool = False,
) -> None:
    """Updates the unversioned `name`, `state` and `recruitment`, skipping empty values.

    Closing a study stops idle participants. Active ones can finish, and later sessions can start,
    unless `stop_active` is set.
    """
    validate_update(db, study, state, recruitment)
    settings = recruitment and recruitment.model_dump()
    changes = {"name": name, "state": state, "recruitment": settings}
    if values := {column: value for column, value in changes.items() if value}:
        with db.write() as connection:
            if state == "open" or recruitment:
                _lock_unchanged_study(connection, study)
            is_reopening = lock_study(connection, study.id) == "closed" and state in _RUNNING_STATES
            if is_reopening and connection.scalar(select_is_purged(study.id)):
                raise InputError(_PURGED_MESSAGE)  # purged since `study` was loaded
            update = studies.update().where(studies.c.id == study.id).values(values)
            if stop_active or state in _RUNNING_STATES:
                update = update.values(is_stopped=state == "closed")
            connection.execute(update)
            if state == "closed":
                is_stopped = sa.true() if stop_active else match_idle(study.recruitment)
                expire_participants(connection, study.id, is_stopped)


def delete_study(db: Database, study: Study) -> None:
    """Deletes `study`, with its previews, bots and tests.

    Raises:
        InputError: If it has real participants, or the record of a payment.
    """
    in_study = participants.c.study_id == study.id
    with begin_erasure(db) as connection:
        lock_study(connection, study.id)
        if has_participants(db, study):
            raise InputError("People have taken part in this study, so it cannot be deleted.")
        is_paid = in_study & participants.c.bonus_file_id.is_not(None)
        if connection.scalar(sa.select(sa.exists().where(is_paid))):
            raise InputError("A bonus has been paid in this study, so it cannot be deleted.")
        # A restore that brings the study back must not undo a withdrawal.
        withdrawn = sa.select(participants.c.token).where(in_study).filter_by(status="withdrawn")
        for token in connection.scalars(withdrawn).all():
            entry = {"kind": "withdrawal", "key": token}
            connection.execute(insert_if_new(connection, ledger_entries), entry)
        delete_plays(connection, in_study)
        connection.execute(jobs.delete().where(jobs.c.subject == study.id))
        connection.execute(studies.delete().where(studies.c.id == study.id))
