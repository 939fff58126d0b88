import pytest
import safetensors.torch
import torch
from tests.engine.boards import GRAPH, LANES

from playprint.amortized import training, training_data
from playprint.amortized.posterior import TrainedPosterior
from playprint.amortized.training import Training
from playprint.core.errors import InputError
from playprint.core.tasks import finish
from playprint.designs import Adaptive, Design
from playprint.designs.presets import PRESETS
from playprint.designs.reference_designs import HANDMADE_GRID, HANDMADE_PATH, sample_gambles
from playprint.environment.boards import Board, Move
from playprint.inference.exact import posterior
from playprint.mdp.choice_table import get_choice_table
from playprint.players.configuration import Model
from playprint.players.parameters import Range
from playprint.players.priors import get_prior
from playprint.players.prospect_theory import CURVATURES
from playprint.simulation.simulator import Simulator

TWO_TRAITS = Model(
    planning="finite",
    blocked_moves="hidden",
    traits={
        "gain_curvature": Range(uniform=(0.5, 1.5)),
        "loss_curvature": Range(uniform=(0.5, 1.5)),
    },
    targets=CURVATURES,
)
BOARDS = (
    Board(moves=3, payoffs=((2, (6, -2), -4), (1, -3, (9, 0))), slip=((0, 0, 0), (0.3, 0, 0))),
    Board(moves=2, payoffs=((-2, (-7, 1), 3),)),
    *sample_gambles(6),
)
DESIGNS = {
    "boards of several shapes": Design(model=TWO_TRAITS, boards=BOARDS),
    "a joint prior": Design(
        model=TWO_TRAITS.model_copy(update={"prior": "diagonal"}), boards=BOARDS
    ),
    "lanes and a graph, with latent state": Design(
        model=TWO_TRAITS.model_copy(
            update={"player_model": "cumulative_payoff", "payoff_scale": 3}
        ),
        boards=[LANES | {"moves": 2}, GRAPH | {"moves": 2}, *BOARDS[2:]],
    ),
    "an adaptive pool": Design(
        model=TWO_TRAITS, boards=sample_gambles(30), adaptive=Adaptive(rounds=5, stop_at=0.3)
    ),
}


@pytest.fixture(scope="module", autouse=True)
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "SIMPLE_ITERATIONS", 12)
        patch.setattr(training, "ITERATIONS", 12)
        patch.setattr(training, "MAX_BATCH_SIZE", 64)
        patch.setattr(training_data, "MAX_POINTS", 1024)
        patch.setattr(training_data, "PILOT_PLAYERS", 256)
        yield


@pytest.fixture(scope="module", params=DESIGNS)
def network(request):
    return finish(Training(DESIGNS[request.param]))


@pytest.fixture(scope="module")
def untrained():
    return Training(HANDMADE_PATH).result()


def simulate_plays(design, players):
    prior, generator = get_prior(design), torch.Generator().manual_seed(7)
    positions = prior.sample_positions(players, generator)
    plays = Simulator(design).play(prior.compute_traits(positions), generator).plays
    return prior.compute_values(positions), plays


def simulate_moves(design, players):
    return [
        get_choice_table(design).get_moves(play)
        for play in simulate_plays(design, players)[1].tolist()
    ]


def to_tensor(summary):
    estimates = [n for estimate in summary.traits.values() for n in (estimate.mean, estimate.sd)]
    return torch.tensor([*estimates, *summary.types.values()])


@pytest.mark.parametrize("move_count", [0, 2, 4, None])
def test_summary_matches_exact_posterior_for_any_prefix(network, move_count):
    differences = [
        to_tensor(network.summary(moves[:move_count]))
        - to_tensor(posterior(network.design, moves[:move_count]).summary())
        for moves in simulate_moves(network.design, 30)
    ]
    assert max(torch.stack(differences).abs().mean(0).tolist()) < 0.04


def test_intervals_have_nominal_coverage_within_prior_bounds(network):
    truth, plays = simulate_plays(network.design, 2000)
    estimates = network.compute_estimates(plays)
    covered = ((estimates.low <= truth) & (truth <= estimates.high)).float().mean(0)
    assert covered.tolist() == pytest.approx([0.905, 0.905], abs=0.035)
    assert estimates.low.min() >= 0.5 and estimates.high.max() <= 1.5
    assert (estimates.mean - truth).square().mean() < 0.8 * truth.var()


def test_summarise_batch_matches_single_summaries(network):
    players = [
        moves[:move_count] for move_count, moves in enumerate(simulate_moves(network.design, 12))
    ]
    for batched, moves in zip(network.summarise_batch(players), players, strict=True):
        assert to_tensor(batched) == pytest.approx(to_tensor(network.summary(moves)), abs=1e-5)
    assert network.summarise_batch([]) == []


def test_summary_ignores_board_order(network):
    [moves] = simulate_moves(network.design, 1)
    reordered = sorted(moves, key=lambda move: -move.board)
    assert network.summary(reordered) == network.summary(moves)


def test_heat_map_marginals_match_summary_means(network):
    [moves] = simulate_moves(network.design, 1)
    mass = torch.tensor(network.compute_heat_map(moves, *CURVATURES, bins=50))
    centres = 0.5 + (torch.arange(50) + 0.5) / 50
    means = [estimate.mean for estimate in network.summary(moves).traits.values()]
    assert float(mass.sum()) == pytest.approx(1)
    assert [float(mass.sum(axis) @ centres) for axis in (0, 1)] == pytest.approx(means, abs=0.005)


def test_from_bytes_restores_weights_for_renamed_design(network):
    [moves] = simulate_moves(network.design, 1)
    renamed = Design.model_validate(network.design.model_dump() | {"name": "Renamed"})
    loaded = TrainedPosterior.from_bytes(renamed, network.to_bytes())
    assert loaded.summary(moves) == network.summary(moves)


@pytest.mark.parametrize("name", ["boards of several shapes", "an adaptive pool"])
def test_restored_training_matches_uninterrupted_training(name):
    original, resumed = Training(DESIGNS[name], seed=3), Training(DESIGNS[name], seed=3)
    original.advance()
    resumed.restore(original.checkpoint())
    original.advance()
    resumed.advance()
    assert resumed.progress == original.progress > 0
    assert resumed.checkpoint() == original.checkpoint()


@pytest.mark.parametrize(
    "model",
    [
        PRESETS["human"].model,
        PRESETS["paper"].model.model_copy(update={"prior": "types"}),
        Model(
            planning="finite",
            blocked_moves="stay",
            traits={"noise": Range(log_uniform=(0.1, 10))},
            targets=("noise",),
        ),
    ],
    ids=["six traits", "a prior of types", "no types"],
)
def test_summary_equals_prior_for_uninformative_board(model):
    design = Design(model=model, boards=(Board(moves=1, payoffs=((0, 0),)),))
    actual = finish(Training(design)).summary([Move(1, 1, 1, 1, "right")])
    expected = posterior(design, []).summary()
    assert actual.types == pytest.approx(expected.types, abs=0.02)
    for trait, estimate in expected.traits.items():
        assert actual.traits[trait].mean == pytest.approx(estimate.mean, abs=0.1 * estimate.sd)
        assert actual.traits[trait].sd == pytest.approx(estimate.sd, rel=0.1)


def test_summary_rejects_invalid_move(untrained):
    with pytest.raises(InputError, match="cannot start on row 1, col 4"):
        untrained.summary([Move(1, 1, 1, 4, "right")])


def test_from_bytes_rejects_weights_of_another_design(untrained):
    with pytest.raises(InputError, match="belongs to another design"):
        TrainedPosterior.from_bytes(HANDMADE_GRID, untrained.to_bytes())


def test_from_bytes_rejects_corrupt_data_with_reason(untrained):
    data, weights = untrained.to_bytes(), untrained.network.state_dict()
    metadata = {"format": "1", "design": HANDMADE_PATH.fingerprint}
    save = safetensors.torch.save
    for content, message in [
        (b"", "not a safetensors file"),
        (data[:-10], "not a safetensors file"),
        (HANDMADE_PATH.to_json().encode(), "not a safetensors file"),
        (save(weights), "not in a format"),
        (save(weights, metadata | {"format": "2"}), "not in a format"),
        (save({"codes": weights["codes"]}, metadata), "damaged"),
        (save(weights | {"codes": weights["codes"] * torch.nan}, metadata), "damaged"),
    ]:
        with pytest.raises(InputError, match=message):
            TrainedPosterior.from_bytes(HANDMADE_PATH, content)
