import random
from functools import partial

import pytest
import torch

from playprint import Board, Design, InputError, evaluate, next_board, resize_design
from playprint.amortized.training_data import TrainingDataGenerator
from playprint.designs import Adaptive
from playprint.designs.conversion import convert_design
from playprint.designs.reference_designs import create_gamble, sample_gambles
from playprint.environment.graphs import GraphBoard
from playprint.evaluation import scores
from playprint.inference import fisher_information
from playprint.inference.fisher_information import compute_information, compute_posterior_variances
from playprint.mdp.choice_table import get_choice_table
from playprint.players.configuration import Model
from playprint.players.priors import get_prior
from playprint.search.board_variants import mirror_board, perturb_board
from playprint.search.parallel_forms import create_parallel_forms
from playprint.simulation.simulator import Simulator

MODEL = Model(
    planning="finite",
    blocked_moves="hidden",
    traits={"loss_aversion": {"uniform": (0.5, 3.5)}, "noise": 3},
    targets=("loss_aversion",),
)
FIXED = Design(model=MODEL, boards=[create_gamble(0, 20, -loss) for loss in (6, 8, 11, 15, 22)])
POOL = Design(model=MODEL, boards=sample_gambles(10), adaptive=Adaptive(rounds=3))
LANES = Board(
    moves=2,
    start=(2, 1),
    actions=("up_right", "right", "down_right"),
    payoffs=((None, (20, -11), 3), (0, 2, (14, -9)), (None, -1, 6)),
)


@pytest.fixture(scope="module", params=[FIXED, POOL], ids=["fixed", "adaptive"])
def forms(request):
    return create_parallel_forms(request.param)


def list_forms(design, plays):
    table = get_choice_table(design)
    return [
        {design.get_form(move.board) for move in table.get_moves(play)} for play in plays.tolist()
    ]


def test_forms_share_no_board_and_score_alike(forms, monkeypatch):
    monkeypatch.setattr(scores, "COVERAGE_PLAYERS", 20)
    monkeypatch.setattr(scores, "Simulator", partial(Simulator, max_points=512, draw_count=64))
    assert len(set(forms.boards)) == len(forms.boards) == (20 if forms.adaptive else 10)
    assert Design.from_json(forms.to_json()).fingerprint == forms.fingerprint
    assert forms.fingerprint != forms.model_copy(update={"forms": 1}).fingerprint
    first, second = (s["loss_aversion"] for s in evaluate(forms, 1600).unexplained_by_form.values())
    assert first.value < 0.9
    assert abs(first.value - second.value) < 3 * (first.se**2 + second.se**2) ** 0.5


def test_selection_matches_information_better_than_random_variants():
    prior = get_prior(FIXED)

    def compute_gap(boards):
        information = [
            compute_information(prior, b, prior.draw_points(512, 9)) for b in (boards, FIXED.boards)
        ]
        variances = compute_posterior_variances(torch.stack(information).sum(1))
        return float(variances.diff(dim=0).square().mean())

    rng = random.Random(0)
    gaps = [compute_gap([perturb_board(b, None, rng) for b in FIXED.boards]) for _ in range(10)]
    assert compute_gap(create_parallel_forms(FIXED).boards[5:]) < min(gaps)


def test_information_is_variance_of_simulated_score(monkeypatch):
    monkeypatch.setattr(fisher_information, "SCORE_STEP", 0.05)
    design = Design(model=MODEL, boards=(LANES,))
    prior, table = get_prior(design), get_choice_table(design)
    points = torch.full((20_000, 1), 0.4)
    plays = table.simulate_plays(
        prior.compute_traits(points), torch.Generator().manual_seed(0)
    ).rows
    neighbours = torch.special.ndtr(
        torch.special.ndtri(points[:2]) + torch.tensor([[-0.01], [0.01]])
    )
    gradients = table.sum_log_likelihoods(plays, prior.compute_traits(neighbours)).diff() / 0.02
    information = compute_information(prior, design.boards, points[:2]).mean()
    assert float(information) == pytest.approx(float(gradients.var()), rel=0.1)


def test_each_play_stays_in_one_form(forms):
    prior, generator = get_prior(forms), torch.Generator().manual_seed(0)
    plays = Simulator(forms).play(prior.compute_traits(prior.draw_points(40)), generator).plays
    assert {frozenset(used) for used in list_forms(forms, plays)} == {
        frozenset([1]),
        frozenset([2]),
    }
    for form in (1, 2):
        assert forms.get_form(next_board(forms, [], form)) == form
    for play in plays[:6].tolist():
        moves = get_choice_table(forms).get_moves(play)
        assert forms.get_form(next_board(forms, moves[:2])) == forms.get_form(moves[0].board)
        assert next_board(forms, moves) is None
    if not forms.adaptive:
        training_plays = TrainingDataGenerator(forms, generator).generate_data(40).plays
        assert set(map(tuple, list_forms(forms, training_plays))) == {(1,), (2,)}


def test_large_pool_is_split():
    pool = Design(model=MODEL, boards=sample_gambles(61), adaptive=Adaptive(rounds=3))
    boards = create_parallel_forms(pool).boards
    assert len(set(boards) & set(pool.boards)) == len(boards) == 60


def test_derived_designs_keep_forms(forms):
    assert convert_design(forms, "expected_utility").forms == 2
    shorter = resize_design(forms, 2)
    assert (shorter.forms, shorter.rounds) == (2, 2)


def test_variants_change_every_nonzero_payoff_and_mirror_lanes():
    states = {"A": {"payoff": 0, "actions": {"go": {"B": 1}}}, "B": {"payoff": (0.25, -1)}}
    for board in LANES, GraphBoard(moves=1, start="A", states=states):
        variant = perturb_board(board, None, random.Random(0))
        for old, new in zip(board.lotteries, variant.lotteries, strict=True):
            for a, b in zip(old.payoffs, new.payoffs, strict=True):
                assert a == b == 0 or (a * b > 0 and a != b)
    assert mirror_board(LANES).payoffs == LANES.payoffs[::-1]
    assert mirror_board(grid := Board(moves=1, payoffs=((1, 2), (3, 4)))) is grid


def test_impossible_forms_are_rejected(forms):
    with pytest.raises(InputError, match="already has 2"):
        create_parallel_forms(forms)
    with pytest.raises(InputError, match="2 to 6 parallel forms, not 7"):
        create_parallel_forms(POOL, 7)
    with pytest.raises(InputError, match="5 boards do not divide into 2"):
        Design.from_json(FIXED.to_json().replace('"boards"', '"forms": 2, "boards"'))
