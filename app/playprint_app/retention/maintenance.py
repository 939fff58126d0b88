"""The background thread that completes erasures in the database files and in automatic copies."""

import logging
import time
from datetime import timedelta
from functools import partial
from pathlib import Path
from threading import Thread
from typing import NoReturn

import sqlalchemy as sa

from playprint_app.db.database import OUTAGE_ERRORS, Database, get_utc_now, log_outage
from playprint_app.erasure.compaction import compact_database, truncate_wal
from playprint_app.erasure.tables import pending_erasures
from playprint_app.retention.copies import delete_expired_copies, scrub_copies
from playprint_app.runtime.wiring import WithdrawalHandlers
from playprint_app.studies.tables import participants

INTERVAL_SECONDS = 10
# A compaction blocks writers, so a larger database waits until no participant is active.
MAX_IMMEDIATE_COMPACTION_BYTES = 20_000_000
IDLE_PERIOD = timedelta(minutes=30)
MAX_COMPACTION_DELAY = timedelta(days=1)

log = logging.getLogger(__name__)


def start_maintenance(db: Database, data_dir: Path, handlers: WithdrawalHandlers) -> None:
    """Call `run_maintenance` every `INTERVAL_SECONDS` until the process exits.

    Args:
        db: The live database.
        data_dir: The data directory.
        handlers: The features' withdrawal handlers.
    """

    def run_forever() -> NoReturn:
        while True:
            run_maintenance(db, data_dir, handlers)
            time.sleep(INTERVAL_SECONDS)

    Thread(target=run_forever, name="erasure-maintenance", daemon=True).start()


def run_maintenance(db: Database, data_dir: Path, handlers: WithdrawalHandlers) -> None:
    """Compact the database if that is due, then expire and scrub the automatic copies.

    A task that fails is logged and does not prevent the others.

    Args:
        db: The live database.
        data_dir: The data directory.
        handlers: The features' withdrawal handlers.
    """
    for task in (
        partial(_compact_if_due, db),
        partial(delete_expired_copies, db, data_dir),
        partial(scrub_copies, db, data_dir, handlers),
    ):
        try:
            task()
        except OUTAGE_ERRORS as error:
            log_outage(error)
        except Exception:
            log.exception("Erasure maintenance failed and will be retried")


def _compact_if_due(db: Database) -> None:
    pending_since = db.fetch_scalar(sa.select(sa.func.min(pending_erasures.c.created_at)))
    if pending_since is None:
        return
    is_small = db.file is not None and db.file.stat().st_size <= MAX_IMMEDIATE_COMPACTION_BYTES
    is_active = (participants.c.status == "active") & (
        participants.c.seen_at > get_utc_now() - IDLE_PERIOD
    )
    is_overdue = get_utc_now() - pending_since > MAX_COMPACTION_DELAY
    if is_small or is_overdue or not db.fetch_scalar(sa.select(sa.exists().where(is_active))):
        compact_database(db)
    else:
        truncate_wal(db)
