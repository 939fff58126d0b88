"""The cost of a design follows its real size."""

import pytest
import torch
from tests.engine.boards import GAMBLE, MODEL, create_design
from torch.utils._python_dispatch import TorchDispatchMode

from playprint import Board, Design, InputError, Move, Training, posterior, simulate
from playprint.designs.reference_designs import sample_gambles
from playprint.inference.adaptive import BoardSelector
from playprint.mdp.choice_table import get_choice_table


class LargestTensor(TorchDispatchMode):
    """Records the bytes of the largest storage that an operation returns."""

    byte_count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if torch.is_tensor(result):
            self.byte_count = max(self.byte_count, result.untyped_storage().nbytes())
        return result


def test_one_long_board_does_not_pad_the_gambles_of_a_pool():
    model = create_design(GAMBLE, traits={"probability_weighting": 1}, planning="infinite").model
    boards = [*sample_gambles(200), Board(moves=100, payoffs=[[1, (9, -6), 3]])]
    design = Design(model=model, boards=boards, adaptive={"rounds": 3})
    with LargestTensor() as largest:
        BoardSelector(design, max_points=256)
    # Padding each board to 100 moves takes 82 MB for the 1,024 pilot players.
    assert largest.byte_count < 10_000_000


def test_one_wide_lottery_does_not_pad_other_boards():
    lottery = {"payoffs": list(range(32)), "probabilities": [1 / 32] * 32}
    design = create_design(GAMBLE, GAMBLE | {"payoffs": [[0, lottery]]}, GAMBLE)
    shapes = [tuple(group.tensors.payoffs.shape) for group in get_choice_table(design).groups]
    assert shapes == [(2, 2, 2), (32, 2, 1)]


def test_one_move_on_a_large_grid_is_solved_in_bounded_batches():
    payoffs = [[(row + col / 32, -col) for col in range(32)] for row in range(32)]
    design = create_design({"moves": 1, "payoffs": payoffs})
    with LargestTensor() as largest:
        posterior(design, [Move(1, 1, 1, 1, "up")])
    # One value for each of 1,024 cells and 16,384 prior points takes 67 MB.
    assert largest.byte_count < 10_000_000


def test_design_too_large_to_play_is_inferred_from_the_boards_seen():
    design = Design(model=MODEL, boards=sample_gambles(2500))
    numbers = range(1, 2500, 100)
    seen = Design(model=MODEL, boards=[design.boards[number - 1] for number in numbers])
    actions = simulate(seen, 1)["action"]
    expected = posterior(seen, [Move(n, 1, 1, 1, a) for n, a in enumerate(actions, 1)]).summary()
    with LargestTensor() as largest:
        moves = [Move(n, 1, 1, 1, a) for n, a in zip(numbers, actions, strict=True)]
        actual = posterior(design, moves).summary()
    assert largest.byte_count < 5_000_000
    for trait, estimate in expected.traits.items():
        assert actual.traits[trait].mean == pytest.approx(estimate.mean, abs=0.1 * estimate.sd)
    assert not design.is_playable
    for use in (lambda: simulate(design, 1), lambda: Training(design)):
        with pytest.raises(InputError, match="2,500 boards and the limit for play is 2,000"):
            use()


def test_limits_are_checked_on_loading():
    with pytest.raises(InputError, match="there are 100,001 and the limit is 100,000"):
        create_design(*[GAMBLE] * 100_001)
    states = {
        str(n): {"payoff": 0, "actions": {"go": {"0": 0.5, str((n + 1) % 202 or 1): 0.5}}}
        for n in range(202)
    }
    with pytest.raises(InputError, match="202 states and the limit with infinite planning is 200"):
        create_design(
            {"moves": 2, "start": "0", "states": states},
            traits={"probability_weighting": 1},
            planning="infinite",
        )
