"""Creates parallel forms: different boards that measure the same traits equally well.

The design is kept as form 1. Each other form has a variant of every board, in another order. As in
automated test assembly, variants are selected so that the form's information function matches the
original's, for each trait and for players across the prior. A large adaptive pool is instead dealt
into disjoint pools of equally informative boards.
"""

import random
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.designs.pilots import derive_design, find_pilot
from playprint.designs.schema import MAX_FORMS
from playprint.environment.graphs import AnyBoard
from playprint.inference.batch_posterior import compute_batch_posterior
from playprint.inference.fisher_information import compute_information, compute_posterior_variances
from playprint.mdp.choice_table import ChoiceTable, get_choice_table
from playprint.players.priors import Positions, Prior, get_prior
from playprint.search.board_variants import mirror_board, perturb_board

POINT_COUNT, POOL_POINT_COUNT = 256, 64
SWEEP_COUNT = 5
# The candidates of one sweep are limited in number and in rows of their choice tables.
MAX_CANDIDATES, MAX_ROWS = 320, 12_000
MIN_CANDIDATES_PER_BOARD, MAX_CANDIDATES_PER_BOARD = 4, 48
# The weights of a trait that is no target, and of a mismatch that averages out over players.
NUISANCE_WEIGHT, POINTWISE_WEIGHT = 0.2, 0.05
# A simulation checks each sweep, and this fraction of its mismatch corrects the next sweep's aim.
CORRECTION_RATE = 0.7
MAX_SIMULATED_PLAYERS, MAX_SIMULATED_MOVES, POSTERIOR_POINT_COUNT = 4096, 160_000, 8192
# A smaller part of a pool would lose too many of its best boards.
MIN_SPLIT_BOARDS_PER_ROUND = 10


def create_parallel_forms(design: Design, count: int = 2, seed: int = 0) -> Design:
    """Return `design` with `count` parallel forms, of which a play uses one.

    Args:
        design: A fixed or adaptive design with one form.
        count: The number of forms, from 2 to `MAX_FORMS`.
        seed: The seed of all random draws.

    Raises:
        InputError: If the design already has forms, is too large, tells models apart, or has a
            player model with latent states.
    """
    _validate_source(design, count)

    def build_design(boards: Sequence[AnyBoard]) -> Design:
        return derive_design(
            design, f"{count} forms", find_pilot(design), forms=count, boards=boards
        )

    split_size = len(set(design.boards)) // count
    # A larger pool affords too few candidates to match each of its boards.
    min_per_round = 2 if len(design.boards) > MAX_CANDIDATES else MIN_SPLIT_BOARDS_PER_ROUND
    if design.adaptive and split_size >= min_per_round * design.rounds:
        return build_design(_split_pool(design, count))
    if (rows := get_choice_table(design).row_count) > MAX_ROWS:
        raise InputError(f"the boards offer {rows:,} choices, and the limit is {MAX_ROWS:,}")
    build_design(design.boards * count).validate_playable()
    rng, boards = random.Random(seed), list(design.boards)
    for form in range(2, count + 1):
        search = _VariantSearch(design, set(boards), rng, is_mirrored=form % 2 == 0)
        boards += _sample_derangement(
            search.match_pool() if design.adaptive else search.match_form(), rng
        )
    return build_design(boards)


def _validate_source(design: Design, count: int) -> None:
    if not 2 <= count <= MAX_FORMS:
        raise InputError(f"a design can have 2 to {MAX_FORMS} parallel forms, not {count}")
    if design.forms > 1:
        raise InputError(f"this design already has {design.forms} parallel forms")
    if design.alternative_models:
        raise InputError("a design that tells models apart cannot have parallel forms")
    if design.model.player.has_latent_states:
        raise InputError(f"parallel forms cannot be created for {design.model.player_model}")
    design.validate_playable()


def _split_pool(design: Design, count: int) -> list[AnyBoard]:
    """Rank the distinct boards by information, and deal them to the forms back and forth."""
    prior, boards = get_prior(design), list(dict.fromkeys(design.boards))
    information = compute_information(prior, boards, prior.draw_points(POOL_POINT_COUNT))
    ranking = compute_posterior_variances(information)[..., prior.targets].mean((1, 2)).argsort()
    dealt = ranking[: len(boards) // count * count].view(-1, count)
    dealt[1::2] = dealt[1::2].flip(1)
    return [boards[index] for index in dealt.T.flatten().tolist()]


class _VariantSearch:
    """Selects a variant of each board of `design` by coordinate descent, avoiding `used` boards."""

    def __init__(
        self, design: Design, used: set[AnyBoard], rng: random.Random, is_mirrored: bool
    ) -> None:
        self.design, self.prior, self.used, self.rng = design, get_prior(design), used, rng
        self.sources = [mirror_board(board) if is_mirrored else board for board in design.boards]
        self.variants: list[AnyBoard] = []
        for source in self.sources:
            self.variants.append(next(self._iter_variants(source, None), source))
            used.add(self.variants[-1])
        row_count = get_choice_table(design).row_count
        affordable = min(MAX_CANDIDATES // len(design.boards), MAX_ROWS // row_count)
        self.count = max(MIN_CANDIDATES_PER_BOARD, min(MAX_CANDIDATES_PER_BOARD, affordable))

    def match_form(self) -> list[AnyBoard]:
        """Return the variants whose simulated posterior variances are nearest to the original's."""
        expected = _simulate_variances(self.design, self.design.boards)
        correction, results = torch.zeros_like(expected), []
        for _ in range(SWEEP_COUNT):
            points = self.prior.draw_points(POINT_COUNT, seed=self.rng.getrandbits(31))
            total = compute_information(self.prior, self.design.boards, points).sum(0)
            target = compute_posterior_variances(total) - correction
            terms = compute_information(self.prior, self.variants, points)
            for index in range(len(terms)):
                terms[index] = self._select_variant(
                    index, points, terms.sum(0) - terms[index], target
                )
            gap = _simulate_variances(self.design, self.variants) - expected
            results.append(
                (float(_compute_mismatch(self.prior, gap[None, None])), [*self.variants])
            )
            correction += CORRECTION_RATE * gap
        return min(results, key=lambda result: result[0])[1]

    def match_pool(self) -> list[AnyBoard]:
        """Return variants that each match their own source, within a play of average boards."""
        points = self.prior.draw_points(POOL_POINT_COUNT)
        terms = compute_information(self.prior, self.design.boards, points)
        others = terms.mean(0) * (self.design.rounds - 1)
        for _ in range(min(SWEEP_COUNT, 1 + MAX_CANDIDATES // len(terms))):
            for index, target in enumerate(compute_posterior_variances(others + terms)):
                self._select_variant(index, points, others, target)
        return self.variants

    def _select_variant(
        self, index: int, points: Positions, others: Tensor, target: Tensor
    ) -> Tensor:
        """Replace a variant with the best of some candidates, and return its information.

        Args:
            index: The index of the board.
            points: The players' positions.
            others: The information of the rest of their play.
            target: The posterior variances to match, [points, traits].
        """
        current = self.variants[index]
        candidates = [
            current,
            *islice(self._iter_variants(self.sources[index], current), self.count),
        ]
        information = compute_information(self.prior, candidates, points)
        differences = compute_posterior_variances(others + information) - target
        best = int(_compute_mismatch(self.prior, differences).argmin())
        self.variants[index] = candidates[best]
        self.used.add(candidates[best])
        return information[best]

    def _iter_variants(self, source: AnyBoard, current: AnyBoard | None) -> Iterator[AnyBoard]:
        """Yield unused variants of `source`, from a bounded number of attempts."""
        attempts = range(4 * MAX_CANDIDATES_PER_BOARD)
        boards = (perturb_board(source, current, self.rng) for _ in attempts)
        return (board for board in boards if board not in self.used)


def _simulate_variances(design: Design, boards: Sequence[AnyBoard]) -> Float[Tensor, " traits"]:
    """Return the mean posterior variance of each standardised trait, after playing `boards`."""
    prior, table = get_prior(design), ChoiceTable(design.model, boards)
    player_count = min(MAX_SIMULATED_PLAYERS, MAX_SIMULATED_MOVES // design.total_moves)
    traits = prior.compute_traits(prior.draw_points(player_count, seed=1))
    plays = table.simulate_plays(traits, torch.Generator().manual_seed(0)).rows

    def compute_moments(positions: Positions) -> Tensor:
        values = prior.standardise_traits(positions)
        return torch.cat([values, values.square()], 1)

    points = prior.draw_points(POSTERIOR_POINT_COUNT)
    moments = compute_batch_posterior(table, prior, points, plays, compute_moments).means
    means, squares = moments.chunk(2, 1)
    return (squares - means.square()).mean(0)


def _compute_mismatch(prior: Prior, differences: Float[Tensor, "boards points traits"]) -> Tensor:
    """Return the loss of each candidate, whose variances are off by `differences`."""
    weights = torch.full((len(prior.names),), NUISANCE_WEIGHT)
    weights[prior.targets] = 1
    by_trait = differences.mean(1).square() + POINTWISE_WEIGHT * differences.square().mean(1)
    return by_trait @ weights


def _sample_derangement(boards: Sequence[AnyBoard], rng: random.Random) -> list[AnyBoard]:
    """Return a random permutation that moves every one of several `boards`, by Sattolo's method."""
    permuted = list(boards)
    for index in range(len(permuted) - 1, 0, -1):
        other = rng.randrange(index)
        permuted[index], permuted[other] = permuted[other], permuted[index]
    return permuted
