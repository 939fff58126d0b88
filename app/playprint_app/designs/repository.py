"""Queries for saved designs. Designs and trained posteriors are immutable, so they are cached."""

from collections.abc import Callable, Sequence
from datetime import datetime
from threading import Lock
from typing import Any, NamedTuple

import sqlalchemy as sa
from cachetools import LRUCache

from playprint.amortized.posterior import TrainedPosterior
from playprint.designs import Design
from playprint.evaluation.comparison import GambleComparison
from playprint_app.accounts.access import get_light_columns, is_visible_to
from playprint_app.accounts.repository import User
from playprint_app.db.database import Database
from playprint_app.designs.tables import (
    design_comparisons,
    design_scores,
    designs,
    trained_posteriors,
)

CACHE_BYTES = 128 * 2**20
# The approximate ratio of a parsed value's size in memory to its stored size.
DESIGN_SIZE_FACTOR = 30
WEIGHTS_SIZE_FACTOR = 2

_cache: LRUCache[tuple[str, str, str], tuple[Any, int]] = LRUCache(CACHE_BYTES, lambda v: v[1])
_lock = Lock()


class DesignRecord(NamedTuple):
    """A row of `designs` without its content. Only `list_visible_designs` sets `scores`."""

    id: str
    owner_id: int | None
    name: str
    created_at: datetime
    is_archived: bool
    scores: dict[str, Any] | None = None


def list_visible_designs(
    db: Database,
    user: User,
    *where: sa.ColumnElement[bool],
    order_by: Sequence[sa.ColumnElement[Any]] = (designs.c.created_at,),
    offset: int | None = None,
    limit: int | None = None,
) -> list[DesignRecord]:
    """Return the designs that `user` can access. The other arguments are the SQL clauses."""
    query = sa.select(*get_light_columns(designs), design_scores.c.scores).outerjoin(design_scores)
    query = query.where(is_visible_to(user, designs), *where).order_by(*order_by)
    return db.fetch_records(query.offset(offset).limit(limit), DesignRecord)


class ScoresRecord(NamedTuple):
    """The `Scores` of a design and of the hand-made grid under its player model, as JSON."""

    scores: dict[str, Any]
    baseline: dict[str, Any]


def find_scores(db: Database, design_id: str) -> ScoresRecord | None:
    """Return the scores of `design_id`, or None if its scoring job has not finished."""
    query = sa.select(*design_scores.c[ScoresRecord._fields]).filter_by(design_id=design_id)
    return db.fetch_record(query, ScoresRecord)


def find_comparison(db: Database, design_id: str) -> GambleComparison | None:
    """Return the comparison of `design_id` with gambles, or None if its job has not finished."""
    query = sa.select(design_comparisons.c.content).filter_by(design_id=design_id)
    content = db.fetch_scalar(query)
    return None if content is None else GambleComparison.model_validate(content)


def get_design(db: Database, design_id: str) -> Design:
    """Return the design with `design_id`. The caller must have checked access to it."""
    # Not `from_json`: its size limit applies to files, and serialisation can add to their size.
    parse = Design.model_validate_json
    if design := _load_cached(db, designs.c.content, design_id, parse, DESIGN_SIZE_FACTOR):
        return design
    raise LookupError(f"no design exists with design_id={design_id!r}")


def get_named_design(db: Database, design_id: str) -> Design:
    """Like `get_design`, but with the current name in place of the name at the time of saving."""
    design = get_design(db, design_id)
    name = db.fetch_scalar(sa.select(designs.c.name).filter_by(id=design_id))
    return design if name == design.name else design.model_copy(update={"name": name})


def get_trained_posterior(db: Database, design_id: str) -> TrainedPosterior | None:
    """Return the trained posterior of `design_id`, or None if its training has not finished."""

    def parse(weights: bytes) -> TrainedPosterior:
        return TrainedPosterior.from_bytes(get_design(db, design_id), weights)

    return _load_cached(db, trained_posteriors.c.weights, design_id, parse, WEIGHTS_SIZE_FACTOR)


def _load_cached[Value](
    db: Database, column: sa.Column[Any], design_id: str, parse: Callable[[Any], Value], factor: int
) -> Value | None:
    """Return the parsed value of `column`, accounted as `factor` times its stored size."""
    key = (db.url, column.name, design_id)
    with _lock:
        entry: tuple[Value, int] | None = _cache.get(key)
    if entry is None:
        [id_column] = column.table.primary_key
        stored = db.fetch_scalar(sa.select(column).where(id_column == design_id))
        if stored is None:
            return None
        entry = parse(stored), min(len(stored) * factor, CACHE_BYTES)
        with _lock:
            _cache[key] = entry
    return entry[0]
