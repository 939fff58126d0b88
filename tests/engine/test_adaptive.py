import pytest
import torch

from playprint import Design, InputError, Move, evaluate, next_board, simulate
from playprint.designs.reference_designs import create_gamble
from playprint.inference import adaptive

MODEL = {
    "planning": "finite",
    "blocked_moves": "hidden",
    "traits": {"loss_aversion": {"uniform": (0, 4)}, "noise": 0.01},
    "targets": ["loss_aversion"],
}
# Board n has positive utility if loss aversion is below n / 2.
STAIRCASE = [create_gamble(0, 5 * number, -10) for number in range(1, 8)]


def create_pool(**settings):
    return Design(model=MODEL, boards=STAIRCASE, adaptive=settings)


def play_design(design, loss_aversion):
    moves = []
    while board := next_board(design, moves):
        moves.append(Move(board, 1, 1, 1, "right" if loss_aversion < board / 2 else "stay"))
    return [move.board for move in moves]


@pytest.mark.parametrize(("loss_aversion", "boards"), [(0.2, [4, 2, 1]), (2.7, [4, 6, 5])])
def test_next_board_bisects_staircase(loss_aversion, boards):
    assert play_design(create_pool(rounds=3), loss_aversion) == boards


def test_next_board_never_repeats_board():
    assert sorted(play_design(create_pool(rounds=7), 1.2)) == [1, 2, 3, 4, 5, 6, 7]


def test_next_board_follows_fixed_design_order():
    assert play_design(Design(model=MODEL, boards=STAIRCASE), 1) == [1, 2, 3, 4, 5, 6, 7]


def test_stop_at_ends_real_and_simulated_plays():
    design = create_pool(rounds=7, stop_at=0.1)
    assert play_design(design, 0.2) == [4, 2]
    assert simulate(design, 20).groupby("participant").size().tolist() == [2] * 20


def test_evaluate_scores_three_rounds_as_three_bisections():
    scores = evaluate(create_pool(rounds=3), 300)
    assert scores.unexplained.value == pytest.approx(1 / 64, rel=0.15)
    assert scores.moves == 3


def test_posterior_narrower_than_the_points_keeps_its_nearest_points():
    log_weights = -1000 * (torch.arange(512.0) - 100.25).square()
    indices = adaptive.draw_posterior_indices(log_weights[None], 64)[0]
    assert indices.tolist() == torch.arange(97, 105).repeat_interleave(8).tolist()


def test_next_board_refuses_an_impossible_move():
    with pytest.raises(InputError, match="move is 2, but board 4 has 1 to 1"):
        next_board(create_pool(rounds=3), [Move(4, 2, 1, 1, "stay")])
