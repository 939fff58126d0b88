"""What the projector view shows: counts, and on request the estimates of each condition."""

from collections import defaultdict
from statistics import median
from typing import NamedTuple

import sqlalchemy as sa

from playprint.inference.estimates import Summary
from playprint.players.catalog import Trait
from playprint.players.configuration import Model
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.play.tables import moves, plays
from playprint_app.studies.monitoring.records import list_recent_records
from playprint_app.studies.queries import (
    IS_EXCLUDED,
    ParticipantKind,
    match_participants,
    match_sessions,
)
from playprint_app.studies.repository import Study
from playprint_app.studies.tables import participants, step_plays

MAX_PROJECTED = 300
# In a smaller group, a class could tell whose estimate a dot is.
MIN_GROUP_SIZE = 5

# A step's name and its design's id.
type GameKey = tuple[str, str]


class ProjectorGroup(NamedTuple):
    """The players of one `condition` who have finished a game.

    Attributes:
        estimates: Their posterior means for each trait, or nothing if `size` is below
            `MIN_GROUP_SIZE`. Each list is sorted, so that an index identifies nobody.
    """

    condition: str
    size: int
    estimates: dict[Trait, list[float]]

    def get_median(self, trait: Trait) -> float:
        """Returns the median of `estimates[trait]`."""
        return median(self.estimates[trait])


class ProjectorPanel(NamedTuple):
    """One game step. `player_count` includes those who have made a move but not finished."""

    heading: str
    model: Model
    player_count: int
    finished_count: int
    groups: list[ProjectorGroup]


def list_projector_panels(
    db: Database, study: Study, kind: ParticipantKind, with_groups: bool
) -> list[ProjectorPanel]:
    """Returns a panel per current game, for the newest participants of `kind` without a mark.

    Their `groups` are empty unless `with_groups`, since those need every player's posterior.
    """
    headings: dict[GameKey, str] = {}
    conditions: dict[GameKey, list[str]] = defaultdict(list)
    for step in study.protocol.steps:
        if step.game:
            headings.setdefault(key := (step.name, step.game.design), dict(step)["heading"])
            conditions[key] += step.conditions or study.protocol.arms
    counts, panels = _count_players(db, study, kind), []
    results = _load_results(db, study, kind) if with_groups else {}
    for key, heading in headings.items():
        model = get_design(db, key[1]).model
        groups = _build_groups(model, conditions[key], results.get(key, [])) if with_groups else []
        panels.append(ProjectorPanel(heading, model, *counts.get(key, (0, 0)), groups))
    return panels


def _count_players(
    db: Database, study: Study, kind: ParticipantKind
) -> dict[GameKey, tuple[int, int]]:
    """Returns the numbers of players who have started and who have finished each game."""
    newest = sa.select(participants.c.id).where(match_participants(study.id, kind), ~IS_EXCLUDED)
    rows = db.fetch_rows(newest.order_by(participants.c.id.desc()).limit(MAX_PROJECTED))
    has_move = sa.exists().where(moves.c.play_id == plays.c.id)
    key = step_plays.c.step, plays.c.design_id
    finished_count = sa.func.count().filter(has_move.where(moves.c.next_board.is_(None)))
    query = sa.select(*key, sa.func.count(), finished_count).group_by(*key)
    query = query.select_from(participants.join(step_plays).join(plays))
    query = query.where(match_sessions([row.id for row in rows]), has_move)
    return {(row[0], row[1]): (row[2], row[3]) for row in db.fetch_rows(query)}


def _load_results(
    db: Database, study: Study, kind: ParticipantKind
) -> dict[GameKey, list[tuple[str, Summary]]]:
    """Returns the condition and the summary of each finished play."""
    filters = ~participants.c.is_test, ~IS_EXCLUDED
    results: dict[GameKey, list[tuple[str, Summary]]] = defaultdict(list)
    for record in list_recent_records(db, study, kind, MAX_PROJECTED, filters=filters):
        for name, game in record.games.items():
            if game.is_finished and game.summary:
                results[name, game.design_id].append((record.condition or "", game.summary))
    return results


def _build_groups(
    model: Model, conditions: list[str], results: list[tuple[str, Summary]]
) -> list[ProjectorGroup]:
    summaries: dict[str, list[Summary]] = {condition: [] for condition in conditions}
    for condition, summary in results:
        summaries.setdefault(condition, []).append(summary)
    groups = []
    for condition, group in summaries.items():
        traits = model.targets if len(group) >= MIN_GROUP_SIZE else ()
        estimates = {trait: sorted(item.traits[trait].mean for item in group) for trait in traits}
        groups.append(ProjectorGroup(condition, len(group), estimates))
    return groups
