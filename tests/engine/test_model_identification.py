"""Designs that tell player models apart."""

import pytest
import torch
from tests.engine.boards import GAMBLE, LANES, MAZE, create_design

from playprint import (
    Design,
    DesignRequest,
    InputError,
    design,
    evaluate,
    finish,
    infer,
    next_board,
    simulate,
    start_search,
)
from playprint.designs import Adaptive
from playprint.designs.conversion import list_candidate_models
from playprint.designs.reference_designs import create_gamble
from playprint.evaluation import identification, scores
from playprint.evaluation.identification import IdentificationTask
from playprint.evaluation.scores import ScoringTask
from playprint.inference import model_identification
from playprint.inference.model_identification import CandidateTables
from playprint.mdp.state_space import BoardTensors, get_state_space
from playprint.players.priors import get_prior
from playprint.search.objectives import PointGroups, estimate_objective
from playprint.simulation.simulator import Simulator

THEORIES = ["prospect_theory", "mean_variance", "cumulative_payoff"]


@pytest.fixture(autouse=True)
def reduce_point_counts(monkeypatch):
    monkeypatch.setattr(model_identification, "EVIDENCE_POINTS", 512)
    monkeypatch.setattr(model_identification, "MAX_POINTS", 256)
    monkeypatch.setattr(identification, "STEPS_PER_MODEL", 2)
    monkeypatch.setattr(scores, "COVERAGE_PLAYERS", 2)


def add_models(source, names):
    models = list_candidate_models(source, names)
    return source.model_copy(update={"alternative_models": models[1:]})


def identify_models(source, players=1200):
    return finish(IdentificationTask(Simulator(source), source.candidate_models, players, 0))


def test_objective_matches_enumeration_of_plays():
    source = add_models(create_design(LANES | {"moves": 2}), ["cumulative_payoff"])
    candidates, masses = CandidateTables(source, source.candidate_models), torch.tensor([0.7, 0.3])
    points = [prior.draw_points(32) for prior in candidates.priors]
    space = get_state_space(source.shapes[0], "finite")
    tensors = BoardTensors.from_boards(source.boards, space)
    tensors.payoffs.requires_grad_()

    histories, joint = candidates.tables[0].groups[0].space, []
    for prior, positions, mass in zip(candidates.priors, points, masses, strict=True):
        traits = prior.compute_traits(positions)
        policy = prior.model.player.compute_log_policy(histories, tensors, traits)[:, :, 0].exp()
        joint.append(mass * (policy[0, :, None] * policy[1:]).mean(-1).flatten())
    joint, baseline = torch.stack(joint), masses.square().sum()
    expected = ((joint.square().sum(0) / joint.sum(0)).sum() - baseline) / (1 - baseline)

    groups = PointGroups(
        [p.expand(1, 400, -1, -1) for p in points], False, masses.expand(1, 400, -1)
    )
    draws = torch.rand(2, 2, 1, 400 * 64, generator=torch.Generator().manual_seed(0))
    estimate = estimate_objective("models", candidates.priors, space, tensors, groups, draws)
    assert estimate.scores.item() == pytest.approx(expected.item(), rel=0.05)
    found, exact = (
        torch.autograd.grad(value, tensors.payoffs)[0] for value in (estimate.surrogate, expected)
    )
    assert (found - exact).norm() < 0.1 * exact.norm()


def test_searched_gambles_identify_models_better_than_arbitrary_ones():
    settings = {"models": ["expected_value", "mean_variance"], "boards": 1, "effort": "quick"}
    result = design(preset="gambles", traits={"noise": 0.1}, **settings)
    arbitrary = result.model_copy(update={"boards": (create_gamble(0, 12, -9),)})
    assert identify_models(result).error.value < identify_models(arbitrary).error.value - 0.03


@pytest.mark.parametrize("adaptive", [False, True])
def test_search_remembers_candidates_and_resumes(short_schedule, adaptive):
    settings = {"boards": 2, "moves": 2, "effort": "quick", "adaptive": adaptive}
    request = DesignRequest(objective="models", layout="lanes", **settings)
    search, resumed = start_search(request), start_search(request)
    while search.progress < 0.8:
        search.advance()
    resumed.restore(search.checkpoint())
    result = Design.from_json(finish(resumed).to_json())
    assert result.boards == finish(search).boards
    assert [model.player_model for model in result.candidate_models] == THEORIES
    assert result.fingerprint != result.model_copy(update={"alternative_models": ()}).fingerprint


def test_equivalent_models_share_players_equally():
    result = identify_models(add_models(create_design(GAMBLE, GAMBLE), ["cumulative_payoff"]))
    assert result.error.value == 0.5
    assert {score.value for row in result.confusion.values() for score in row.values()} == {0.5}


def test_evaluate_gives_confusion_matrix_across_checkpoints():
    source = create_design(LANES, MAZE)
    task = ScoringTask(add_models(source, THEORIES), 200)
    while task.progress < 1:
        task.advance()
        checkpoint, task = task.checkpoint(), ScoringTask(task.design, 200)
        task.restore(checkpoint)
    result = evaluate(source, 200, models=THEORIES)
    assert task.result() == result
    for name, row in result.identification.confusion.items():
        assert sum(score.value for score in row.values()) == pytest.approx(1)
        assert max(row, key=lambda other, row=row: row[other].value) == name
    assert 0 < result.flatten()["identification_error"] < 0.55


def test_adaptive_play_selects_boards_that_separate_the_models():
    # Only the last two boards have several moves, on which the two models differ.
    gambles = [GAMBLE | {"payoffs": [[0, [10, -loss]]]} for loss in (4, 8, 12)]
    for_traits = create_design(*gambles, LANES, MAZE, adaptive={"rounds": 3})
    pool = add_models(for_traits, ["cumulative_payoff"])
    simulator, prior = Simulator(pool), get_prior(pool)
    traits = prior.compute_traits(prior.draw_points(6))
    for play in simulator.play(traits, torch.Generator().manual_seed(0)).plays.tolist():
        moves = simulator.choice_table.get_moves(play)
        order = [move.board for move in moves if move.move == 1]
        assert set(order[:2]) == {4, 5}
        assert [next_board(pool, moves[:count]) for count in (0, 3, 6)] == order

    stopping = pool.model_copy(update={"adaptive": Adaptive(rounds=3, stop_at=0.4)})
    lengths = simulate(stopping, 40, seed=0).groupby("participant").size()
    assert lengths.min() == 3 < lengths.max()


def test_infer_gives_model_probabilities():
    source = add_models(create_design(LANES, MAZE, LANES), ["mean_variance"])
    table = infer(source, simulate(source, 20, seed=0))
    own, other = (table[f"model_probability_{name}"] for name in THEORIES[:2])
    assert (own + other).tolist() == pytest.approx([1] * 20)
    assert own.mean() > 0.6


def test_design_refuses_candidates_with_other_rules():
    content = add_models(create_design(LANES), ["expected_value"]).to_json()
    with pytest.raises(InputError, match="alternative_models: all models must have the same"):
        Design.from_json(content.replace('"hidden"', '"stay"', 1))
