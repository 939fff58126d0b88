"""Creates the plays of a session. Repeated plays of a design rotate through its parallel forms."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator

import sqlalchemy as sa

from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.play.repository import build_play_insert
from playprint_app.play.tables import plays
from playprint_app.studies.participation.repository import ParticipantRow
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.queries import ParticipantKind
from playprint_app.studies.repository import Study
from playprint_app.studies.steps.base import GameSpec, get_games
from playprint_app.studies.tables import step_plays

# One statement for each form of each game.
type PlayInserts = dict[GameSpec, list[sa.Insert]]


def count_form_offsets(db: Database, protocol: Protocol) -> int:
    """Returns how many values of `form_offset` balance the forms of every design in `protocol`."""
    return math.lcm(*(get_design(db, game.design).forms for game in protocol.games))


def prepare_plays(
    db: Database, study: Study, kind: ParticipantKind, seed: str, games: Iterable[GameSpec]
) -> PlayInserts:
    """Builds the inserts of `games` for a participant of this `kind` and `seed`. It can be slow."""

    def iter_inserts(game: GameSpec) -> Iterator[sa.Insert]:
        design, order = get_design(db, game.design), None
        for form in range(1, design.forms + 1):
            if game.shuffle_boards and not design.adaptive:
                order = list(design.list_form_boards(form))
                random.Random(f"{seed} {game.name} boards").shuffle(order)
            yield build_play_insert(design, game.design, study.owner_id, kind, order, form)

    return {game: list(iter_inserts(game)) for game in dict.fromkeys(games)}


def insert_plays(
    connection: sa.Connection, protocol: Protocol, row: ParticipantRow, inserts: PlayInserts
) -> None:
    """Executes the one of `inserts` that the participant gets in each game of the session `row`."""
    play_counts = Counter[str]()
    for game in get_games(protocol.get_steps(row.condition)):
        if game.name in row.step_order:
            by_form = inserts[game]
            insert = by_form[(row.form_offset + play_counts[game.design]) % len(by_form)]
            play_id = connection.scalar(insert.returning(plays.c.id))
            link = {"participant_id": row.id, "step": game.name, "play_id": play_id}
            connection.execute(step_plays.insert(), link)
        play_counts[game.design] += 1
