import pytest
import torch

from playprint import HANDMADE_PATH, Board, DesignRequest, design, evaluate, finish, start_search
from playprint.evaluation.scores import compute_type_accuracy, preview_scores
from playprint.mdp.choice_table import ChoiceTable
from playprint.mdp.state_space import BoardTensors, get_state_space
from playprint.players.priors import Prior
from playprint.search import mutation, plays, schedule
from playprint.search.checkpoints import decode_checkpoint, encode_checkpoint
from playprint.search.mutation import draw_candidates, mutate_candidates, recombine_candidates
from playprint.search.objectives import PointGroups, compute_features, estimate_objective
from playprint.search.space import Candidates, SearchSpace
from playprint.simulation.simulator import Simulator

SMALL_PATH = {"preset": "paper", "rows": 1, "cols": 4, "moves": 6, "effort": "quick"}
SMALL_GRIDS = {"boards": 2, "rows": 2, "cols": 2, "moves": 3, "effort": "quick"}


def compute_exact_score(objective, prior, points, payoffs, slip):
    """Return the score of two moves on a 1 x 2 path, by enumerating all plays."""
    choice_table = ChoiceTable(prior.model, [Board(moves=2, payoffs=[payoffs], slip=[[slip, 0]])])
    stay, right, end_stay, end_right = (
        choice_table.compute_log_probabilities(prior.compute_traits(points))[1:].exp().double()
    )
    plays = [first * second for first in (stay, slip * right) for second in (stay, right)]
    plays = torch.stack(plays + [(1 - slip) * right * second for second in (end_stay, end_right)])
    joint, marginal = plays / len(points), plays.mean(1, keepdim=True)
    if objective == "information":
        return float((joint * (plays / marginal).log()).sum())
    targets = compute_features(objective, prior, points).double()
    return float(((joint @ (targets - targets.mean(0))).square() / marginal).sum())


@pytest.mark.parametrize("objective", ["information", "error", "types"])
def test_estimate_objective_matches_exact_score_and_gradient(objective):
    model = DesignRequest(preset="paper", discount=0.5).model
    prior, parameters = Prior(model), torch.tensor([-3.0, -1.5, 0.4])
    points = prior.draw_points(256)

    def compute_score(values):
        return compute_exact_score(objective, prior, points, values[:2].tolist(), values[2].item())

    gradient = [
        (compute_score(parameters + step) - compute_score(parameters - step)) / 0.02
        for step in 0.01 * torch.eye(3)
    ]
    values = parameters.clone().requires_grad_()
    board_tensors = BoardTensors.from_coins(
        [values[:2, None]], torch.stack([values[2], torch.tensor(0.0)])[None, :, None]
    )
    state_space = get_state_space(Board(moves=2, payoffs=[[0, 0]]).get_grid(), model.planning)
    draws = torch.rand(2, 2, 1, 256 * 100, generator=torch.Generator().manual_seed(0))
    scores, surrogate = estimate_objective(
        objective,
        [prior],
        state_space,
        board_tensors,
        PointGroups([points.expand(1, 100, -1, -1)]),
        draws,
    )
    surrogate.backward()
    assert scores.item() == pytest.approx(compute_score(parameters), rel=0.05)
    assert values.grad.tolist() == pytest.approx(gradient, rel=0.15, abs=1e-3)


class LanesObjective:
    """The objective `error` of one initial candidate on lanes of three moves."""

    def __init__(self):
        request, self.generator = DesignRequest(moves=3), torch.Generator().manual_seed(0)
        self.space, self.prior = SearchSpace(request, [0]), Prior(request.model)
        self.genes, self.active = draw_candidates(self.space, 1, self.generator)

    def sample_points(self, group_count, size):
        return torch.rand(1, group_count, size, len(self.prior.names), generator=self.generator)

    def estimate(self, points, is_iid=True, offset=0):
        """Return the score and its gradient in the genes."""
        genes = (self.genes + offset).requires_grad_()
        scores, surrogate = estimate_objective(
            "error",
            [self.prior],
            self.space.state_space,
            self.space.to_tensors(Candidates(genes, self.active)),
            PointGroups([points], is_iid),
            torch.rand(2, 3, 1, points[..., 0].numel(), generator=self.generator),
        )
        return scores.item(), torch.autograd.grad(surrogate, genes)[0]


@pytest.mark.parametrize("is_iid", [False, True])
def test_enumerated_plays_give_the_exact_gradient_of_the_score(is_iid):
    objective = LanesObjective()
    points = objective.sample_points(16, 8)
    _, gradient = objective.estimate(points, is_iid)
    step = 0.003 * gradient / gradient.norm()
    higher, lower = (objective.estimate(points, is_iid, offset)[0] for offset in (step, -step))
    assert (higher - lower) / 0.006 == pytest.approx(gradient.norm().item(), rel=0.02)


def test_sampled_plays_agree_with_enumerated_plays(monkeypatch):
    objective = LanesObjective()
    points = objective.sample_points(4, 16)
    expected_score, expected_gradient = objective.estimate(points)
    monkeypatch.setattr(plays, "_enumerate_plays", lambda space: None)
    score, gradient = objective.estimate(points.repeat(1, 500, 1, 1))
    assert score == pytest.approx(expected_score, rel=0.05)
    assert (gradient - expected_gradient).norm() < 0.15 * expected_gradient.norm()


def test_correction_removes_most_of_the_bias_of_small_groups():
    objective = LanesObjective()
    expected, _ = objective.estimate(objective.prior.draw_points(4096)[None, None], is_iid=False)
    points = objective.sample_points(1000, 16)
    corrected, uncorrected = (objective.estimate(points, is_iid)[0] for is_iid in (True, False))
    assert abs(corrected - expected) < (uncorrected - expected) / 2


def test_mutation_redraws_whole_layers_of_lanes():
    space, generator = SearchSpace(DesignRequest(), [0]), torch.Generator().manual_seed(0)
    parents = draw_candidates(space, 50, generator)
    offspring = mutate_candidates(space, parents, generator)
    is_changed = (offspring.genes != parents.genes).any(0)[1:, 0].unflatten(0, (5, 3))
    assert torch.equal(is_changed.any(1), is_changed.all(1))
    layer_counts = is_changed.all(1).sum(0)
    assert layer_counts.min() == layer_counts.median() == 1
    assert offspring.complexity.max() == 8


def test_crossover_copies_consecutive_layers_of_a_donor_or_their_mirror_image(monkeypatch):
    monkeypatch.setattr(mutation, "CROSSOVER_RATE", 1)
    space, generator = SearchSpace(DesignRequest(max_coins=15), [0]), torch.Generator()
    parents, donor = (space.sample_candidates(count, generator) for count in (60, 1))
    offspring = recombine_candidates(space, parents, donor, generator)
    own, inherited, donated = (
        candidates.genes[0, 1:, 0].unflatten(0, (5, 3))
        for candidates in (offspring, parents, donor)
    )
    is_kept, is_copied, is_mirrored = (
        (own == other).all(1) for other in (inherited, donated, donated.flip(1))
    )
    assert torch.equal(is_copied | is_mirrored, ~is_kept)
    assert not (is_copied.any(0) & is_mirrored.any(0)).any()
    assert is_copied.any() and is_mirrored.any()
    assert set((~is_kept).sum(0).tolist()) == {1, 2, 3}
    assert is_kept.diff(dim=0).sum(0).max() == 2

    capped = SearchSpace(DesignRequest(max_coins=4), [0])
    assert recombine_candidates(capped, parents, donor, generator).complexity.max() == 4


def test_quick_lanes_beat_their_initial_candidates():
    request = DesignRequest(boards=2, moves=3, effort="quick")
    space = SearchSpace(request, range(2))
    initial = space.to_boards(draw_candidates(space, 1, torch.Generator().manual_seed(0)))
    before = preview_scores(request.create_design(initial)).unexplained
    assert preview_scores(finish(start_search(request))).unexplained < before - 0.04


@pytest.mark.parametrize("stored_cost", [[], [1]], ids=["version 0.1.0", "another schedule"])
def test_checkpoint_of_another_schedule_restarts_the_search(short_schedule, stored_cost):
    request = DesignRequest(**SMALL_GRIDS)
    search, resumed = start_search(request), start_search(request)
    search.advance()
    state, metadata = decode_checkpoint(search.checkpoint())
    resumed.restore(encode_checkpoint(state, 99, *metadata[1:4], *stored_cost))
    assert resumed.progress == 0
    assert finish(resumed) == finish(search)


def test_quick_search_beats_handmade_path():
    result = design(preset="paper", rows=1, learn="payoffs", effort="quick")
    assert result.boards[0].slip is None
    assert (
        evaluate(result, 500).information.value
        > 0.7
        > 5 * evaluate(HANDMADE_PATH, 500).information.value
    )


def test_multistart_finds_narrow_optimum_of_types_objective():
    request = DesignRequest(preset="paper", rows=1, learn="payoffs", objective="types")
    search = start_search(request)
    while search.optimizers[0].stage_index < 3:
        search.advance()
    # The broad local optima, with two stopping cells or payoffs near zero, reach at most 0.77.
    simulator = Simulator(request.create_design(search.get_best_boards()))
    assert compute_type_accuracy(simulator, 2000, torch.Generator().manual_seed(0)).value > 0.83


@pytest.mark.parametrize("settings", [SMALL_PATH, SMALL_GRIDS, SMALL_GRIDS | {"adaptive": True}])
def test_search_is_deterministic_across_restores(short_schedule, settings):
    request = DesignRequest(**settings, seed=3)
    search = start_search(request)
    while search.progress < 1:
        for _ in range(7):
            if search.progress < 1:
                search.advance()
        checkpoint, search = search.checkpoint(), start_search(request)
        search.restore(checkpoint)
    assert search.result() == finish(start_search(request))
    assert search.result().boards != design(**settings, seed=4).boards
    assert len(search.result().boards) == request.pool_size


def test_search_respects_payoff_range_caps_and_locks(short_schedule):
    lock = {"board": 2, "row": 1, "col": 1, "payoff": (30.5, -1), "slip": 0.25}
    limits = {"lowest_payoff": -3.5, "highest_payoff": 9, "max_coins": 1, "max_slips": 1}
    free, locked = design(**SMALL_GRIDS, **limits, learn="both", locks=[lock]).boards
    assert (locked.payoffs[-1][0], locked.slip[-1][0]) == ((30.5, -1), 0.25)
    assert {p for sides in (*free.sides, *locked.sides[1:]) for p in sides} <= set(range(-3, 10))
    for board in free, locked:
        assert sum(heads != tails for heads, tails in board.sides) <= 1
        assert sum(slip > 0 for slip in board.slips) <= 1
        assert board.slips[1] == board.slips[3] == 0


def test_rounded_tensors_match_saved_boards():
    space = SearchSpace(DesignRequest(learn="both"), range(8))
    candidate = space.sample_candidates(1, torch.Generator().manual_seed(0))
    boards = space.to_boards(candidate)
    for scored, saved in zip(
        space.to_tensors(candidate, True),
        BoardTensors.from_boards(boards, space.state_space),
        strict=True,
    ):
        assert torch.allclose(scored, saved)
    assert space.to_boards(space.encode_boards(boards)) == boards
    coins = [sides for board in boards for sides in board.sides if sides[0] != sides[1]]
    assert min(abs(a - b) / max(abs(a), abs(b)) for a, b in coins) > 0.25
    assert min(abs(a - b) for a, b in coins) > 1


def test_warm_start_does_not_degrade_score(short_schedule):
    good = Board(moves=6, payoffs=[[0.6, -4, -4, 2.5]], slip=[[0.5, 0.5, 0.5, 0]])
    request = DesignRequest(**SMALL_PATH, start=[good])
    before = evaluate(request.create_design((good,)), 500).information.value
    assert evaluate(finish(start_search(request)), 500).information.value > before - 0.05


@pytest.mark.parametrize("settings", [{"learn": "both"}, {"layout": "lanes"}])
def test_estimate_objective_creates_no_tensor_on_the_default_device(settings):
    request = DesignRequest(**settings)
    space, prior = SearchSpace(request, [0]), Prior(request.model)
    genes, active = space.sample_candidates(3, torch.Generator())
    board_tensors = space.to_tensors(Candidates(genes.requires_grad_(), active))
    groups = PointGroups([torch.rand(1, 2, 8, len(prior.names))], is_iid=True)
    arguments = [prior], space.state_space, board_tensors, groups, torch.rand(2, 5, 1, 16)
    plays._enumerate_plays.cache_clear()
    with torch.device("meta"):
        found = estimate_objective("error", *arguments)
    assert torch.equal(found.scores, estimate_objective("error", *arguments).scores)


@pytest.mark.parametrize(
    "size", [{"rows": 32, "cols": 32}, {"preset": "human", "layout": "grid", "moves": 200}]
)
def test_schedule_bounds_memory_for_largest_boards(size):
    request = DesignRequest(**{"preset": "paper", "effort": "thorough"} | size)
    sizes = [
        schedule.count_step_elements(request, t, s)
        for phase in schedule.build_schedule(request)
        for t in phase.tasks
        for s in t.stages
    ]
    assert max(sizes) <= schedule.MAX_STEP_ELEMENTS
