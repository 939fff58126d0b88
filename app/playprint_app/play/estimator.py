"""The thread of a worker that completes pending moves, while the server has CPU time to spare."""

import logging
import os
import random
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from itertools import batched, groupby
from typing import NoReturn

import sqlalchemy as sa

from playprint.core.threads import limit_to_one_thread
from playprint_app.db.database import OUTAGE_ERRORS, Database, get_utc_now, log_outage
from playprint_app.play.estimates import STORE_BATCH_SIZE, MoveKey, load_estimates
from playprint_app.play.tables import moves, plays

POLL_SECONDS = 2
MAX_MOVES_PER_PASS = 20_000
# Above this many moves a second for each CPU, even a low-priority process delays responses.
BUSY_RATE_PER_CPU = 60
RATE_WINDOW_SECONDS = 1

log = logging.getLogger(__name__)


def complete_pending_moves(
    db: Database, failed_play_ids: set[int], before_batch: Callable[[], None] = lambda: None
) -> None:
    """Store the estimates of up to `MAX_MOVES_PER_PASS` pending moves.

    Args:
        db: The database.
        failed_play_ids: Plays to skip. A play whose posterior raises an error is logged and added.
        before_batch: Called before each batch of moves. It may block.
    """
    query = sa.select(plays.c.design_id, *moves.primary_key).join(plays)
    query = query.where(moves.c.summary.is_(None), moves.c.play_id.not_in(failed_play_ids))
    rows = sorted(db.fetch_rows(query.limit(MAX_MOVES_PER_PASS)))
    # Each design's tables are built at most once in a pass. Workers differ in their order.
    by_design = [[(row[1], row[2]) for row in group] for _, group in groupby(rows, lambda r: r[0])]
    for keys in random.sample(by_design, len(by_design)):
        batches = list(batched(keys, STORE_BATCH_SIZE, strict=False))
        for batch in random.sample(batches, len(batches)):
            before_batch()
            _complete_batch(db, batch, failed_play_ids)


def _complete_batch(db: Database, keys: Sequence[MoveKey], failed_play_ids: set[int]) -> None:
    try:
        load_estimates(db, keys)
    except OUTAGE_ERRORS:
        raise
    except Exception:
        if len(play_ids := {play_id for play_id, _ in keys}) == 1:
            log.exception("The estimates of play %s could not be computed", *play_ids)
            failed_play_ids |= play_ids
            return
        for _, group in groupby(keys, lambda key: key[0]):
            _complete_batch(db, list(group), failed_play_ids)


def is_server_busy(db: Database) -> bool:
    """Return whether moves are arriving faster than `BUSY_RATE_PER_CPU` allows."""
    pending = sa.select(moves.c.created_at).where(moves.c.summary.is_(None))
    latest = pending.order_by(moves.c.play_id.desc()).limit(MAX_MOVES_PER_PASS).subquery()
    cutoff = get_utc_now() - timedelta(seconds=RATE_WINDOW_SECONDS)
    count: int = db.fetch_scalar(sa.select(sa.func.count()).where(latest.c.created_at > cutoff))
    return count > RATE_WINDOW_SECONDS * BUSY_RATE_PER_CPU * (os.process_cpu_count() or 1)


def run_estimator(db: Database) -> NoReturn:
    """Complete pending moves every `POLL_SECONDS`, until the process exits."""
    failed_play_ids: set[int] = set()
    checked_at = 0.0

    def wait_while_busy() -> None:
        nonlocal checked_at
        if time.monotonic() > checked_at + RATE_WINDOW_SECONDS:
            while is_server_busy(db):
                time.sleep(POLL_SECONDS)
            checked_at = time.monotonic()

    limit_to_one_thread()  # as in a web process, so that sums are rounded identically
    while True:
        try:
            wait_while_busy()
            complete_pending_moves(db, failed_play_ids, wait_while_busy)
        except OUTAGE_ERRORS as error:
            log_outage(error)
        time.sleep(POLL_SECONDS)
