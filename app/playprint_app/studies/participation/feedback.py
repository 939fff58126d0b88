"""Renders live feedback in another process, so that it never holds up participants' moves."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import jinja2
from cachetools import TTLCache

from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.play.batch_executor import BatchExecutor
from playprint_app.play.posterior_view import build_feedback_views
from playprint_app.play.state import MoveRecord, Play
from playprint_app.runtime.forked_process import ForkedProcess
from playprint_app.studies.participation.session_cache import MAX_SESSIONS, GameSession
from playprint_app.studies.repository import get_version

# How long the response to a move waits for its feedback while other plays are waiting too.
TIMEOUT_SECONDS = 0.08
MAX_BATCH_SIZE = 32
# Behind more tasks than this, it does not wait at all.
MAX_BACKLOG = 48
# The browser asks for deferred feedback after this delay for each task in the backlog. Under
# overload the next move comes first, so that these requests do not add to the load.
DELAY_MS_PER_TASK, MAX_DELAY_MS = 25, 1200
RETENTION_SECONDS = 30


class FeedbackResources(NamedTuple):
    """What the process that renders feedback needs."""

    db: Database
    templates: jinja2.Environment


class _Request(NamedTuple):
    """A play in a form that is quick to pickle. `steps` has the fields of each `MoveRecord`."""

    version_id: int
    play_id: int = 0
    steps: Sequence[tuple[Any, ...]] = ()


class Feedback(NamedTuple):
    """The `html` that shows the posterior after `move_count` moves."""

    move_count: int
    html: str


_NO_FEEDBACK = Feedback(-1, "")
_create_record = lru_cache(maxsize=2**14)(MoveRecord._make)


@dataclass
class _Task:
    """The rendering of a play's feedback. A later move replaces `session` while it is queued."""

    session: GameSession
    future: asyncio.Future[Feedback] | None = None
    latest: Feedback = _NO_FEEDBACK


class FeedbackRenderer:
    """Renders `play/_posterior_view.html` in `process`.

    A play has at most one task in the queue. So under overload each player gets feedback less
    often, and the backlog does not grow.
    """

    def __init__(self, process: ForkedProcess[FeedbackResources]) -> None:
        self._process = process
        self._executor = BatchExecutor("feedback", self._render_batch)
        self._tasks: TTLCache[str, _Task] = TTLCache(MAX_SESSIONS, RETENTION_SECONDS)

    async def render(self, session: GameSession, can_defer: bool) -> Feedback:
        """Returns the feedback on the moves of `session`, or on later ones.

        Args:
            session: A game with live feedback.
            can_defer: Whether to stop waiting if other tasks delay this one. The result is then
                the latest earlier feedback, which may be empty, and the task continues.
        """
        play, max_backlog = session.play, MAX_BACKLOG
        task = self._tasks[play.token] = self._tasks.get(play.token) or _Task(session)
        if len(play.steps) > len(task.session.play.steps):
            task.session = session
        while True:
            if (future := task.future) and future.done():
                task.future = None  # first, so that the next call retries after an error
                task.latest = future.result()
            if task.latest.move_count >= len(play.steps):
                return task.latest
            task.future = task.future or self._executor.submit(task, group=play.design_id)
            if can_defer and self._executor.unfinished_count > max_backlog:
                return task.latest
            await asyncio.wait([task.future], timeout=TIMEOUT_SECONDS if can_defer else None)
            max_backlog = 1

    @property
    def delay_ms(self) -> int:
        """The delay of a request for deferred feedback. A move meanwhile makes it unnecessary."""
        return min(DELAY_MS_PER_TASK * self._executor.unfinished_count, MAX_DELAY_MS)

    def warm_up(self, design_id: str, version_id: int) -> None:
        """Loads what the feedback on `design_id` needs in the study version `version_id`."""
        self._process.call(_render_feedback, design_id, [_Request(version_id)])

    def close(self) -> None:
        """Finishes the queued tasks and stops the thread."""
        self._executor.close()

    def _render_batch(self, queued: Iterator[_Task]) -> list[Feedback]:
        sessions = [task.session for task in islice(queued, MAX_BATCH_SIZE)]
        requests = [
            _Request(session.version_id, session.play.id, list(map(tuple, session.play.steps)))
            for session in sessions
        ]
        return self._process.call(_render_feedback, sessions[0].play.design_id, requests)


def _render_feedback(
    resources: FeedbackResources, design_id: str, requests: Sequence[_Request]
) -> list[Feedback]:
    db, template = resources.db, resources.templates.get_template("play/_posterior_view.html")
    design, batch = get_design(db, design_id), []
    for version_id, play_id, steps in requests:
        records = tuple(map(_create_record, steps))
        play = Play(play_id, design_id, "participant", "", "", 1, None, design, records)
        batch.append((play, get_version(db, version_id).protocol.texts))
    return [
        Feedback(view.move_count, template.render(posterior_view=view, for_participant=True))
        for view in build_feedback_views(db, batch)
    ]
