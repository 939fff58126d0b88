import pytest
from tests.app.helpers import (
    COINS,
    PATH,
    import_design,
    play_moves,
    post_move,
    read_csv,
    start_playtest,
)

from playprint.environment.boards import Move
from playprint.inference.exact import posterior


def test_moves_csv_contains_moves_and_outcomes(owner):
    design_url = import_design(owner, PATH)
    play_moves(owner, start_playtest(owner, import_design(owner, COINS)), ["up"])
    url = start_playtest(owner, design_url)
    post_move(owner, url, 1, "right", response_ms=950, lost_focus="false")
    post_move(owner, url, 2, "right")
    table = read_csv(owner.get(f"{design_url}/moves.csv").content)
    assert list(table[0])[:6] == ["participant", "board", "move", "row", "col", "action"]
    assert [list(row.values())[:-1] for row in table] == [
        ["2", "1", "1", "1", "1", "right", "1", "2", "-3.0", "0", "950", "0", "playtest"],
        ["2", "1", "2", "1", "2", "right", "1", "3", "4.75", "0", "", "", "playtest"],
    ]
    assert table[0]["time"].endswith("Z")


def test_traits_csv_matches_posterior_of_moves_csv(owner):
    design_url = import_design(owner, COINS)
    play_moves(owner, start_playtest(owner, design_url), ["up", "right", "stay", "right"])
    play_moves(owner, start_playtest(owner, design_url), ["stay"])
    start_playtest(owner, design_url)
    moves = read_csv(owner.get(f"{design_url}/moves.csv").content)
    traits = read_csv(owner.get(f"{design_url}/traits.csv").content)
    assert [(row["moves"], row["finished"]) for row in traits] == [("4", "1"), ("1", "0")]
    for row in traits:
        participant_moves = [
            Move(*(int(move_row[name]) for name in Move._fields[:4]), move_row["action"])
            for move_row in moves
            if move_row["participant"] == row["participant"]
        ]
        for name, value in posterior(COINS, participant_moves).summary().to_columns().items():
            assert type(value)(row[name]) == pytest.approx(value)


def test_exports_without_plays_contain_only_header(owner):
    design_url = import_design(owner, PATH)
    for name in ("moves", "traits"):
        (header,) = owner.get(f"{design_url}/{name}.csv").content.decode("utf-8-sig").splitlines()
        assert header.startswith("participant,")
