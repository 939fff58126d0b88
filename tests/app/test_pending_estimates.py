"""Estimates are computed after a move's acknowledgement, and every reader still gets them."""

from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from tests.app.helpers import (
    COINS,
    PATH,
    import_design,
    play_moves,
    read_csv,
    read_rows,
    start_playtest,
)
from tests.app.study_helpers import StudyClient, run_participant, sqlite_only

from playprint.environment.boards import Move
from playprint.inference.exact import posterior
from playprint_app.db.database import Database, get_utc_now
from playprint_app.db.migrations import build_alembic_config
from playprint_app.play import estimates, estimator
from playprint_app.play.tables import moves, plays


def list_summaries(db):
    return [row.summary for row in read_rows(db, moves)]


def compute_summaries(db, design):
    played = [Move(m.board, m.move, m.row, m.col, m.action) for m in read_rows(db, moves)]
    prefixes = (played[:count] for count in range(1, len(played) + 1))
    return [posterior(design, prefix).summary().model_dump_json() for prefix in prefixes]


def play_path(owner):
    design_url = import_design(owner, PATH)
    play_moves(owner, start_playtest(owner, design_url), ["right", "stay", "right"])
    return design_url


def run_before_estimates(monkeypatch, callback):
    compute = estimates.compute_estimates

    def run_and_compute(*arguments):
        callback()
        return compute(*arguments)

    monkeypatch.setattr(estimates, "compute_estimates", run_and_compute)


def test_readers_get_the_values_that_another_process_stores(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], COINS)
    run_participant(study, anonymous_client)
    assert list_summaries(db) == [None] * 4
    with closing(Database(db.url)) as other:
        estimator.complete_pending_moves(other, set())
    assert list_summaries(db) == compute_summaries(db, COINS)

    for path in (
        "/tables/moves.csv",
        "/tables/moves",
        "/tables/participants.csv",
        "/tables/participants",
    ):
        estimator.complete_pending_moves(db, set())
        expected = study.call_api("GET", path).raise_for_status().text
        clear = moves.update().values(summary=None, estimates=None)
        db.execute_write(clear.where(moves.c.sequence != 2))
        assert study.call_api("GET", path).text == expected
        assert list_summaries(db)[-1] == compute_summaries(db, COINS)[-1]


@sqlite_only
def test_pending_plays_are_exported_when_nothing_can_be_stored(db, owner, monkeypatch):
    design_url = play_path(owner)

    def fail(*_):
        raise sa.exc.OperationalError("UPDATE", {}, OSError("database or disk is full"))

    monkeypatch.setattr(Database, "execute_write", fail)
    (row,) = read_csv(owner.get(f"{design_url}/traits.csv").content)
    played = [Move(m.board, m.move, m.row, m.col, m.action) for m in read_rows(db, moves)]
    expected = posterior(PATH, played).summary().to_numeric_columns()
    assert {name: float(row[name]) for name in expected} == expected
    assert list_summaries(db) == [None] * 3


@pytest.mark.parametrize(
    ("change", "expected"),
    [(plays.delete(), []), (moves.update().values(created_at=get_utc_now()), [None] * 3)],
    ids=["erased", "restored"],
)
def test_estimates_of_a_replaced_move_are_discarded(db, owner, monkeypatch, change, expected):
    play_path(owner)
    run_before_estimates(monkeypatch, lambda: db.execute_write(change))
    estimator.complete_pending_moves(db, set())
    assert list_summaries(db) == expected


@sqlite_only
def test_failing_play_does_not_block_the_others(db, owner, caplog):
    design_url, failed_play_ids = play_path(owner), set()
    play_moves(owner, start_playtest(owner, design_url), ["stay"])
    db.execute_write(moves.update().filter_by(play_id=1, sequence=1).values(action="left"))
    for _ in range(2):
        estimator.complete_pending_moves(db, failed_play_ids)
    assert [summary is None for summary in list_summaries(db)] == [True, True, True, False]
    assert caplog.text.count("estimates of play 1 could not") == 1


def test_migration_keeps_stored_moves(db, owner):
    play_path(owner)
    estimator.complete_pending_moves(db, set())
    expected = read_rows(db, moves)
    db.execute_write(sa.text("DROP INDEX ix_moves_pending"))
    config = build_alembic_config(db)
    command.stamp(config, "0018")
    command.upgrade(config, "0019")
    assert read_rows(db, moves) == expected
    db.execute_write(plays.delete())
    assert read_rows(db, moves) == []
