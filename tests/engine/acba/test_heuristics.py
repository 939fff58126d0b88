import io

import numpy as np
import pandas as pd
import pytest
from benchmarks.acba_heuristics import sample_design, simulate_heuristics

import playprint
from playprint import Design, GraphBoard, Move
from playprint.acba import MovesAnalysis, explain_moves
from playprint.acba.heuristics.features import OptionTable
from playprint.core.errors import InputError
from playprint.population import compare_models
from playprint.tables.moves import read_moves

DESIGN = sample_design(board_count=12, seed=0)


@pytest.fixture(scope="module")
def moves():
    return simulate_heuristics(DESIGN, ["Worst", "Target"], 24, seed=0)


@pytest.fixture(scope="module")
def result(moves):
    return explain_moves(DESIGN, moves, group="heuristic")


def test_planted_heuristics_are_recovered_and_beat_prospect_theory(result):
    findings = result.findings
    for group in findings.groups[1:]:
        assert group.shared.signs == {group.name: 1}
        assert findings.compare_losses(group)["shared"].difference.high < 0
    own = pd.read_csv(io.BytesIO(result.files["participant_rules.csv"]))
    assert np.mean([group in text for group, text in own[["group", "program"]].to_numpy()]) > 0.8
    assert "In Worst: Maximises the worst case." in findings.summary()


def test_prospect_theory_loss_equals_that_of_compare_models(moves, result):
    (score,) = compare_models(DESIGN, moves, ["prospect_theory"]).scores
    row = result.findings.compare_losses(result.findings.groups[0])["prospect_theory"]
    assert row.loss == pytest.approx(score.held_out_loss)


def test_no_rule_beats_prospect_theory_on_its_own_players():
    findings = explain_moves(DESIGN, playprint.simulate(DESIGN, 16)).findings
    rows = findings.compare_losses(findings.groups[0])
    assert rows["prospect_theory"].loss == min(row.loss for row in rows.values())


def test_random_moves_give_no_rule_and_no_gain():
    findings = explain_moves(DESIGN, simulate_heuristics(DESIGN, ["Random"], 6, seed=0)).findings
    rows = findings.compare_losses(findings.groups[0])
    assert findings.groups[0].shared.program == "0"
    assert min(rows["shared"].loss, rows["own"].loss) >= rows["chance"].loss - 1e-9


def test_heldout_boards_do_not_affect_the_rule_that_predicts_them():
    # A rule that had seen both folds would score at chance or better on the two together.
    first, second = (
        simulate_heuristics(DESIGN, [name], 4, seed=0) for name in ("Worst", "Reckless")
    )
    moves = pd.concat([first[first["board"] % 2 == 0], second[second["board"] % 2 == 1]])
    findings = explain_moves(DESIGN, moves).findings
    rows = findings.compare_losses(findings.groups[0])
    assert (
        min(rows[model].loss for model in ("shared", "single", "own")) > 1.2 * rows["chance"].loss
    )


def test_features_of_a_graph_match_known_values():
    lottery = {"payoffs": [30, -10], "probabilities": [0.25, 0.75]}
    actions = {"walk": {"a": 1}, "long jump": {"c": 0.2, "b": 0.8}}
    states = {
        "a": {"payoff": 2, "actions": actions},
        "b": {"payoff": lottery, "actions": {"walk": {"a": 1}}},
        "c": {"payoff": -5, "actions": {"walk": {"c": 1}}},
    }
    board = GraphBoard(moves=3, start="a", states=states)
    table = OptionTable(
        Design(name="g", model=DESIGN.model, boards=[board]), {"p": [Move(1, 1, 1, 1, "walk")]}
    )
    features = table.compute_features()
    expected = {
        "Payoff": [2, -1], "Target": [2, 0], "Worst": [2, -10], "Best": [2, 30],
        "Probability": [1, 0.8], "LossChance": [0, 0.8], "NextBest": [2, 0.6],
        "Continuation": [4, 1.2], "IsLongJump": [0, 1],
    }  # fmt: skip
    order = np.argsort(features["IsLongJump"][0])
    for name, values in expected.items():
        assert features[name][0, order] == pytest.approx(values), name


def test_restored_analysis_gives_the_same_files(moves):
    plays = read_moves(DESIGN, moves[moves["participant"].isin(["p0", "p1"])])
    first, second = MovesAnalysis(DESIGN, plays), MovesAnalysis(DESIGN, plays)
    for _ in range(2):
        first.advance()
    second.restore(first.checkpoint())
    assert playprint.finish(second).files == playprint.finish(first).files


def test_single_board_is_refused(moves):
    with pytest.raises(InputError, match="no participant played two boards"):
        explain_moves(DESIGN, moves[moves["board"] == 1])
