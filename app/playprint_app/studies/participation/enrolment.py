"""Enrols each applicant once, within the study's cap, and assigns a condition."""

import random
import secrets
from collections import Counter
from itertools import chain
from typing import Literal, NamedTuple

import sqlalchemy as sa

from playprint_app.db.database import Database, generate_token, get_utc_now
from playprint_app.studies import queries
from playprint_app.studies.participation import identities, repository
from playprint_app.studies.participation.plays import (
    PlayInserts,
    count_form_offsets,
    insert_plays,
    prepare_plays,
)
from playprint_app.studies.participation.repository import ParticipantRow, read_participant
from playprint_app.studies.queries import ParticipantKind, lock_study, match_participants
from playprint_app.studies.repository import Study, find_study
from playprint_app.studies.steps.base import get_games
from playprint_app.studies.tables import participants, studies

RejectionReason = Literal["not_open", "closed", "full", "unknown_condition"]
SlotCounts = Counter[str | None]  # by condition


class EnrolmentRejectedError(Exception):
    """The study accepts no participant. `reason` is the wording key of the notice."""

    def __init__(self, reason: RejectionReason) -> None:
        self.reason = reason


class Applicant(NamedTuple):
    """A request to enrol. The field names are columns of `participants`.

    Attributes:
        identity: A string that is equal on every visit by the same participant. Only its
            keyed hash is stored.
        recruiter_id: The id at the recruiter, or the label of a personal link.
        parameters: The other parameters of a recruiter's link; None for any other link.
        condition: The requested condition, which overrides balanced assignment.
        ticket: What authenticates a recruiter id on a later visit.
        has_link_condition: Whether `condition` comes from the link or an API client.
    """

    identity: str
    kind: ParticipantKind = "participant"
    recruiter_id: str | None = None
    parameters: dict[str, str] | None = None
    condition: str | None = None
    ticket: str | None = None
    has_link_condition: bool = False


def count_occupied_slots(
    connection: sa.Connection, study: Study, kind: ParticipantKind, *filters: sa.ColumnElement[bool]
) -> SlotCounts:
    """Counts the active and the completed participants of `kind` and `filters` by condition.

    A participant who withdrew after completing is paid, and so still occupies a slot.
    """
    occupies_slot = _match_occupied(study)
    query = sa.select(participants.c.condition, sa.func.count()).group_by(participants.c.condition)
    rows = connection.execute(
        query.where(match_participants(study.id, kind), occupies_slot, *filters)
    )
    return Counter(dict(rows.all()))


def get_rejection_reason(study: Study, slot_counts: SlotCounts) -> RejectionReason | None:
    """Returns why `study` accepts no new participant at these `slot_counts`, or None."""
    if study.state != "open":
        return "closed" if study.state == "closed" else "not_open"
    is_full = study.recruitment.is_capped and slot_counts.total() >= study.recruitment.cap
    return "full" if is_full else None


def has_unknown_condition(study: Study, applicant: Applicant) -> bool:
    """Returns whether the link of `applicant` asks for a condition that `study` lacks."""
    return applicant.has_link_condition and applicant.condition not in study.protocol.conditions


def find_applicant(
    connection: sa.Connection, study: Study, applicant: Applicant
) -> ParticipantRow | None:
    """Returns the participant of `study` with the identity of `applicant`, or None."""
    kind, identity = applicant.kind, applicant.identity
    hashes = identities.compute_identity_hashes(connection, study.id, kind, identity)
    query = sa.select(participants).filter_by(study_id=study.id)
    query = query.where(participants.c.identity.in_(hashes))
    row = connection.execute(query).first()
    return read_participant(row) if row else None


def enrol_applicant(db: Database, study: Study, applicant: Applicant) -> ParticipantRow:
    """Enrols an applicant in one of the smallest conditions. Repeating it changes nothing.

    Args:
        db: The database.
        study: The study. It is reloaded if its version or state is stale.
        applicant: The applicant.

    Returns:
        The new participant, or the existing one with the same identity.

    Raises:
        EnrolmentRejectedError: If a real participant is new and the study is full or not
            open, or if a new applicant's link asks for an unknown condition.
    """
    seed = secrets.token_hex(16)
    # For the games of every condition, so that no first board is selected under the lock.
    first_sessions = (study.protocol.split_sessions(arm)[0] for arm in study.protocol.arms)
    games = get_games(chain.from_iterable(first_sessions))
    play_inserts = prepare_plays(db, study, applicant.kind, seed, games)
    offset_count = count_form_offsets(db, study.protocol)
    with db.write() as connection:
        state = lock_study(connection, study.id)
        if existing := find_applicant(connection, study, applicant):
            return existing
        is_current = connection.scalar(queries.select_latest_version(study.id)) == study.version.id
        if is_current and state == study.state:
            return _insert_participant(
                connection, study, applicant, seed, play_inserts, offset_count
            )
    # The study was revised or changed its state after it was loaded.
    return enrol_applicant(db, find_study(db, studies.c.id == study.id) or study, applicant)


def _insert_participant(
    connection: sa.Connection,
    study: Study,
    applicant: Applicant,
    seed: str,
    play_inserts: PlayInserts,
    offset_count: int,
) -> ParticipantRow:
    protocol, kind, rng = study.protocol, applicant.kind, random.Random(seed)
    if has_unknown_condition(study, applicant):
        raise EnrolmentRejectedError("unknown_condition")
    slot_counts = _claim_slot(connection, study, kind)
    if protocol.conditions:  # or links and API clients would decide what the others get
        is_randomised = participants.c.has_link_condition.is_not(True)
        slot_counts = count_occupied_slots(connection, study, kind, is_randomised)
    min_count = min(slot_counts[arm] for arm in protocol.arms)
    condition = rng.choice([arm for arm in protocol.arms if slot_counts[arm] == min_count])
    if applicant.condition is not None and applicant.condition in protocol.arms:
        condition = applicant.condition
    identity = identities.create_identity_hash(connection, study.id, kind, applicant.identity)
    values = applicant._asdict() | {
        "study_id": study.id,
        "version_id": study.version.id,
        "token": generate_token(),
        "identity": identity,
        "status": "active",
        "seed": seed,
        "condition": condition,
        "step_order": protocol.sample_step_order(condition, rng),
        "position": 0,
        "form_offset": _select_form_offset(connection, study, kind, condition, offset_count, rng),
        "started_at": get_utc_now(),
        "seen_at": get_utc_now(),
    }
    insert = participants.insert().returning(participants)
    row = read_participant(connection.execute(insert, values).one())
    insert_plays(connection, protocol, row, play_inserts)
    return row


def _select_form_offset(
    connection: sa.Connection,
    study: Study,
    kind: ParticipantKind,
    condition: str,
    offset_count: int,
    rng: random.Random,
) -> int:
    """Returns the order of parallel forms that the fewest slots of `condition` have."""
    if offset_count == 1:
        return 0
    query = sa.select(participants.c.form_offset).filter_by(condition=condition)
    query = query.where(match_participants(study.id, kind), _match_occupied(study))
    counts = Counter(connection.scalars(query))
    return min(rng.sample(range(offset_count), offset_count), key=counts.__getitem__)


def _match_occupied(study: Study) -> sa.ColumnElement[bool]:
    is_active = repository.select_current_status(study) == "active"
    return is_active | participants.c.bonus_cents.is_not(None)


def _claim_slot(connection: sa.Connection, study: Study, kind: ParticipantKind) -> SlotCounts:
    """Expires idle participants, and raises if no slot is free. Other kinds are not capped."""
    if kind != "participant":
        return count_occupied_slots(connection, study, kind)
    is_idle = match_participants(study.id) & repository.match_idle(study.recruitment)
    connection.execute(participants.update().where(is_idle).values(status="expired"))
    slot_counts = count_occupied_slots(connection, study, kind)
    if reason := get_rejection_reason(study, slot_counts):
        raise EnrolmentRejectedError(reason)
    return slot_counts


def reactivate_participant(db: Database, study: Study, participant_id: int) -> None:
    """Reactivates an expired participant, or raises `EnrolmentRejectedError` without a slot."""
    is_match = (participants.c.id == participant_id) & (participants.c.status == "expired")
    with db.write() as connection:
        lock_study(connection, study.id)
        if connection.scalar(sa.select(participants.c.id).where(is_match)):
            _claim_slot(connection, study, "participant")
            update = participants.update().values(status="active", seen_at=get_utc_now())
            connection.execute(update.where(is_match))
