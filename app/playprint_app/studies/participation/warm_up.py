"""Fills a web process's caches for open studies, before a participant has to wait for them."""

import logging
import time
from typing import NoReturn

import jinja2
import sqlalchemy as sa

from playprint.designs import Design
from playprint.inference.adaptive import next_board
from playprint.inference.weighted_samples import build_prior_tables
from playprint_app.db.database import OUTAGE_ERRORS, Database
from playprint_app.designs.repository import get_design, get_trained_posterior
from playprint_app.play.messages import PlayTexts
from playprint_app.play.play_view import HTML_CACHE_BYTES, iter_positions, render_position
from playprint_app.studies.participation.feedback import FeedbackRenderer
from playprint_app.studies.repository import get_version
from playprint_app.studies.tables import studies, versions

POLL_SECONDS = 1
MAX_STUDY_COUNT = 25
# The caches hold the tables of only a few designs.
MAX_TABLE_STUDY_COUNT = 5

log = logging.getLogger(__name__)

_LATEST_VERSION = sa.func.max(versions.c.id)
_VERSIONS_QUERY = (
    sa.select(_LATEST_VERSION)
    .join_from(versions, studies)
    .where(studies.c.state == "open")
    .group_by(studies.c.id)
    .order_by(_LATEST_VERSION.desc())
    .limit(MAX_STUDY_COUNT)
)


class WarmUp:
    """Prepares each version of the most recently edited open studies in `db` once."""

    def __init__(
        self, db: Database, templates: jinja2.Environment, renderer: FeedbackRenderer
    ) -> None:
        self._db, self._templates, self._renderer = db, templates, renderer
        self._seen_version_ids: set[int] = set()

    def run_forever(self) -> NoReturn:
        """Looks for new versions every `POLL_SECONDS`, since any process may open or edit one."""
        while True:
            try:
                self.prepare_studies()
            except OUTAGE_ERRORS:
                pass  # requests report the outage
            except Exception:
                log.exception("A study could not be prepared for play")
            time.sleep(POLL_SECONDS)

    def prepare_studies(self) -> None:
        """Prepares the versions that are new, starting with the latest."""
        budget = HTML_CACHE_BYTES
        for index, (version_id,) in enumerate(self._db.fetch_rows(_VERSIONS_QUERY)):
            if version_id in self._seen_version_ids:
                continue
            self._seen_version_ids.add(version_id)
            protocol = get_version(self._db, version_id).protocol
            for game in protocol.games:
                design = get_design(self._db, game.design)
                if index < MAX_TABLE_STUDY_COUNT:
                    next_board(design, [])
                    if protocol.feedback != "never":
                        get_trained_posterior(self._db, game.design)
                        build_prior_tables(design)
                if protocol.feedback == "live":
                    self._renderer.warm_up(game.design, version_id)
                budget -= self._render_positions(design, protocol.texts, budget)

    def _render_positions(self, design: Design, texts: PlayTexts, max_size: int) -> int:
        """Renders positions until their HTML reaches `max_size`, and returns its size."""
        size = 0
        for position in iter_positions(design, texts.locale):
            if size >= max_size:
                break
            started = time.thread_time()
            size += sum(map(len, render_position(self._templates, position, texts)))
            time.sleep(time.thread_time() - started)  # leaves requests half of the GIL's time
        return size
