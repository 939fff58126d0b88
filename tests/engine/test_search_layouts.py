"""Search on every kind of board, under every kind of player model."""

import pytest
import torch
from pydantic import ValidationError
from tests.engine.boards import GRAPH, LANES, MAZE, create_design
from tests.engine.toy_player import Optimist

from playprint import Design, DesignRequest, InputError, design
from playprint.designs.layouts import clear_payoffs, create_template
from playprint.evaluation.scores import preview_scores
from playprint.mdp.state_space import BoardTensors
from playprint.players.priors import Prior
from playprint.search.space import SearchSpace

SMALL = {"boards": 2, "moves": 3, "effort": "quick"}
THREE_OUTCOMES = {"payoffs": [15, -10, 2], "probabilities": [0.5, 0.3, 0.2]}


@pytest.mark.parametrize(
    "settings",
    [
        {"layout": "lanes"},
        {"layout": "lanes", "learn": "both"},
        {"layout": "maze", "locks": [{"row": 2, "col": 3, "payoff": THREE_OUTCOMES, "slip": 0.3}]},
        {"preset": "gambles"},
        {"topology": create_design(GRAPH)},
        {"topology": create_design(MAZE), "max_coins": 0},
    ],
    ids=["lanes", "slippery lanes", "locked maze", "gambles", "graph", "slippery maze"],
)
def test_scored_board_has_the_policy_of_the_saved_board(settings):
    request = DesignRequest(**settings)
    space, prior = SearchSpace(request, [0]), Prior(request.model)
    candidate = space.sample_candidates(1, torch.Generator().manual_seed(0))
    boards, traits = space.to_boards(candidate), prior.compute_traits(prior.draw_points(8))
    scored, saved = (
        request.model.player.compute_log_policy(space.state_space, tensors, traits).exp()
        for tensors in (
            space.to_tensors(candidate, rounded=True),
            BoardTensors.from_boards(boards, space.state_space),
        )
    )
    assert torch.allclose(scored, saved, atol=1e-4)
    assert space.to_boards(space.encode_boards(boards)) == boards
    assert Design.from_json(request.create_design(boards).to_json()).boards == boards
    assert DesignRequest(**request.model_dump(mode="json", exclude_none=True)) == request


@pytest.mark.parametrize("adaptive", [False, True])
def test_lanes_have_whole_payoffs_and_capped_lotteries_in_tenths(short_schedule, adaptive):
    result = design(layout="lanes", max_coins=3, adaptive=adaptive, **SMALL)
    assert result.model.payoff_scale == 10
    assert set(result.shapes) == set(create_design(LANES).shapes)
    lotteries = [lottery for board in result.boards for lottery in board.lotteries]
    assert {x for lottery in lotteries for x in lottery.payoffs} <= set(range(-20, 21))
    probabilities = {p for lottery in lotteries for p in lottery.probabilities}
    assert {0.5, 1} < probabilities | {0.5} <= {tenths / 10 for tenths in range(1, 11)}
    assert max(sum(not x.is_sure for x in board.lotteries) for board in result.boards) <= 3


def test_topology_keeps_everything_but_payoffs(short_schedule):
    source = create_design(GRAPH, MAZE)
    result = design(topology=source, effort="quick")
    assert result.model == source.model
    assert result.boards != source.boards
    assert list(map(clear_payoffs, result.boards)) == list(map(clear_payoffs, source.boards))


def test_maze_is_connected_and_has_no_open_block():
    mazes = [create_template("maze", 6, 7, 5, seed) for seed in range(10)]
    assert len({maze.walls for maze in mazes}) == 10
    for topology in (maze.get_topology("hidden") for maze in mazes):
        cells = set(topology.locations)
        assert len(topology.distances) == len(cells) > 21
        assert not any({(r + 1, c), (r, c + 1), (r + 1, c + 1)} <= cells for r, c in cells)


def test_search_measures_the_trait_of_a_custom_model():
    settings = {"traits": {"noise": 0.1, "discount": 0.5}, "boards": 1, "moves": 2}
    result = design(layout="lanes", player_model=Optimist, effort="quick", **settings)
    assert (result.model.player_model, result.model.targets) == ("optimist", ("optimism",))
    assert preview_scores(result).unexplained < 0.3


@pytest.mark.parametrize("name", ["cumulative_payoff", "limited_depth", "expected_utility"])
def test_search_runs_under_built_in_model(short_schedule, name):
    result = design(layout="maze", player_model=name, **SMALL)
    assert result.model.player_model == name
    assert preview_scores(result).unexplained < 1


def test_request_sets_format_2_keys_and_scales_with_the_payoffs():
    traits = {"loss_curvature": "gain_curvature", "stay_bias": {"uniform": (-1, 1)}}
    model = DesignRequest(
        preset="gambles", weighting="prelec", traits=traits, highest_payoff=2000
    ).model
    assert (model.weighting, model.payoff_scale) == ("prelec", 1000)
    assert model.targets == ("gain_curvature", "loss_aversion")
    assert DesignRequest(base_model=model).model == model


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"layout": "lanes", "rows": 1}, "rows: must be at least 2"),
        ({"layout": "lanes", "cols": 4, "moves": 5}, "cols: must be 6"),
        ({"layout": "lanes", "locks": [{"row": 1, "col": 1, "payoff": 0}]}, "no row 1, col 1"),
        ({"topology": [GRAPH], "moves": 4}, "moves: is set by the topology"),
        ({"preset": "gambles", "layout": "maze"}, "layout: gambles have their own"),
        ({"layout": "maze", "method": "variational", "objective": "information"}, "without walls"),
        ({"player_model": "absent"}, "player_model: 'absent' is not a player model"),
        ({"player_model": "mean_variance", "traits": {"reference": 1}}, "not a parameter of"),
        ({"player_model": "cumulative_payoff", "moves": 15}, "moves: a player model with latent"),
        ({"models": ["mean_variance"]}, "models: name at least 2"),
        ({"models": ["mean_variance", "expected_value"], "objective": "error"}, "the objective"),
        ({"preset": "paper", "objective": "models"}, "planning: must be 'finite'"),
    ],
)
def test_invalid_request_names_the_field(settings, message):
    with pytest.raises(ValidationError) as raised:
        DesignRequest(**settings)
    assert message in str(InputError.from_details(raised.value.errors()))
