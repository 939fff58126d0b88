"""Hidden outcomes, the neutral style, the ending, and the live panel's curves and last change."""

import html
import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from tests.app.board_helpers import CARDS_BOARD, MIXED, MODEL, ROUTE, ROUTE_BOARD, create_design
from tests.app.helpers import PATH, import_design, play_moves, read_rows, start_playtest
from tests.app.study_helpers import StudyClient, run_participant, sqlite_only, submit_forms

from playprint.amortized.training import Training
from playprint.environment.boards import Move
from playprint.inference.estimates import Estimate, Summary
from playprint.players.priors import get_prior
from playprint_app.composition import build_templates
from playprint_app.play.estimate_changes import find_last_change
from playprint_app.play.messages import PlayTexts
from playprint_app.play.move_service import MoveSubmission, apply_move
from playprint_app.play.move_view import Presentation
from playprint_app.play.play_view import build_play_view
from playprint_app.play.state import Play
from playprint_app.play.tables import moves
from playprint_app.play.value_curves import compute_value_bands
from playprint_app.studies.messages import StudyTexts
from playprint_app.web.formatting import format_number


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.text)).split())


def test_hidden_page_is_identical_for_every_outcome():
    template = build_templates().get_template("play/_play_view.html")

    def render_play(play, hides_outcomes):
        view = build_play_view(play, "/", PlayTexts(), Presentation(hides_outcomes))
        return template.render(play_view=view)

    play, lottery_count = Play(0, "", "preview", "", "seed", 1, None, MIXED, ()), 0
    actions = "left", "right", "right", "up_right", "down_right", "walk", "walk", "right"
    for sequence, action in enumerate(actions, 1):
        play, _ = apply_move(play, MoveSubmission(sequence=sequence, action=action))
        *earlier, last = play.steps
        board = MIXED.boards[last.board - 1]
        payoffs = board.lotteries[board.get_topology().nodes[last.end_row, last.end_col]].payoffs
        variants = [replace(play, steps=(*earlier, last._replace(payoff=p))) for p in payoffs]
        assert len({render_play(variant, True) for variant in variants}) == 1
        assert len({render_play(variant, False) for variant in variants}) == len(payoffs)
        lottery_count += len(payoffs) > 1
    assert lottery_count >= 5


@sqlite_only
def test_study_explains_records_and_finally_lists_hidden_outcomes(db, owner, anonymous_client):
    design = create_design("Cards", CARDS_BOARD, CARDS_BOARD)
    steps, options = ["instructions", "practice", "check", "game"], {"neutral_style": True}
    study = StudyClient(owner, steps, design, hide_outcomes=True, feedback="live", **options)
    page = study.enrol(anonymous_client)
    assert "only at the very end" in page.text
    for expected in ("The result is hidden", "When do you see", "see the result at the end"):
        page, _ = submit_forms(anonymous_client, page, expected)
        assert (expected in page.text, "data-outcome-index" in page.text) == (True, False)
    assert 'class="scene neutral"' in page.text
    text = extract_text(submit_forms(anonymous_client, page)[0])
    first, second = (format_number(move.payoff, signed=True) for move in read_rows(db, moves))
    assert f"Move 1 {first} Move 2 {second}" in text
    (row,) = study.download_table("participants")
    assert (row["hide_outcomes"], row["neutral_style"]) == ("1", "1")
    for path in ("protocol", "protocol/ethics"):
        assert "hidden until the end" in owner.get(f"{study.url}/{path}").text


@sqlite_only
def test_study_cannot_hide_outcomes_from_model_that_reacts_to_them(owner):
    design = create_design("Totals", ROUTE_BOARD, player_model="cumulative_payoff")
    study = StudyClient(owner, ["game"], design, state="draft", hide_outcomes=True)
    response = study.call_api("PATCH", json={"state": "open"})
    assert (response.status_code, "cumulative_payoff react" in response.text) == (422, True)


@sqlite_only
def test_ending_shows_the_paid_move_of_several_games(owner, anonymous_client):
    study = StudyClient(owner, ["game", {"kind": "game", "name": "again"}], ROUTE)
    pages = [run_participant(study, anonymous_client) for _ in range(4)]
    all_moves = study.download_table("moves-game") + study.download_table("moves-again")
    numbers = []
    for page, row in zip(pages, study.download_table("participants"), strict=True):
        numbers.append(number := int(row["bonus_move"]))
        paid = [move for move in all_moves if move["participant"] == row["participant"]][number - 1]
        assert f'<li class="drawn">{number}</li>' in page.text
        assert f'data-node="{paid["end_row"]}-{paid["end_col"]}"' in page.text
        assert anonymous_client.get(page.url).text == page.text
    assert min(numbers) <= 4 < max(numbers)


@sqlite_only
def test_total_is_shown_only_after_the_last_step(owner, anonymous_client):
    page = StudyClient(owner, ["game"], PATH, payment={"bonus": "total"}).enrol(anonymous_client)
    page, _ = submit_forms(anonymous_client, page, "This game is over")
    assert "+6.5" not in page.text
    assert "add up to +6.5" in submit_forms(anonymous_client, page)[0].text
    assert StudyTexts(total="Summe: $payoff") == StudyTexts()


def test_value_band_is_the_value_function_in_points():
    prior = get_prior(ROUTE)
    band = compute_value_bands(ROUTE, prior.draw_points(1024))
    # The curvatures are 1, and loss aversion is log-uniform from 0.4 to 4.5.
    assert band[:, -1] == pytest.approx([20] * 3, rel=1e-5)
    assert band[:, 0] == pytest.approx(-8 * 11.25 ** np.array([0.95, 0.5, 0.05]), rel=0.01)


def test_trained_draws_match_its_summary():
    network = Training(ROUTE).result()
    torch.nn.init.constant_(list(network.network.parameters())[-1], 0.5)
    conditioned = network.compute_posteriors([[]])
    means = network.prior.compute_values(conditioned.draw_points(1024)[0]).mean(0)
    expected = [estimate.mean for estimate in conditioned.list_summaries()[0].traits.values()]
    assert means.tolist() == pytest.approx(expected, rel=0.01)


def test_last_change_is_the_latest_large_shift():
    moves = [Move(board, 1, 1, 1, "stay") for board in range(1, 6)]
    estimates = [{"loss_aversion": Estimate(mean=m, sd=1, low=0, high=9)} for m in (4, 4.1, 3, 3.2)]

    def load_summary(prefix):
        return Summary(traits=estimates[max(0, len(prefix) - 1)], types={})

    def find_change(count, traits, load_summary=load_summary):
        return find_last_change("changes", moves[:count], traits, load_summary)

    assert find_change(4, estimates[3]) == (3, "loss_aversion", 4.1, 3)
    assert find_change(5, estimates[3], pytest.fail).number == 3  # from the cache
    assert find_change(2, estimates[1]) is None
    assert find_change(1, estimates[2]) == (1, "loss_aversion", 4, 3)
    assert find_change(0, estimates[0]) is None


@sqlite_only
def test_panel_names_choice_and_lists_loss_aversion_that_is_no_target(owner):
    gamble = {"moves": 1, "payoffs": [[0, [20, -15]]]}
    design = create_design("Gamble", gamble, gamble, targets=["noise"])
    page = play_moves(owner, start_playtest(owner, import_design(owner, design)), ["right"])
    pattern = r"\+20 or −15 on move 1 last moved .*?: Loss aversion.*?from (\S+) to (\S+)\."
    before, after = map(float, re.search(pattern, extract_text(page)).groups())
    assert after < before


@sqlite_only
def test_panel_has_heat_map_if_values_are_linear(owner):
    traits = {"noise": MODEL["traits"]["noise"], "discount": {"uniform": [0, 1]}}
    model = {"player_model": "expected_value", "traits": traits, "targets": ["discount"]}
    page = owner.get(
        start_playtest(owner, import_design(owner, create_design("EV", ROUTE_BOARD, **model)))
    )
    assert ("Heat map: Exact" in page.text, "Value curve" in page.text) == (True, False)
