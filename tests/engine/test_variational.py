import pytest
import torch

from playprint.core.tasks import finish
from playprint.designs.presets import PRESETS
from playprint.designs.reference_designs import HANDMADE_PATH
from playprint.designs.requests import DesignRequest, Lock
from playprint.environment.boards import Board
from playprint.evaluation import scores
from playprint.evaluation.scores import evaluate
from playprint.mdp.rollouts import roll_out
from playprint.mdp.state_space import BoardTensors, get_state_space
from playprint.players.priors import Prior
from playprint.search import variational
from playprint.search.relaxation import get_states_by_move, sample_relaxed_plays
from playprint.search.start import start_search

SLIPPERY = Board(moves=4, payoffs=((1, -1, 2), (0, 0.5, 1)), slip=((0.2, 0, 0), (0.5, 0.7, 0.3)))


def start_variational(**settings):
    return start_search(DesignRequest(method="variational", objective="information", **settings))


@pytest.mark.parametrize("preset", ["human", "paper"])
def test_relaxed_plays_match_rollout_choice_frequencies(preset):
    model, players, generator = PRESETS[preset].model, 20_000, torch.Generator().manual_seed(0)
    state_space, prior = (
        get_state_space(SLIPPERY.get_grid(model.blocked_moves), model.planning),
        Prior(model),
    )
    board_tensors = BoardTensors.from_boards([SLIPPERY], state_space)
    policy = prior.model.player.compute_log_policy(
        state_space, board_tensors, prior.compute_traits(prior.draw_points(players))
    )
    states = get_states_by_move(state_space)

    relaxed = sample_relaxed_plays(state_space, policy[states], board_tensors.slip, generator)
    assert relaxed.unique().tolist() == pytest.approx([0, 1], abs=1e-5)
    frequencies = torch.zeros(state_space.state_count, state_space.action_count)
    frequencies.index_add_(0, states.flatten(), relaxed.mean((3, 4)).flatten(0, 1))
    draws = torch.rand(2, SLIPPERY.moves, 1, players, generator=generator)
    real = roll_out(state_space, policy, board_tensors.slip, draws).choices.flatten()
    expected = real.bincount(minlength=state_space.choice_count) / players
    assert frequencies.flatten() == pytest.approx(expected, abs=0.03)


def test_search_beats_handmade_path_with_valid_lower_bound(monkeypatch):
    monkeypatch.setattr(scores, "COVERAGE_PLAYERS", 2)
    task = start_variational(preset="paper", rows=1, learn="payoffs", effort="quick")
    information = evaluate(finish(task), 4000).information.value
    assert information > 2 * evaluate(HANDMADE_PATH, 4000).information.value
    assert task.curve[0][1] < task.curve[-1][1] < information
    assert task.curve[-1][0] == 1


def test_restored_search_matches_uninterrupted_search(monkeypatch):
    monkeypatch.setattr(variational, "STEPS_PER_ADVANCE", 2)
    monkeypatch.setitem(variational.BUDGETS, "standard", variational.StepBudget(16, 3, 4))
    original, resumed = start_variational(preset="paper"), start_variational(preset="paper")
    finish(original)
    while resumed.progress < 1:
        checkpoint, resumed = resumed.checkpoint(), start_variational(preset="paper")
        resumed.restore(checkpoint)
        resumed.advance()
    assert resumed.curve == original.curve
    assert resumed.result() == original.result()


def test_search_respects_locks_caps_and_integer_payoffs():
    lock = Lock(board=2, row=1, col=2, payoff=(7, -3))
    task = start_variational(preset="human", boards=2, learn="both", max_coins=2, locks=(lock,))
    first = task.get_best_boards()
    task.advance()
    boards = task.get_best_boards()
    assert boards != first
    assert boards[1].payoffs[-1][1] == (7, -3)
    for board in boards:
        assert all(side.is_integer() and abs(side) <= 20 for cell in board.sides for side in cell)
        assert sum(heads != tails for heads, tails in board.sides) <= 2
        assert sum(probability > 0 for probability in board.slips) <= 2


def test_search_starts_from_given_boards():
    task = start_variational(preset="paper", rows=1, start=HANDMADE_PATH.boards)
    assert task.get_best_boards() == HANDMADE_PATH.boards


@pytest.mark.parametrize(
    "settings",
    [{"prior": "diagonal"}, {"prior": "types"}, {"rows": 1, "cols": 2, "moves": 1}, {"cols": 1}],
    ids=str,
)
def test_bound_is_finite_for_edge_case_requests(settings, monkeypatch):
    monkeypatch.setattr(variational, "STEPS_PER_ADVANCE", 3)
    task = start_variational(preset="paper", **settings)
    task.advance()
    assert -10 < task.curve[0][1] < 1
