import math

import pytest
import torch

from playprint import GAMBLES, Design
from playprint.evaluation.player_metrics import compute_player_metrics
from playprint.evaluation.recovery import compute_errors
from playprint.inference.batch_posterior import compute_batch_posterior
from playprint.players.priors import get_prior
from playprint.simulation.simulator import Simulator

TRAITS = {
    "gain_curvature": {"uniform": (0.3, 1.4)},
    "loss_curvature": {"uniform": (0.3, 1.4)},
    "loss_aversion": {"log_uniform": (0.4, 4.5)},
    "noise": 0.1,
}
DESIGN = Design(model=GAMBLES.model.model_dump() | {"traits": TRAITS}, boards=GAMBLES.boards[::2])
COARSE_POINT_COUNT = 512


def simulate_players(count):
    prior, generator = get_prior(DESIGN), torch.Generator().manual_seed(0)
    truth = prior.sample_positions(count, generator)
    return truth, Simulator(DESIGN).play(prior.compute_traits(truth), generator)


@pytest.mark.parametrize("player_count", [3, 1100])
def test_batch_posterior_equals_direct_sum(player_count):
    prior, table = get_prior(DESIGN), Simulator(DESIGN).choice_table
    # The plays are not a whole number of segments long.
    plays, points = simulate_players(player_count)[1].plays[:, :-2], prior.draw_points(1300)
    logs = table.sum_log_likelihoods(plays, prior.compute_traits(points))
    result = compute_batch_posterior(table, prior, points, plays, lambda positions: positions)
    torch.testing.assert_close(result.means, logs.softmax(1) @ points, atol=1e-4, rtol=0)
    torch.testing.assert_close(result.log_evidence, logs.logsumexp(1) - math.log(len(points)))


def test_metrics_from_few_points_match_brute_force():
    truth, simulated = simulate_players(400)
    posteriors, errors, _ = compute_errors(DESIGN, truth, simulated.plays, 2**16)
    information = float((simulated.log_likelihood - posteriors.log_evidence).mean())
    unexplained = float(errors.square().mean())
    coarse_errors = compute_errors(DESIGN, truth, simulated.plays, COARSE_POINT_COUNT)[1]
    assert coarse_errors.square().mean() > 1.05 * unexplained

    unrefined = compute_player_metrics(DESIGN, truth, simulated, COARSE_POINT_COUNT)
    assert unrefined.information.mean() < information - 0.15
    metrics = compute_player_metrics(DESIGN, truth, simulated, COARSE_POINT_COUNT, 200)
    assert metrics.information.mean() == pytest.approx(information, abs=0.1)
    assert metrics.unexplained.mean() == pytest.approx(unexplained, rel=0.04)
    assert metrics.covered.float().mean() == pytest.approx(0.9, abs=0.04)
