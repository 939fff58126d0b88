"""Queries for plays and share links."""

import hmac
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Annotated, NamedTuple

import sqlalchemy as sa
from pydantic import BaseModel, Field, Json
from sqlalchemy.exc import IntegrityError

from playprint.designs import Design
from playprint.inference.adaptive import next_board
from playprint.inference.estimates import Summary
from playprint_app.db.database import Database, generate_token, insert_if_new
from playprint_app.designs.repository import get_design
from playprint_app.erasure.transactions import begin_erasure
from playprint_app.play.estimates import complete_summaries
from playprint_app.play.state import MoveRecord, Play, PlayKind
from playprint_app.play.tables import moves, plays, share_links

OPEN_PLAY_KINDS = ("playtest", "shared")

PlayId = Annotated[int, Field(ge=0, lt=2**31)]

_PLAY_COLUMNS = ("id", "design_id", "kind", "token", "seed", "first_board", "board_order")
_PLAY_QUERY = sa.select(*plays.c[_PLAY_COLUMNS]).where(plays.c.token == sa.bindparam("token"))
_STEPS_QUERY = (
    sa.select(*moves.c[MoveRecord._fields])
    .where(moves.c.play_id == sa.bindparam("play_id"))
    .order_by(moves.c.sequence)
)
_SUMMARIES_QUERY = _STEPS_QUERY.with_only_columns(moves.c.summary)


class ShareLink(NamedTuple):
    """The link with which anyone can play a design for a researcher, while it `is_open`."""

    design_id: str
    owner_id: int
    token: str
    is_open: bool


class PlayOverview(BaseModel):
    """A play with three columns of its last move, which are None before the first move."""

    id: int
    kind: str
    token: str
    created_at: datetime
    sequence: int | None
    next_board: int | None
    summary: Json[Summary] | None

    @property
    def is_finished(self) -> bool:
        return self.sequence is not None and self.next_board is None


def build_play_insert(
    design: Design,
    design_id: str,
    owner_id: int,
    kind: PlayKind,
    board_order: Sequence[int] | None = None,
    form: int = 1,
) -> sa.Insert:
    """Build the statement that inserts a play with a new token and seed.

    Call this before taking the write lock, because selecting the first board can be slow.

    Args:
        design: The design to play.
        design_id: Its id.
        owner_id: The researcher who owns the data.
        kind: The origin of the play.
        board_order: 1-based board numbers that override the design's order.
        form: The parallel form to play, counted from 1.

    Returns:
        The statement, not yet executed.
    """
    return plays.insert().values(
        design_id=design_id,
        owner_id=owner_id,
        kind=kind,
        token=generate_token(),
        seed=secrets.token_hex(16),
        first_board=board_order[0] if board_order else next_board(design, [], form),
        board_order=board_order,
    )


def start_play(db: Database, design_id: str, owner_id: int, kind: PlayKind) -> str:
    """Insert a play of `design_id` for `owner_id`, and return its token."""
    insert = build_play_insert(get_design(db, design_id), design_id, owner_id, kind)
    with db.write() as connection:
        token: str = connection.execute(insert.returning(plays.c.token)).scalar_one()
    return token


def start_shared_play(db: Database, link: ShareLink, ticket: str) -> str:
    """Insert the play of `link` for a browser's `ticket` unless it exists, and return its token."""
    digest = hmac.digest(link.token.encode(), ticket.encode(), "sha256")
    token = urlsafe_b64encode(digest[:18]).decode()
    design = get_design(db, link.design_id)
    insert = build_play_insert(design, link.design_id, link.owner_id, "shared")
    with suppress(IntegrityError), db.write() as connection:  # the token is unique
        connection.execute(insert.values(token=token))
    return token


def load_play(db: Database, token: str) -> Play | None:
    """Return the play with `token` and all its moves, or None."""
    with db.engine.connect() as connection:
        row = connection.execute(_PLAY_QUERY, {"token": token}).first()
        if row is None:
            return None
        move_rows = connection.execute(_STEPS_QUERY, {"play_id": row.id}).all()
    steps = tuple(map(MoveRecord._make, move_rows))
    return Play(**row._asdict(), design=get_design(db, row.design_id), steps=steps)


def load_summaries(db: Database, play: Play) -> Sequence[str | None]:
    """Return the stored `Summary` after each of `play.steps` as JSON, or None if it is pending."""
    with db.engine.connect() as connection:
        return connection.scalars(_SUMMARIES_QUERY, {"play_id": play.id}).all()[: len(play.steps)]


def find_share_link(db: Database, **columns: object) -> ShareLink | None:
    """Return the share link with the given values of `columns`, or None."""
    query = sa.select(*share_links.c[ShareLink._fields]).filter_by(**columns)
    return db.fetch_record(query, ShareLink)


def set_share_link(db: Database, design_id: str, owner_id: int, is_open: bool) -> None:
    """Set `is_open`, creating the link if needed. Its token and any started plays stay valid."""
    key = {"design_id": design_id, "owner_id": owner_id}
    with db.write() as connection:
        insert = insert_if_new(connection, share_links)
        connection.execute(insert.values(**key, token=generate_token(), is_open=is_open))
        connection.execute(share_links.update().filter_by(**key).values(is_open=is_open))


def match_collected_plays(design_id: str, owner_id: int) -> sa.ColumnElement[bool]:
    """Return the filter for the playtests and share link plays of `design_id` of `owner_id`."""
    return sa.and_(
        plays.c.design_id == design_id,
        plays.c.owner_id == owner_id,
        plays.c.kind.in_(OPEN_PLAY_KINDS),
    )


def delete_plays(db: Database, design_id: str, owner_id: int, play_ids: Sequence[int]) -> int:
    """Erase those of `play_ids` that match `match_collected_plays`, and return their number."""
    condition = match_collected_plays(design_id, owner_id) & plays.c.id.in_(play_ids)
    with begin_erasure(db) as connection:
        return connection.execute(plays.delete().where(condition)).rowcount


def list_plays(
    db: Database,
    condition: sa.ColumnElement[bool],
    order_by: sa.ColumnElement[int],
    limit: int | None,
) -> list[PlayOverview]:
    """Return up to `limit` plays that match `condition`, a filter on a play and its last move."""
    all_moves = moves.alias()
    last = sa.select(sa.func.max(all_moves.c.sequence)).where(all_moves.c.play_id == plays.c.id)
    is_last = (moves.c.play_id == plays.c.id) & (moves.c.sequence == last.scalar_subquery())
    query = (
        sa.select(*plays.c["id", "kind", "token", "created_at"])
        .add_columns(*moves.c["sequence", "next_board", "summary"])
        .select_from(plays.outerjoin(moves, is_last))
    )
    rows = db.fetch_rows(query.where(condition).order_by(order_by).limit(limit))
    summaries = complete_summaries(db, {(row.id, row.sequence): row.summary for row in rows})
    return [
        PlayOverview(**row._asdict() | {"summary": summaries[row.id, row.sequence]}) for row in rows
    ]
