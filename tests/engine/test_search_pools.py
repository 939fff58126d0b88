"""The simulated players of a search, and the division of a pool among them."""

import pytest
import torch

from playprint import Design, DesignRequest, design
from playprint.designs.layouts import clear_payoffs
from playprint.designs.reference_designs import create_gamble
from playprint.search.pools import allocate_pool
from playprint.search.simulated_players import SimulatedPlayers
from playprint.search.trait_samplers import PosteriorSampler

MODEL = {
    "planning": "finite",
    "blocked_moves": "hidden",
    "traits": {"loss_aversion": {"uniform": (0, 4)}, "noise": 0.01},
    "targets": ["loss_aversion"],
}


def simulate_players(thresholds, **settings):
    """Return players of gambles that they accept if their loss aversion is below a threshold."""
    boards = [create_gamble(0, 10 * threshold, -10) for threshold in thresholds]
    return SimulatedPlayers(Design(model=MODEL, boards=boards, **settings), 400, seed=0)


# Without the first board, a quarter and three quarters of the range remain: 1/64 + 27/64.
@pytest.mark.parametrize(("omitted", "unexplained"), [(0, 28 / 64), (1, 1 / 4), (2, 10 / 64)])
def test_posteriors_leave_out_the_board_to_optimise(omitted, unexplained):
    players, boards = torch.arange(400)[None], torch.tensor([omitted])
    sampler = PosteriorSampler("error", simulate_players([2, 1]), players, boards, seed=0)
    assert sampler.compute_total_score(0) == pytest.approx(1 - unexplained, abs=0.03)


def test_pool_drops_an_unselected_board_and_splits_one_with_different_players():
    # Everyone gets the board at index 0 first. The one at index 1 follows whatever the answer.
    simulated = simulate_players([2, 1, 9], adaptive={"rounds": 2})
    simulated.boards[:, 1] = 1
    sources, players = allocate_pool(simulated, [create_gamble(0, 0, 0)], 3)
    assert sources.tolist() == [0, 1, 1]
    means = simulated.compute_means_before(players.flatten(), torch.ones(players.numel()))
    first, *copies = means.view(3, -1).mean(1).tolist()
    assert first == pytest.approx(0, abs=0.15)
    assert sorted(copies) == pytest.approx([-(0.75**0.5), 0.75**0.5], abs=0.15)


def test_pool_keeps_the_share_of_each_maze(short_schedule):
    settings = {"layout": "maze", "boards": 2, "moves": 2, "adaptive": True, "effort": "quick"}
    templates = DesignRequest(**settings).templates
    assert templates[0] != templates[1]
    assert tuple(map(clear_payoffs, design(**settings).boards)) == templates * 4
