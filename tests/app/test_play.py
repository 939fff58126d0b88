import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import sqlalchemy as sa
from tests.app.helpers import (
    COINS,
    PATH,
    POOL,
    import_design,
    play_moves,
    post_move,
    read_rows,
    start_playtest,
)
from tests.app.study_helpers import sqlite_only

from playprint.amortized.training import Training
from playprint.environment.boards import Board, Move
from playprint.inference.adaptive import next_board
from playprint.inference.estimates import Estimate, Flag, Summary
from playprint_app.designs.tables import trained_posteriors
from playprint_app.play.messages import PlayTexts
from playprint_app.play.move_log import MoveLog
from playprint_app.play.move_service import MoveSubmission, apply_move, compute_random_draws
from playprint_app.play.play_view import build_play_view
from playprint_app.play.posterior_view import describe_posterior
from playprint_app.play.repository import build_play_insert, load_play, start_play
from playprint_app.play.tables import moves, plays


def read_logged_moves(db):
    return [Move(m.board, m.move, m.row, m.col, m.action) for m in read_rows(db, moves)]


def get_last_segment(url):
    return url.split("/")[-1]


def test_move_is_stored_with_outcome_and_timing(db, owner):
    url = start_playtest(owner, import_design(owner, PATH))
    response = post_move(owner, url, 1, "right", response_ms=812, lost_focus="true")
    assert "You got −3." in response.text
    (stored,) = read_rows(db, moves)
    assert (stored.end_col, stored.payoff, stored.response_ms) == (2, -3, 812)
    assert stored.lost_focus
    assert db.fetch_rows(sa.select(moves).filter_by(created_at=stored.created_at)) == [stored]


def test_plain_form_post_moves_and_reload_resumes(owner):
    url = start_playtest(owner, import_design(owner, PATH))
    owner.post(url, data={"sequence": 1, "action": "stay"})
    page = owner.post(url, data={"sequence": 2, "action": "right"})
    assert page.text == owner.get(url).text
    assert "You are on row 1, column 2." in page.text
    assert "2.75" not in page.text  # the total


@sqlite_only
def test_finite_planning_shows_remaining_moves_and_no_total(owner):
    page = play_moves(
        owner, start_playtest(owner, import_design(owner, COINS)), ["up", "right", "up"]
    )
    assert "Board 2 of 2" in page.text
    assert "Moves left: 1" in page.text
    assert "Total" not in page.text


def test_concurrent_duplicate_moves_store_one_row_and_outcome(db, owner):
    url = start_playtest(owner, import_design(owner, COINS))
    play_moves(owner, url, ["up"])
    with ThreadPoolExecutor(10) as pool:
        responses = list(pool.map(lambda _: post_move(owner, url, 2, "right"), range(10)))
    assert len({response.text for response in responses}) == 1
    assert "The coin gave you" in responses[0].text
    assert len(read_rows(db, moves)) == 2


def test_out_of_sequence_moves_are_ignored(db, owner):
    url = start_playtest(owner, import_design(owner, PATH))
    assert post_move(owner, url, 2, "right").status_code == 200
    assert read_rows(db, moves) == []
    assert "All done" in play_moves(owner, url, ["right", "stay", "right"]).text
    before = read_rows(db, moves)
    assert {post_move(owner, url, sequence, "stay").status_code for sequence in range(-1, 6)} == {
        200
    }
    assert read_rows(db, moves) == before


@sqlite_only
def test_invalid_action_is_rejected_with_cause(db, owner):
    url = start_playtest(owner, import_design(owner, COINS))
    play_moves(owner, url, ["up"])
    for action, cause in (("up", "use stay or right"), ("left", "use stay or right")):
        response = post_move(owner, url, 2, action)
        assert response.status_code == 422
        assert cause in response.text
    assert len(read_rows(db, moves)) == 1


@sqlite_only
def test_certain_slip_keeps_position(db, owner):
    board = Board(moves=2, payoffs=((1, 5),), slip=((1, 0),))
    url = start_playtest(owner, import_design(owner, PATH.model_copy(update={"boards": (board,)})))
    assert "You slipped" in play_moves(owner, url, ["right"]).text
    assert [(m.end_col, m.payoff, m.slipped) for m in read_rows(db, moves)] == [(1, 1, True)]


def test_random_draws_are_uniform_independent_and_seed_dependent():
    pairs = [compute_random_draws("seed", sequence) for sequence in range(4000)]
    assert sum(coin < 0.5 for _, coin in pairs) / 4000 == pytest.approx(0.5, abs=0.025)
    assert sum(s < 0.2 and c < 0.5 for s, c in pairs) / 4000 == pytest.approx(0.1, abs=0.015)
    assert compute_random_draws("seed", 1) == pairs[1] != compute_random_draws("other", 1)


@sqlite_only
def test_adaptive_gambles_render_as_cards_and_follow_next_board(db, owner):
    url = start_playtest(owner, import_design(owner, POOL))
    page = owner.get(url).text
    assert "Choice 1 of 3" in page
    assert "for sure" in page
    assert "All done" in play_moves(owner, url, ["right", "stay", "right"]).text
    board_numbers = [
        read_rows(db, plays)[0].first_board,
        *(stored.next_board for stored in read_rows(db, moves)),
    ]
    assert board_numbers == [next_board(POOL, read_logged_moves(db)[:n]) for n in range(4)]
    assert [n.board for n in read_logged_moves(db)] == board_numbers[:3]


def test_play_supports_custom_board_order_and_texts(db, owner):
    design_id = get_last_segment(import_design(owner, COINS))
    with db.write() as connection:
        connection.execute(
            build_play_insert(COINS, design_id, 1, "participant", board_order=[2, 1])
        )
    play = load_play(db, read_rows(db, plays)[0].token)
    texts = PlayTexts(board_count="Brett $number von $total, $unknown")
    assert build_play_view(play, "/elsewhere", texts).counters[0] == "Brett 1 von 2, $unknown"
    for sequence in range(1, 5):
        play, _ = apply_move(play, MoveSubmission(sequence=sequence, action="stay"))
    assert ([step.board for step in play.steps], play.position) == ([2, 2, 1, 1], None)


def test_participant_play_is_not_accessible_as_playtest(db, owner, anonymous_client):
    token = start_play(db, get_last_segment(import_design(owner, PATH)), 1, "participant")
    assert anonymous_client.get(f"/play/{token}").status_code == 404


def test_batch_commit_isolates_duplicate_and_orphan_moves(db, owner):
    design_id = get_last_segment(import_design(owner, PATH))
    first, second = (load_play(db, start_play(db, design_id, 1, "bot")) for _ in range(2))
    batch = [
        apply_move(play, MoveSubmission(sequence=1, action=action))[1]
        for play, action in (
            (first, "stay"),
            (first, "right"),
            (replace(first, id=999), "stay"),
            (second, "right"),
        )
    ]
    log = MoveLog(db)

    async def append_together():
        with db.write():  # on SQLite this blocks the writer, so the moves form one batch
            appended = asyncio.gather(*map(log.append, batch), return_exceptions=True)
            await asyncio.sleep(0)
        return await appended

    assert asyncio.run(append_together()) == [True, False, False, True]
    assert [stored.action for stored in read_rows(db, moves)] == ["stay", "right"]


def test_trained_posterior_is_shown_once_stored(db, owner):
    design_url = import_design(owner, PATH)
    url = start_playtest(owner, design_url)
    assert "Value curve: Trained" not in post_move(owner, url, 1, "right").text
    weights = Training(PATH).result().to_bytes()
    with db.write() as connection:
        connection.execute(
            trained_posteriors.insert().values(
                design_id=get_last_segment(design_url), weights=weights
            )
        )
    curves = re.findall(r"Value curve: (\w+)", post_move(owner, url, 2, "right").text)
    assert curves == ["Trained", "Exact"]
    assert "trained_gain_curvature_mean" in owner.get(f"{design_url}/traits.csv").text


def test_share_link_requires_no_account_and_can_be_disabled(db, owner, anonymous_client):
    design_url = import_design(owner, PATH)
    page = owner.post(f"{design_url}/share", data={"is_open": "true"})
    link = re.search(r"http://testserver(/share/[\w-]+)", page.text)[1]
    assert (anonymous_client.get(link).status_code, anonymous_client.head(link).status_code) == (
        200,
        200,
    )
    assert read_rows(db, plays) == []

    started = anonymous_client.post(link)
    assert not anonymous_client.cookies
    assert "https://" not in started.text
    assert read_rows(db, plays)[0].seed not in started.text

    owner.post(f"{design_url}/share", data={"is_open": "false"})
    assert (anonymous_client.get(link).status_code, anonymous_client.post(link).status_code) == (
        404,
        404,
    )
    assert "All done" in play_moves(anonymous_client, started.url.path, ["stay"] * 3).text
    assert "finished" in owner.get(f"{design_url}/plays").text


def test_summary_sentence_states_only_what_intervals_support():
    def build_summary(gain, loss, flags=()):
        intervals = {"gain_curvature": gain, "loss_curvature": loss}
        traits = {
            t: Estimate(mean=1, sd=1, low=low, high=high) for t, (low, high) in intervals.items()
        }
        return Summary(traits=traits, types={}, flags=flags)

    assert describe_posterior(PATH.model, build_summary((0.5, 0.9), (0.9, 1.4))) == (
        "In this play, big gains count for less than their size."
    )
    assert "and big losses hurt extra" in describe_posterior(
        PATH.model, build_summary((0.5, 0.9), (1.1, 1.4))
    )
    assert "No clear leaning" in describe_posterior(
        PATH.model, build_summary((0.5, 1.1), (0.9, 1.4))
    )
    flagged = build_summary((0.5, 0.9), (1.1, 1.4), [Flag(kind="random")])
    assert "big gains" not in describe_posterior(PATH.model, flagged)
