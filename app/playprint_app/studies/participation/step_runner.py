"""Advances a participant through the steps of a study."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from itertools import takewhile
from typing import Any

import sqlalchemy as sa

from playprint_app.db.database import Database, get_utc_now, insert_if_new
from playprint_app.designs.repository import get_design
from playprint_app.play.ending_view import PayableMove
from playprint_app.play.move_service import TimedSubmission
from playprint_app.play.repository import load_play
from playprint_app.play.state import Play
from playprint_app.play.tables import plays
from playprint_app.studies import branching
from playprint_app.studies.answer_rules import Answer
from playprint_app.studies.exits import ExitName, ResolvedExit
from playprint_app.studies.participation.paradata import simulate_page, validate_page
from playprint_app.studies.participation.repository import (
    ParticipantRow,
    load_entries,
    match_idle,
    read_participant,
)
from playprint_app.studies.payment.terms import format_cents
from playprint_app.studies.queries import StudyState
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.repository import StudyVersion, get_version
from playprint_app.studies.scores import load_shared_scores
from playprint_app.studies.sessions.terms import apply_session, get_session_minutes
from playprint_app.studies.steps.base import Step, get_games
from playprint_app.studies.steps.context import Entry, Form, StepContext, StepResult
from playprint_app.studies.steps.timing import PageTimer
from playprint_app.studies.tables import entries, participants, step_plays, studies

# Later visits only link to the exit, so that the page's withdrawal link stays within reach.
REDIRECT_PERIOD = timedelta(minutes=1)
_EXIT_NAMES: dict[str, ExitName] = {
    "active": "full",
    "expired": "full",
    "completed": "completed",
    "no_consent": "no_consent",
    "failed_check": "failed_check",
    "withdrawn": "no_consent",
}


class ParticipantErasedError(Exception):
    """The participant withdrew after being loaded. Loading them again shows that status."""


@dataclass(frozen=True)
class Participant:
    """A participant's state when a request began.

    Attributes:
        row: The row of one of their sessions.
        version: The version assigned at enrolment, with the payment terms of that session.
        recruitment: The study's current recruitment settings, with the exits of that session.
    """

    db: Database
    row: ParticipantRow
    version: StudyVersion
    study_state: StudyState
    recruitment: Recruitment

    @property
    def url(self) -> str:
        """The participant's secret URL."""
        return f"/part/{self.row.token}"

    @property
    def minutes(self) -> int:
        """The stated duration of the session."""
        return get_session_minutes(
            self.db, self.version.protocol, self.row.condition, self.row.session
        )

    @property
    def can_skip(self) -> bool:
        """True for researchers' previews. A recruiter's preview is public and yields the code."""
        return self.row.kind == "preview" and not self.row.recruiter_id

    @cached_property
    def steps(self) -> list[Step]:
        """The steps in the participant's order."""
        return self.version.protocol.get_ordered_steps(self.row.condition, self.row.step_order)

    @property
    def step(self) -> Step | None:
        """The current step, or None if the participant is inactive."""
        return self.steps[self.row.position] if self.row.status == "active" else None

    @cached_property
    def entries(self) -> dict[str, list[Entry]]:
        """The participant's entries in all sessions, by step name."""
        return load_entries(self.db, [self.row.number])[self.row.number]

    @property
    def media_url(self) -> str:
        """The URL under which the participant can read the study's media files."""
        return f"{self.url}/media"

    @cached_property
    def shown_steps(self) -> list[Step]:
        """The `steps` that display rules have not skipped and do not yet rule out."""
        position = self.row.position
        skipped = branching.find_skipped_steps(self.steps, position, self.entries, self._answers)
        return [step for step in self.steps if step.name not in skipped]

    @property
    def progress(self) -> tuple[int, int]:
        """The 1-based number of the current step among `shown_steps`, and their count."""
        return self.shown_steps.index(self.steps[self.row.position]) + 1, len(self.shown_steps)

    def get_answers(self, step: Step) -> dict[str, Answer] | None:
        """Returns the earlier answers for the display rules of `step`, or None if it has none."""
        return self._answers if any(step.iter_display_rules()) else None

    @cached_property
    def _answers(self) -> dict[str, Answer]:
        return self._collect_answers(self.entries)

    def _collect_answers(self, entries: branching.EntriesByStep) -> dict[str, Answer]:
        """Covers all sessions, but only if this session has a display rule."""
        if not any(any(step.iter_display_rules()) for step in self.steps):
            return {}
        steps = self.version.protocol.get_steps(self.row.condition)
        return branching.collect_answers(steps, entries)

    def find_next_position(self, last_entry: Entry) -> int:
        """Returns the index of the step to show once `last_entry` ends the current one."""
        name = self.steps[self.row.position].name
        answers = self._collect_answers(self.entries | {name: [*self.entries[name], last_entry]})
        later = range(self.row.position + 1, len(self.steps))
        return next((i for i in later if not self.steps[i].is_hidden(answers)), len(self.steps))

    def get_timer(self, step: Step) -> PageTimer | None:
        """Returns the timer of the current `step`, which stays at 0 until `start_timer`."""
        if (timer := step.timer) is None or self.row.shown_at is None:
            return timer
        return timer._replace(elapsed_seconds=(get_utc_now() - self.row.shown_at).total_seconds())

    def get_play(self, step: Step) -> Play | None:
        """Loads the participant's play of `step`, or returns None if it has no game.

        Raises:
            ParticipantErasedError: If the play has been deleted since `row` was read.
        """
        if not step.game:
            return None
        query = sa.select(plays.c.token).join(step_plays)
        is_match = (step_plays.c.participant_id == self.row.id) & (step_plays.c.step == step.name)
        if play := load_play(self.db, self.db.fetch_scalar(query.where(is_match))):
            return play
        raise ParticipantErasedError(f"participant {self.row.id} has no play of {step.name}")

    def get_exit(self, parameters: dict[str, str] | None = None) -> ResolvedExit:
        """Resolves the exit of a participant who has ended the study or cannot continue it.

        Args:
            parameters: The parameters of the current link, if a withdrawal has erased the row's.

        Returns:
            The exit for `row.status`.
        """
        row, name = self.row, _EXIT_NAMES[self.row.status]
        record = {"participant": str(row.number), "condition": row.condition or ""}
        if row.bonus_cents is not None:
            name, record["bonus"] = "completed", format_cents(row.bonus_cents)
        if row.status == "completed" and "{" in self.recruitment.completed.url:
            scores = load_shared_scores(self.db, row)
            record |= {key: str(score) for key, score in scores.items() if score is not None}
        parameters = (parameters or {}) | (row.parameters or {})
        exit = self.recruitment.resolve_exit(name, row.recruiter_id, parameters, record)
        is_revisit = row.ended_at is not None and get_utc_now() - row.ended_at > REDIRECT_PERIOD
        return exit._replace(redirect=False) if is_revisit or row.status == "withdrawn" else exit

    def create_context(self) -> StepContext:
        """Creates the context of the step at `row.position`."""
        position, protocol = self.row.position, self.version.protocol
        step = self.steps[position]
        index = self.shown_steps.index(step)
        previous, remaining = self.shown_steps[:index], self.shown_steps[index:]
        since_last_game = takewhile(lambda earlier: not earlier.game, reversed(previous))
        instructions = [earlier.instructions for earlier in since_last_game][::-1]
        return StepContext(
            db=self.db,
            url=f"{self.url}/{position}",
            participant_seed=self.row.seed,
            step_name=step.name,
            texts=protocol.texts,
            terms=self.version.terms,
            minutes=self.minutes,
            language=protocol.language,
            is_last=len(remaining) == 1,
            instructions=list(filter(None, instructions)),
            shows_estimates=protocol.feedback == "live",
            upcoming_designs=[get_design(self.db, game.design) for game in get_games(remaining)],
            entries=self.entries[step.name],
            play=self.get_play(step),
            presentation=protocol.presentation,
            media_url=self.media_url,
            playable_media=() if self.entries[step.name] else step.playable_media,
            timer=self.get_timer(step),
            answers=self.get_answers(step),
        )


def load_participant(db: Database, token: str) -> Participant | None:
    """Returns the participant with this `token`, or None."""
    query = sa.select(participants, studies.c.state, studies.c.recruitment).join(studies)
    row = db.fetch_row(query.where(participants.c.token == token))
    if row is None:
        return None
    recruitment = Recruitment.model_validate(row.recruitment).select_session(row.session)
    version = get_version(db, row.version_id).apply_recruitment(recruitment)
    version = apply_session(db, version, row.condition, row.session)
    session = read_participant(row)
    is_idle = sa.select(match_idle(recruitment)).where(participants.c.id == row.id)
    if session.is_past_window and db.fetch_scalar(is_idle):
        session = session._replace(status="expired")
    return Participant(db, session, version, row.state, recruitment)


def start_timer(participant: Participant) -> None:
    """Records when the current step was first served to `participant`, if it has a time limit."""
    row, step = participant.row, participant.step
    if step and step.timer and row.shown_at is None:
        update = participants.update().filter_by(id=row.id, position=row.position, shown_at=None)
        participant.db.execute_write(update.values(shown_at=get_utc_now()))


def submit_step(
    participant: Participant, position: int, timed: TimedSubmission, form: Form
) -> None:
    """Stores a submission and applies its transition in one transaction.

    A submission with a stale position or sequence number is ignored.

    Args:
        participant: The participant.
        position: The index of the step that `form` belongs to.
        timed: The sequence number and the response timing.
        form: The posted fields.

    Raises:
        AnswerError: If the step rejects `form`, or its minimum time has not passed.
    """
    step = participant.step
    if step is None or position != participant.row.position:
        return
    context = participant.create_context()
    if participant.can_skip and "skip" in form:
        _store_entry(participant, step, TimedSubmission(sequence=context.sequence), StepResult({}))
    elif timed.sequence == context.sequence:
        if participant.row.kind == "bot":
            context, form = simulate_page(context, form)
        else:
            start_timer(participant)
        _store_entry(participant, step, timed, validate_page(step, context, form))


def _store_entry(
    participant: Participant, step: Step, timed: TimedSubmission, result: StepResult
) -> None:
    row = participant.row
    entry = Entry(timed.sequence, result.data, timed.response_ms, timed.lost_focus, get_utc_now())
    changes: dict[str, Any] = {"seen_at": entry.created_at}
    if result.transition == "next":
        changes |= {"position": participant.find_next_position(entry), "shown_at": None}
        if changes["position"] == len(participant.steps):
            changes |= {"status": "completed", "ended_at": entry.created_at}
            changes |= _draw_bonus(participant, step, entry)
    elif result.transition != "stay":
        changes |= {"status": result.transition, "ended_at": entry.created_at}

    is_active = (participants.c.id == row.id) & (participants.c.status == "active")
    is_at_step = is_active & (participants.c.position == row.position)
    with participant.db.write() as connection:
        if connection.scalar(sa.select(participants.c.id).where(is_at_step).with_for_update()):
            insert = insert_if_new(connection, entries).returning(entries.c.sequence)
            values = {"participant_id": row.id, "step": step.name, **entry._asdict()}
            if connection.scalar(insert, values):
                connection.execute(participants.update().where(is_at_step).values(changes))


def list_payable_moves(
    participant: Participant, entries_by_step: Mapping[str, Sequence[Entry]]
) -> list[PayableMove]:
    """Lists the moves of `participant` in the order that `BonusDraw.number` counts them."""
    moves = []
    for step in participant.steps:
        play = participant.get_play(step)
        payoffs = step.get_payoffs(entries_by_step.get(step.name, ()), play)
        moves += [PayableMove(payoff, play, index) for index, payoff in enumerate(payoffs)]
    return moves


def _draw_bonus(participant: Participant, last_step: Step, last_entry: Entry) -> dict[str, Any]:
    last_entries = {last_step.name: [*participant.entries[last_step.name], last_entry]}
    moves = list_payable_moves(participant, participant.entries | last_entries)
    payoffs = [move.payoff for move in moves]
    terms = participant.version.terms
    draw = terms.draw_bonus(payoffs, random.Random(f"{participant.row.session_seed} bonus"))
    bonus_cents = terms.compute_bonus_cents(draw["payoff"] if draw else 0)
    return {"bonus_draw": draw, "bonus_cents": bonus_cents}


def get_step_values(step: Step, context: StepContext) -> dict[str, Any]:
    """Returns the variables of `step.template` for an empty form in `context`."""
    defaults: dict[str, Any] = {"form": {}, "errors": {}, "is_last": context.is_last}
    values = step.get_template_values(context)
    return {"step": step, "context": context, "texts": context.texts, **defaults, **values}
