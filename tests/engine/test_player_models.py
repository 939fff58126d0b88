"""What every player model must satisfy, on grids and on graphs."""

import json
import math
import random
import subprocess
import sys
from collections import Counter

import pytest
import torch
from tests.engine.boards import (
    GAMBLE,
    GRAPH,
    LANES,
    MAZE,
    create_design,
    create_random_graph,
    multiply_payoffs,
)
from tests.engine.reference_player import ReferencePlayer
from tests.engine.toy_player import Optimist

from playprint import Design, convert_design, infer, next_board, posterior, simulate
from playprint.environment.moves import group_by_board, validate_path
from playprint.mdp.choice_table import ChoiceTable, create_shared_tables, get_choice_table
from playprint.mdp.state_space import BoardTensors
from playprint.players.catalog import BUILT_IN_MODELS
from playprint.players.priors import get_prior
from playprint.simulation.simulator import Simulator

BUILT_IN = [player.name for player in BUILT_IN_MODELS]
FREE_TRAITS = {
    "probability_weighting": {"uniform": [0.5, 1.2]},
    "noise": {"log_normal": {"median": 0.6, "log_sd": 0.5, "low": 0.2, "high": 2}},
    "discount": {"uniform": [0.3, 1]},
    "stay_bias": {"normal": {"mean": 0, "sd": 1, "low": -2, "high": 2}},
}
DESIGN = create_design(LANES, GAMBLE, MAZE, GRAPH, traits=FREE_TRAITS)


@pytest.fixture(params=[*BUILT_IN, Optimist])
def design(request):
    return convert_design(DESIGN, request.param)


def simulate_moves(table, traits):
    rows = table.simulate_plays(traits, torch.Generator().manual_seed(0)).rows
    return [table.get_moves(play) for play in rows.tolist()]


def draw_traits(design, count):
    prior = get_prior(design)
    return prior.compute_traits(prior.draw_points(count))


def get_player_traits(traits, index):
    return {name: float(t[index]) if torch.is_tensor(t) else t for name, t in traits.items()}


def assert_matches_reference(design, player_count=6):
    table, traits = get_choice_table(design), draw_traits(design, player_count)
    for index, moves in enumerate(simulate_moves(table, traits)):
        paths = group_by_board(moves)
        actual = table.compute_log_likelihoods(paths, traits)[:, index].exp().tolist()
        own_traits = get_player_traits(traits, index)
        expected = [
            ReferencePlayer(design.model, board, own_traits).compute_likelihood(path)
            for board, path in zip(design.boards, paths, strict=True)
        ]
        assert actual == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("weighting", ["tversky_kahneman", "prelec"])
@pytest.mark.parametrize("name", BUILT_IN)
def test_finite_planning_matches_reference(name, weighting):
    graphs = [create_random_graph(random.Random(count), count) for count in (3, 4, 6)]
    traits = FREE_TRAITS | {"reference": 2}
    sure = MAZE | {"payoffs": [[5, None, 9], [-4, 1, 3]], "moves": 4}
    design = create_design(
        LANES, GAMBLE, MAZE, GRAPH, sure, *graphs, traits=traits, weighting=weighting
    )
    assert_matches_reference(convert_design(design, name))


@pytest.mark.parametrize("name", ["prospect_theory", "expected_utility", "limited_depth"])
def test_infinite_planning_with_cycles_matches_reference(name):
    loop = MAZE | {"actions": ["left", "right", "up", "down"]}
    traits = FREE_TRAITS | {"probability_weighting": 1, "discount": {"uniform": [0.3, 0.8]}}
    graph = create_random_graph(random.Random(0), 3)
    # The unreachable state has more outcomes than any that play can reach.
    states = {
        "a": {"payoff": 1, "actions": {"stay": {"a": 1}, "go": {"b": 0.7, "a": 0.3}}},
        "b": {"payoff": 5, "actions": {"stay": {"b": 1}}},
        "c": {"payoff": 0, "actions": {"go": {"a": 0.2, "b": 0.3, "c": 0.5}}},
    }
    path = {"moves": 2, "start": "a", "states": states}
    design = create_design(
        LANES, MAZE, loop, GRAPH, graph, path, traits=traits, planning="infinite"
    )
    assert_matches_reference(convert_design(design, name), 2)


def test_options_sum_to_one_and_all_likelihoods_agree(design):
    table, traits = get_choice_table(design), draw_traits(design, 1024)
    logs = table.compute_log_probabilities(traits)
    plays = simulate_moves(table, draw_traits(design, 4))
    for row in table.get_rows(plays[0]):
        assert torch.allclose(
            logs[[*table.get_option_rows(row).values()]].exp().sum(0), torch.ones(())
        )
    expected = logs[table.encode_plays(plays)].sum(1)
    by_state = ChoiceTable(design.model, design.boards, by_history=False)
    for other in table, by_state, ChoiceTable(design.model, design.boards, by_history=True):
        assert torch.allclose(other.compute_log_likelihoods(plays, traits), expected, atol=1e-3)
        assert torch.allclose(
            other.compute_log_likelihood(plays[0], traits), expected[0], atol=1e-3
        )
    evidence = float(expected[0].logsumexp(0)) - math.log(1024)
    assert posterior(design, plays[0]).log_evidence == pytest.approx(evidence, abs=0.1)


@pytest.mark.parametrize("by_history", [False, True])
def test_simulated_frequencies_match_likelihoods(design, by_history):
    table = ChoiceTable(design.model, design.boards, numbers=[3, 4], by_history=by_history)
    one = draw_traits(design, 1)
    traits = {name: t.expand(8000) if torch.is_tensor(t) else t for name, t in one.items()}
    rows = table.simulate_plays(traits, torch.Generator().manual_seed(0)).rows
    for by_board in rows.split(3, 1):
        counts = Counter(map(tuple, by_board.tolist()))
        paths = [tuple(table.get_moves(play)) for play in counts]
        expected = table.compute_log_likelihoods(paths, one)[:, 0].exp()
        for index, path in enumerate(paths):
            validate_path(design.boards, "hidden", path)
            transitions = design.boards[path[0].board - 1].compile_transitions("hidden")
            nodes = [transitions.topology.nodes[move.location] for move in path]
            for move, node, end in zip(path, nodes, nodes[1:], strict=False):
                expected[index] *= dict(transitions.get_outcomes(node, move.action))[end]
        assert [n / 8000 for n in counts.values()] == pytest.approx(expected.tolist(), abs=0.02)


def assert_gradients_match_differences(design):
    """Compare along one random direction in the traits, payoffs and probabilities."""
    prior, generator = get_prior(design), torch.Generator().manual_seed(0)
    for space, tensors, _, _ in get_choice_table(design).groups:
        payoffs, probabilities, slip = tensors
        offsets = torch.rand(payoffs.shape[1:], generator=generator)  # Q has no gradient at a tie
        inputs = [0.1 + 0.8 * prior.draw_points(8), payoffs + offsets, probabilities, slip]
        steps = [
            None if x is None else x * torch.randn(x.shape, generator=generator) for x in inputs
        ]
        steps[1] = torch.randn(payoffs.shape[1:], generator=generator) * payoffs
        steps[2] = steps[2] - probabilities * steps[2].sum(0)
        weights = (
            torch.randn(*space.mask.shape, 1, 8, generator=generator) * space.mask[..., None, None]
        )

        def compute_score(distance, space=space, inputs=inputs, steps=steps, weights=weights):
            pairs = zip(inputs, steps, strict=True)
            points, *fields = (None if x is None else x + distance * step for x, step in pairs)
            boards, traits = BoardTensors(*fields), prior.compute_traits(points)
            log_policy = design.model.player.compute_log_policy(space, boards, traits)
            return (log_policy.double() * weights).sum()

        compute_score(zero := torch.zeros((), requires_grad=True)).backward()
        expected = (compute_score(1e-3) - compute_score(-1e-3)) / 2e-3
        assert float(zero.grad) == pytest.approx(float(expected), rel=0.05, abs=0.2)


def test_gradients_match_finite_differences(design):
    assert_gradients_match_differences(design)


def test_gradients_of_infinite_planning_match_finite_differences():
    traits = {"probability_weighting": 1, "discount": {"uniform": [0.3, 0.7]}, "noise": 2}
    assert_gradients_match_differences(
        create_design(MAZE, GRAPH, traits=traits, planning="infinite")
    )


def test_payoff_unit_changes_no_probability(design):
    def create_scaled(has_scale, factor):
        content = json.loads(DESIGN.to_json())
        content["model"]["payoff_scale"] = 10 * factor if has_scale else 1
        content["boards"] = multiply_payoffs(content["boards"], factor)
        return convert_design(Design.from_json(json.dumps(content)), design.model.player_model)

    # A model with its own utility function takes its unit from the boards if the design has none.
    for has_scale in (True,) if "gain_curvature" in design.model.traits else (True, False):
        designs = [create_scaled(has_scale, factor) for factor in (1, 100)]
        first, second = (
            get_choice_table(d).compute_log_probabilities(draw_traits(d, 16)).exp() for d in designs
        )
        assert torch.allclose(first, second, atol=1e-5)


def test_design_round_trips_and_adaptive_play_runs(design):
    assert Design.from_json(design.to_json()) == design
    adaptive = Design(model=design.model, boards=design.boards, adaptive={"rounds": 2})
    table = get_choice_table(adaptive)
    simulator = Simulator(adaptive, max_points=256)
    plays = simulator.play(draw_traits(adaptive, 8), torch.Generator().manual_seed(0)).plays
    assert plays.shape == (8, 6)
    for play in plays.tolist():
        paths = group_by_board(table.get_moves(play))
        assert [len(path) for path in paths] == [design.boards[p[0].board - 1].moves for p in paths]
        assert len(paths) == 2
    assert next_board(adaptive, paths[0]) in {1, 2, 3, 4} - {paths[0][0].board}


def test_simulated_table_is_inferred_under_every_model(design):
    moves = simulate(design, 1, seed=1)
    assert moves["move"].tolist() == [1, 2, 3, 1, 1, 2, 3, 1, 2, 3]
    assert (
        moves["state"].notna().tolist()
        == moves["row"].isna().tolist()
        == [*[False] * 7, *[True] * 3]
    )
    low, high = design.model.get_bounds(target := design.model.targets[0])
    assert infer(design, moves)[f"{target}_mean"].between(low, high).all()


def test_shared_tables_score_each_others_plays():
    designs = [DESIGN, convert_design(DESIGN, "cumulative_payoff")]
    first, second = create_shared_tables(designs)
    assert first.choices == second.choices
    traits = draw_traits(DESIGN, 8)
    plays = second.simulate_plays(traits, torch.Generator().manual_seed(0)).rows
    moves = [second.get_moves(play) for play in plays.tolist()]
    expected = get_choice_table(DESIGN).compute_log_likelihoods(moves, traits)
    assert torch.allclose(first.sum_log_likelihoods(plays, traits), expected, atol=1e-4)


def test_reading_a_design_imports_no_torch():
    code = (
        "import sys; from playprint import GAMBLES, Design, DesignRequest; DesignRequest(); "
        "Design.from_json(GAMBLES.to_json()); Design.from_json(sys.argv[1]); "
        "sys.exit('torch' in sys.modules)"
    )
    content = convert_design(DESIGN, "cumulative_payoff").to_json()
    subprocess.run([sys.executable, "-c", code, content], check=True)
