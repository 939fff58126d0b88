import math
import random

import pytest
import torch

from playprint import GAMBLES, HANDMADE_PATH, Board, Design, InputError, Move, evaluate, posterior
from playprint.designs.reference_designs import create_gamble
from playprint.inference.exact import compute_moments
from playprint.inference.importance_sampling import compute_effective_size
from playprint.inference.weighted_samples import PlayLikelihood, draw_prior_points
from playprint.mdp.choice_table import get_choice_table
from playprint.players.priors import draw_sobol_points, get_prior
from playprint.simulation.simulator import Simulator


def simulate_moves(design, seed=0, **traits):
    prior = get_prior(design)
    player = prior.compute_traits(torch.full((1, len(prior.names)), 0.5))
    player |= {trait: torch.tensor([value]) for trait, value in traits.items()}
    plays = Simulator(design).play(player, torch.Generator().manual_seed(seed)).plays
    return get_choice_table(design).get_moves(plays[0].tolist())


def create_design(traits, boards):
    model = {"planning": "finite", "blocked_moves": "hidden", "targets": [next(iter(traits))]}
    return Design(model=model | {"traits": traits}, boards=boards)


def test_posterior_without_moves_equals_prior():
    summary = posterior(HANDMADE_PATH, []).summary()
    estimate = summary.traits["gain_curvature"]
    assert list(dict(estimate).values()) == pytest.approx([1, 12**-0.5, 0.55, 1.45], abs=1e-3)
    assert list(summary.types.values()) == pytest.approx([1 / 3] * 3, abs=1e-3)
    assert summary.flags == ()


def test_dominated_choice_gives_beta_posterior_of_lapse_rate():
    design = create_design({"lapse": {"uniform": (0, 1)}}, [create_gamble(0, -90, -99)])
    result = posterior(design, [Move(1, 1, 1, 1, "right")])
    beta_2_1 = [2 / 3, 18**-0.5, 0.05**0.5, 0.95**0.5]
    assert list(dict(result.summary().traits["lapse"]).values()) == pytest.approx(
        beta_2_1, abs=1e-3
    )
    assert result.log_evidence == pytest.approx(math.log(1 / 4), abs=1e-3)


@pytest.mark.parametrize("trait_count", [2, 4])
def test_narrow_posterior_matches_brute_force(trait_count):
    ranges = {
        "gain_curvature": {"uniform": (0.3, 1.4)},
        "loss_curvature": {"uniform": (0.3, 1.4)},
        "loss_aversion": {"log_uniform": (0.4, 4.5)},
        "noise": {"log_uniform": (0.02, 0.5)},
    }
    traits = dict(list(ranges.items())[:trait_count])
    traits.setdefault("noise", 0.1)
    rng = random.Random(0)
    gains = [math.exp(rng.uniform(0, 4)) for _ in range(400)]
    boards = [create_gamble(0, gain, -gain * rng.uniform(0.6, 1.2)) for gain in gains[:200]]
    boards += [create_gamble(gain * rng.uniform(0.35, 0.55), gain, 0) for gain in gains[200:]]
    design = create_design(traits, boards)
    moves = simulate_moves(design)
    likelihood = PlayLikelihood(design, moves)
    assert compute_effective_size(likelihood(draw_prior_points(design)).softmax(0)) < 10

    result = posterior(design, moves)
    mean, variance = compute_moments(result.points, result.weights)
    # Numerical integration over a box wide enough to detect a fivefold underestimate of the sd.
    axes = torch.linalg.cholesky(result.points.T.cov(aweights=result.weights))
    box = mean + 6 * (2 * draw_sobol_points(2**15, trait_count) - 1) @ axes.T
    log_weights = likelihood(box.clamp(0, 1)) + result.prior.compute_log_density(box)
    true_mean, true_variance = compute_moments(box, log_weights.softmax(0))
    assert ((mean - true_mean).abs() < 0.2 * true_variance.sqrt()).all()
    assert variance.sqrt().tolist() == pytest.approx(true_variance.sqrt().tolist(), rel=0.12)
    volume = 12**trait_count * axes.det()
    assert result.log_evidence == pytest.approx(
        (log_weights.logsumexp(0) + (volume / 2**15).log()).item(), abs=0.2
    )


def test_unfinished_board_reweights_refined_samples():
    traits = {"loss_aversion": {"uniform": (1, 3)}, "noise": 0.05}
    boards = [create_gamble(0, 20 + step / 4, -10) for step in range(-3, 4)]
    design = create_design(traits, [*boards, Board(moves=3, payoffs=[[0, [20, -10]]])])
    finished = simulate_moves(design, loss_aversion=2.0)[:-3]
    moves = [*finished, Move(8, 1, 1, 1, "stay")]
    before, result = posterior(design, finished), posterior(design, moves)
    assert len(set(result.points[:, 0].tolist()) & set(before.points[:, 0].tolist())) > 1000

    line = torch.linspace(0, 1, 2**16)[:, None]
    log_weights = PlayLikelihood(design, moves)(line)
    mean, variance = compute_moments(result.prior.compute_values(line), log_weights.softmax(0))
    estimate = result.summary().traits["loss_aversion"]
    assert estimate.mean == pytest.approx(mean.item(), abs=0.03 * estimate.sd)
    assert estimate.mean > before.summary().traits["loss_aversion"].mean + 0.1 * estimate.sd
    assert estimate.sd == pytest.approx(variance.sqrt().item(), rel=0.03)
    assert result.log_evidence == pytest.approx(log_weights.exp().mean().log().item(), abs=0.03)


def test_summary_resolves_sd_of_narrow_isolated_type():
    types = [
        {"name": name, "traits": {"loss_aversion": {"mean": mean, "sd": 0.001}}}
        for name, mean in (("bold", 1.1), ("wary", 2.9))
    ]
    model = create_design(
        {"loss_aversion": {"uniform": (1, 3)}, "noise": 0.1}, [create_gamble(0, 1, -1)]
    ).model
    model = dict(model) | {"prior": "types", "types": types}
    design = Design(model=model, boards=[create_gamble(0, 20, -10)])
    summary = posterior(design, [Move(1, 1, 1, 1, "stay")]).summary()
    estimate = summary.traits["loss_aversion"]
    assert (estimate.sd, estimate.high - estimate.low) == pytest.approx((1e-3, 3.29e-3), rel=0.02)
    assert summary.types["wary"] == pytest.approx(1)


def test_posterior_ignores_move_order():
    moves = simulate_moves(GAMBLES)
    assert posterior(GAMBLES, moves).summary() == posterior(GAMBLES, moves[::-1]).summary()


def test_heat_map_concentrates_at_true_traits():
    moves = simulate_moves(GAMBLES, gain_curvature=1.3, loss_aversion=0.5, noise=0.3)
    (low_low, high_x), (high_y, both) = posterior(GAMBLES, moves).compute_heat_map(
        "gain_curvature", "loss_aversion", 2
    )
    assert high_x > 0.7
    assert low_low + high_x + high_y + both == pytest.approx(1, abs=1e-4)


def test_heat_map_of_uniform_prior_is_uniform():
    masses = posterior(GAMBLES, []).compute_heat_map("gain_curvature", "loss_aversion", 20)
    assert [mass for row in masses for mass in row] == pytest.approx([1 / 400] * 400, rel=0.06)


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ([Move(2, 1, 1, 1, "stay")], "board is 2"),
        ([Move(1, 16, 1, 1, "stay")], "move is 16"),
        ([Move(1, 1, 1, 1, "up")], "use stay or right"),
        ([Move(1, 1, 1, 2, "stay")], "cannot start on row 1, col 2"),
        ([Move(1, 1, 1, 1, "right"), Move(1, 2, 1, 1, "stay")], "cannot start on row 1, col 1"),
        ([Move(1, 1, 1, 1, "stay")] * 2, "comes twice"),
    ],
)
def test_posterior_rejects_invalid_move(moves, message):
    with pytest.raises(InputError, match=message):
        posterior(HANDMADE_PATH, moves)


def get_flag_codes(moves):
    return {flag.code for flag in posterior(GAMBLES, moves).summary().flags}


def test_summary_flags_only_random_and_one_key_play():
    rng = random.Random(0)
    assert "random" in get_flag_codes(
        [Move(b, 1, 1, 1, rng.choice(["stay", "right"])) for b in range(1, 141)]
    )
    assert "one_key" in get_flag_codes([Move(board, 1, 1, 1, "stay") for board in range(1, 141)])
    assert not get_flag_codes(simulate_moves(GAMBLES, noise=0.3))


def test_summary_rarely_flags_noisy_model_players():
    plays = [simulate_moves(GAMBLES, seed, noise=5)[::10] for seed in range(20)]
    assert sum(not get_flag_codes(play).isdisjoint({"random", "one_key"}) for play in plays) <= 1


def test_summary_flags_edge_and_uninformed_estimates():
    assert "at_edge:gain_curvature" in get_flag_codes(
        simulate_moves(GAMBLES, gain_curvature=1.6, noise=0.2)
    )
    only_gains = simulate_moves(GAMBLES, noise=0.3)[120:]
    assert {"uninformed:loss_curvature", "uninformed:loss_aversion"} == get_flag_codes(only_gains)


def test_evaluate_gives_prior_scores_for_uninformative_board():
    blank = Design(model=HANDMADE_PATH.model, boards=[Board(moves=4, payoffs=[[0, 0]])])
    scores = evaluate(blank, 4000).flatten()
    assert scores["information"] == pytest.approx(0, abs=1e-4)
    assert scores["squared_error"] == pytest.approx(1 / 6, abs=0.006)
    assert scores["unexplained"] == pytest.approx(1, abs=0.04)
    assert scores["accuracy"] == pytest.approx(1 / 3, abs=0.03)
    assert scores["coverage_gain_curvature"] == pytest.approx(0.9, abs=0.03)


def test_evaluate_gives_one_bit_for_choice_that_bisects_prior():
    design = create_design(
        {"loss_aversion": {"uniform": (1, 3)}, "noise": 0.001}, [create_gamble(0, 20, -10)]
    )
    scores = evaluate(design, 4000).flatten()
    assert scores["information"] == pytest.approx(math.log(2), abs=0.005)
    assert scores["unexplained"] == pytest.approx(1 / 4, abs=0.015)
    assert "accuracy" not in scores
