"""Results do not depend on the unit of payoffs, and loss aversion is labelled with its stake."""

import json

import pandas as pd
import pytest
import torch
from tests.engine.boards import LANES

from playprint import Design, DesignRequest, infer, simulate
from playprint.players.labels import format_trait_label
from playprint.search.space import SearchSpace

FACTOR = 100


def scale_cell(cell):
    if isinstance(cell, dict):
        return cell | {"payoffs": scale_cell(cell["payoffs"])}
    return list(map(scale_cell, cell)) if isinstance(cell, list) else cell and cell * FACTOR


@pytest.mark.parametrize("settings", [{}, {"player_model": "mean_variance"}], ids=str)
def test_multiplying_payoffs_changes_no_estimate(settings):
    small = Design(model=DesignRequest(**settings).model, boards=[LANES] * 4)
    request = DesignRequest(lowest_payoff=-20 * FACTOR, highest_payoff=20 * FACTOR, **settings)
    boards = json.loads(small.to_json())["boards"]
    large = Design(model=request.model, boards=list(map(scale_cell, boards)))
    assert large.model.payoff_scale == 10 * FACTOR
    moves = simulate(small, 5)[["participant", "board", "move", "row", "col", "action"]]
    expected = infer(small, moves)
    pd.testing.assert_frame_equal(infer(large, moves), expected, rtol=1e-3, atol=1e-4)
    unscaled = Design(model=small.model, boards=large.boards)
    assert (infer(unscaled, moves).noise_mean - expected.noise_mean).abs().max() > 0.05


def test_search_sees_the_same_utilities_in_a_larger_range():
    payoffs = []
    for factor in 1, FACTOR:
        request = DesignRequest(lowest_payoff=-20 * factor, highest_payoff=20 * factor)
        space = SearchSpace(request, [0])
        candidates = space.sample_candidates(4, torch.Generator().manual_seed(0))
        payoffs.append(space.to_tensors(candidates).payoffs / request.model.payoff_scale)
    assert torch.allclose(*payoffs, atol=1e-5)


@pytest.mark.parametrize(
    ("highest_payoff", "stake"), [(20, "±10 points"), (2, "±1 point"), (5000, "±2,500 points")]
)
def test_loss_aversion_label_follows_the_payoff_range(highest_payoff, stake):
    model = DesignRequest(lowest_payoff=-2, highest_payoff=highest_payoff).model
    assert format_trait_label("loss_aversion", model) == f"Loss aversion at {stake}"
    assert format_trait_label("gain_curvature", model) == "Gain curvature"


def test_paper_types_appear_only_with_the_paper_model():
    assert len(DesignRequest(preset="paper").model.player_types) == 3
    for settings in {}, {"layout": "grid"}, {"preset": "gambles"}:
        assert DesignRequest(**settings).model.player_types == ()
