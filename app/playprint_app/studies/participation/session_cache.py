"""Caches active games, so that a move requires no database read.

A stale value is harmless: the move log is append-only and rejects a duplicate sequence number.
"""

import asyncio
import math
import time
from collections.abc import Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from threading import Lock
from typing import NamedTuple

import sqlalchemy as sa
from cachetools import TTLCache

from playprint_app.db.database import Database, get_utc_now
from playprint_app.play.batch_executor import BatchExecutor
from playprint_app.play.move_log import MoveLog
from playprint_app.play.move_service import MoveSubmission, submit_move
from playprint_app.play.state import Play
from playprint_app.play.tables import moves, plays
from playprint_app.studies.participation.step_runner import ParticipantErasedError, load_participant
from playprint_app.studies.steps.base import Step
from playprint_app.studies.steps.context import StepContext
from playprint_app.studies.tables import participants, step_plays

# The maximum time for which another process accepts moves after a participant has been stopped.
REVALIDATION_SECONDS = 15
RETENTION_SECONDS = 900
MAX_SESSIONS = 5000
# More threads would only contend for the GIL and for connections.
LOADER_THREAD_COUNT = 4
MAX_VALIDATION_BATCH_SIZE = 500

_STATE_QUERY = (
    sa.select(
        *plays.c["token", "id"],
        participants.c.position,
        sa.select(sa.func.count()).where(moves.c.play_id == plays.c.id).scalar_subquery(),
    )
    .select_from(participants.join(step_plays).join(plays))
    .where(plays.c.token.in_(sa.bindparam("tokens")), participants.c.status == "active")
    # After a session's window has closed, `load_participant` has to check for idleness.
    .where(participants.c.closes_at.is_(None) | (participants.c.closes_at > sa.bindparam("now")))
)


class GameSession(NamedTuple):
    """A participant's current game step, its context and the id of their study version."""

    step: Step
    context: StepContext
    version_id: int

    @property
    def play(self) -> Play:
        assert self.context.play is not None
        return self.context.play


class _CacheEntry(NamedTuple):
    """A session, and the monotonic time at which it last matched the database."""

    session: GameSession
    validated_at: float


class SessionCache:
    """A thread-safe cache of sessions by participant token and step position."""

    def __init__(self, log: MoveLog) -> None:
        self.log = log
        self._entries: TTLCache[tuple[str, int], _CacheEntry] = TTLCache(
            MAX_SESSIONS, RETENTION_SECONDS
        )
        self._lock, self._invalidated_at = Lock(), -math.inf
        self._validator = BatchExecutor("session-validator", self._validate_batch)
        self._loader = ThreadPoolExecutor(LOADER_THREAD_COUNT, "session-loader")

    def store_session(self, token: str, position: int, session: GameSession) -> None:
        """Caches a `session` that has just been read, so that its next move need not read it."""
        with self._lock:
            self._entries[token, position] = _CacheEntry(session, time.monotonic())

    async def get_session(
        self, token: str, position: int, move_counts: Container[int]
    ) -> GameSession | None:
        """Returns a participant's session, or None if that game is not their current step.

        Args:
            token: The participant's token.
            position: The index of the game among the participant's steps.
            move_counts: The numbers of moves that agree with what the client has seen. A cached
                session with any other number is read again.
        """
        with self._lock:
            entry = self._entries.get((token, position))
        session = entry.session if entry and len(entry.session.play.steps) in move_counts else None
        now = time.monotonic()  # before the read, which `invalidate` may overtake
        cutoff = max(now - REVALIDATION_SECONDS, self._invalidated_at)
        if entry and session and entry.validated_at > cutoff:
            return session
        if not session or not await self._validator.submit((session.play, position)):
            loading = self._loader.submit(_load_session, self.log.db, token, position)
            session = await asyncio.wrap_future(loading)
        if session:
            with self._lock:
                self._entries[token, position] = _CacheEntry(session, now)
        return session

    async def apply_move(
        self, token: str, position: int, submission: MoveSubmission
    ) -> GameSession | None:
        """Submits a move to the move log.

        Args:
            token: The participant's token.
            position: The index of the game among the participant's steps.
            submission: The move.

        Returns:
            The session as stored afterwards, or None if that game is not the current step.
        """
        session = await self.get_session(token, position, [submission.sequence - 1])
        if (
            session is None
            or (play := await submit_move(self.log, session.play, submission)) is None
        ):
            return None
        if play is not session.play:
            session = session._replace(context=replace(session.context, play=play))
            with self._lock:
                if entry := self._entries.get((token, position)):
                    self._entries[token, position] = entry._replace(session=session)
        return session

    def invalidate(self) -> None:
        """Revalidates every session at its next use, as is required after a participant is stopped.

        Reading them all again would take several times as long, and hold up every study's moves.
        """
        self._invalidated_at = time.monotonic()

    def _validate_batch(self, queued: Iterator[tuple[Play, int]]) -> list[bool]:
        """Returns whether each play is stored as cached, and is the step at the given position."""
        batch = islice(queued, MAX_VALIDATION_BATCH_SIZE)
        cached = [(play.token, play.id, position, len(play.steps)) for play, position in batch]
        parameters = {"tokens": [state[0] for state in cached], "now": get_utc_now()}
        stored = set(map(tuple, self.log.db.fetch_rows(_STATE_QUERY, parameters)))
        return [state in stored for state in cached]


def _load_session(db: Database, token: str, position: int) -> GameSession | None:
    participant = load_participant(db, token)
    if participant is None or participant.row.position != position:
        return None
    if not (step := participant.step) or not step.game:
        return None
    try:
        return GameSession(step, participant.create_context(), participant.row.version_id)
    except ParticipantErasedError:
        return None
