"""Optimised gambles that match a design in model, payoff range, length and stopping rule.

For the default model they are the library's. Otherwise they are selected from `CANDIDATE_COUNT`
random gambles by an exchange algorithm, which takes seconds where a search takes a minute.
"""

import math
import random
from itertools import cycle, islice

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from playprint.core.caches import cache_per_design
from playprint.designs import Adaptive, Design
from playprint.designs.library import load_library_design
from playprint.environment.boards import Board, Move
from playprint.environment.lotteries import Cell, Lottery, PayoffDistribution
from playprint.inference.exact import resample
from playprint.mdp.choice_table import ChoiceTable, split_players
from playprint.players.configuration import Model
from playprint.players.priors import Prior

CANDIDATE_COUNT = 2000
# The fraction of the candidates that offer two lotteries, and not a sure payoff and a lottery.
LOTTERY_PAIR_FRACTION = 0.6
POOL_SIZE = 400
# A longer fixed design repeats this many gambles.
MAX_SELECTED = 64
POINTS_PER_TRAIT, PLAYER_COUNT, DRAW_COUNT = 1024, 256, 64
SWEEP_COUNT = 2
# The library's gambles serve a design whose extreme payoffs are within this fraction of theirs.
PAYOFF_RANGE_TOLERANCE = 0.15


def compute_payoff_range(design: Design) -> tuple[float, float]:
    """Return the lowest and the highest payoff of `design`."""
    payoffs = [x for board in design.boards for lottery in board.lotteries for x in lottery.payoffs]
    return min(payoffs), max(payoffs)


def set_finite_planning(model: Model) -> Model:
    """Return `model` for gambles, which end after one move whatever its planning horizon."""
    return model.model_copy(update={"planning": "finite"})


def get_gambles_key(design: Design) -> str:
    """Return the key of the library's gambles that are adaptive if `design` is."""
    return "adaptive-gambles" if design.adaptive else "gambles"


@cache_per_design
def match_gambles(design: Design) -> Design:
    """Return choices between two options, as many as `design` has moves."""
    length, payoff_range = design.total_moves, compute_payoff_range(design)
    model, *alternatives = map(set_finite_planning, design.candidate_models)
    adaptive = design.adaptive and Adaptive(rounds=length, stop_at=design.adaptive.stop_at)
    if library := _find_library_gambles(design, model, payoff_range):
        model, boards = library.model, library.boards
    else:
        boards = select_gambles(model, payoff_range, min(length, MAX_SELECTED), bool(adaptive))
    return Design(
        name=f"{length:,} optimised {'adaptive ' * bool(adaptive)}gamble{'s' * (length > 1)}",
        model=model,
        # They decide when adaptive play stops.
        alternative_models=alternatives if adaptive else (),
        boards=tuple(islice(cycle(boards), max(length, len(boards)))),
        adaptive=adaptive,
    )


def _find_library_gambles(
    design: Design, model: Model, payoff_range: tuple[float, float]
) -> Design | None:
    gambles = load_library_design(get_gambles_key(design))
    ends = zip(payoff_range, compute_payoff_range(gambles), strict=True)
    is_match = (
        model.model_copy(update={"emphasis": gambles.model.emphasis}) == gambles.model
        and (design.adaptive or design.total_moves == gambles.total_moves)
        and all(math.isclose(*pair, rel_tol=PAYOFF_RANGE_TOLERANCE) for pair in ends)
    )
    return gambles if is_match else None


def select_gambles(
    model: Model, payoff_range: tuple[float, float], count: int, as_pool: bool = False
) -> tuple[Board, ...]:
    """Select the gambles that most lower the expected squared error of the targets.

    The first sweep adds one gamble at a time, and later sweeps replace each given all others.

    Args:
        model: A model with finite planning.
        payoff_range: The lowest and the highest payoff.
        count: The number of gambles that each player gets.
        as_pool: Whether to return, instead of `count` gambles for everyone, the `POOL_SIZE` that
            were most often the best for some simulated player.
    """
    candidates, prior = _sample_candidates(*payoff_range), Prior(model)
    points = prior.draw_points(POINTS_PER_TRAIT * len(prior.names))
    probabilities = _compute_lottery_probabilities(prior, candidates, points)
    targets, generator = prior.compute_weighted_targets(points), torch.Generator().manual_seed(0)
    # The players are among the points, so that no posterior is empty.
    uniforms = torch.rand(count, PLAYER_COUNT, 1, generator=generator)

    def compute_log_likelihood(slot: int, candidate: int) -> Tensor:
        lottery = probabilities[:, candidate].clamp(1e-6, 1 - 1e-6)
        has_chosen = uniforms[slot] < lottery[:PLAYER_COUNT, None]
        return lottery.log().where(has_chosen, (-lottery).log1p())

    selected: dict[int, int] = {}
    log_weights, votes = torch.zeros(PLAYER_COUNT, len(points)), torch.zeros(len(candidates))
    for slot in list(range(count)) * (1 if as_pool else SWEEP_COUNT):
        if slot in selected:
            log_weights -= compute_log_likelihood(slot, selected[slot])
        weights = log_weights.log_softmax(1).clamp_min_(-40).exp_()
        gains = _compute_gains(probabilities, targets, resample(weights, DRAW_COUNT, generator))
        votes += gains.topk(4).indices.flatten().bincount(minlength=len(candidates))
        selected[slot] = int(gains.mean(0).argmax())
        log_weights += compute_log_likelihood(slot, selected[slot])
    indices = votes.topk(POOL_SIZE).indices.tolist() if as_pool else selected.values()
    return tuple(candidates[index] for index in indices)


def _compute_gains(
    probabilities: Float[Tensor, "points candidates"], targets: Tensor, draws: Tensor
) -> Float[Tensor, "players candidates"]:
    """Return the expected fall in squared error for each player's posterior `draws`."""
    sampled = targets[draws]
    factors = pad(sampled - sampled.mean(1, keepdim=True), (1, 0), value=1).mT / draws.shape[1]
    bags, weights = draws.repeat_interleave(factors.shape[1], 0), factors.flatten(0, 1).contiguous()
    moments = embedding_bag(bags, probabilities, mode="sum", per_sample_weights=weights)
    moments = moments.unflatten(0, factors.shape[:2])
    mean, covariances = moments[:, 0], moments[:, 1:]
    gains: Tensor = covariances.square().sum(1) / (mean * (1 - mean)).clamp_min(1e-4)
    return gains


def _compute_lottery_probabilities(
    prior: Prior, gambles: list[Board], points: Tensor
) -> Float[Tensor, "points gambles"]:
    table = ChoiceTable(prior.model, gambles)
    rows = [table.get_path_rows((Move(n, 1, 1, 1, "right"),))[0] for n in table.numbers]
    batches = split_players(prior.compute_traits(points), table.point_batch_size)
    return torch.cat([table.compute_log_probabilities(batch)[rows].exp().T for _, batch in batches])


def _sample_candidates(lowest: float, highest: float) -> list[Board]:
    """Return gambles whose two options are about equally good for some prospect-theory player."""
    # Python guarantees the same stream in every version for random() only.
    draw, stake = random.Random(0).random, max(-lowest, highest) / 2 or 1
    unit, zero = 10 ** math.floor(math.log10(stake / 5)), min(max(0, lowest), highest)

    def round_payoff(payoff: float) -> float:
        return min(max(lowest, float(f"{round(payoff / unit) * unit:.6g}")), highest)

    def sample_payoff() -> float:
        """Favour the ends of the range and small payoffs, as optimised designs do."""
        end = lowest if draw() < 0.5 else highest
        return round_payoff(zero + (end - zero) * min(1, 1.6 * draw()) ** 3)

    def sample_probability() -> float:
        return (1 + int(9 * draw())) / 10

    def sample_gamble() -> Board:
        gain, loss, aversion = 0.3 + 1.1 * draw(), 0.3 + 1.1 * draw(), 0.4 * 11 ** draw()
        first, second, third = payoffs = [sample_payoff() for _ in range(3)]
        utilities = [
            (x / stake) ** gain if x >= 0 else -aversion * (-x / stake) ** loss for x in payoffs
        ]
        # The other option pays `third` with the probability q, and otherwise `fourth`.
        p, q = sample_probability(), sample_probability() * (draw() < LOTTERY_PAIR_FRACTION)
        value = (p * utilities[0] + (1 - p) * utilities[1] - q * utilities[2]) / (1 - q)
        fourth = value ** (1 / gain) if value >= 0 else -((-value / aversion) ** (1 / loss))
        options = (
            _create_cell(third, round_payoff(stake * fourth), q),
            _create_cell(first, second, p),
        )
        return Board(moves=1, payoffs=(options,))

    return [sample_gamble() for _ in range(CANDIDATE_COUNT)]


def _create_cell(first: float, second: float, probability: float) -> Cell:
    probabilities = probability, round(1 - probability, 1)
    lottery = Lottery(payoffs=(first, second), probabilities=probabilities)
    return PayoffDistribution.from_cell(lottery).to_cell()
