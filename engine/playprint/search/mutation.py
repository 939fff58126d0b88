"""Initial candidates, and genetic operators that escape the local optima of gradient ascent."""

import torch
from torch import Tensor

from playprint.search.space import HEADS, SLIP, TAILS, Candidates, SearchSpace

MUTATION_SD = 0.3
INITIAL_SPREAD = 0.6
RELOCATION_RATE = 0.25
# The fraction of initial candidates that are plateaus, and of a plateau's cells that are barriers.
PLATEAU_FRACTION, BARRIER_FRACTION = 0.6, 0.45
PLATEAU_LEVELS, PLATEAU_NOISE = (-0.1, 0.8), (0.05, 0.25)
# With finite planning, the ranges of the genes of a sure payoff and of a lottery's probability, and
# the equally likely genes of a lottery's other side. They are for gains, and negated for losses.
SURE_GENES, PROBABILITY_GENES = (0.35, 0.55), (-0.65, -0.15)
TAILS_GENES = (0.1, 0.1, 0.1, -0.5, -0.5, -1)
# The fraction of the slots between lotteries that get one too, if the cap allows.
EXTRA_LOTTERY_FRACTION = 0.5
# Latent state shows in choices after a large total that is known. For such models, up to this
# fraction of the early layers have only sure payoffs, with one sign and genes in this range.
SURE_LAYER_RATE, LARGE_GENES = 0.7, (0.7, 1)
# The fraction of layers that a mutation redraws, besides the one that it always redraws.
REDRAW_RATE = 0.1
# The fraction of offspring that take layers from another board, and the most layers that they take.
CROSSOVER_RATE, MAX_CROSSOVER_LAYERS = 0.7, 3


def draw_candidates(space: SearchSpace, count: int, generator: torch.Generator) -> Candidates:
    """Draw `count` initial candidates from `space`."""
    if not space.state_space.is_finite:
        return _draw_plateaus(space, count, generator)
    active = space.select_active(_draw_priorities(space, count, generator))
    return Candidates(_draw_choices(space, active, generator), active)


def _draw_priorities(space: SearchSpace, count: int, generator: torch.Generator) -> Tensor:
    """Return random priorities for `select_active` that favour every other slot of a layer."""
    priorities = space.sample_priorities(count, generator)
    phases, draws = priorities[HEADS, space.layers] < 0.5, priorities[TAILS]
    indices = (space.layers == space.layers[:, None]).tril().sum(1)[:, None, None]
    priorities[TAILS] = draws + (indices + phases) % 2 - (1 - EXTRA_LOTTERY_FRACTION)
    if space.request.has_latent_states:
        lateness = (space.layers / space.layers.max())[:, None, None]
        priorities[TAILS] *= priorities[SLIP, space.layers] >= SURE_LAYER_RATE * (1 - lateness**2)
    return priorities


def _draw_choices(space: SearchSpace, active: Tensor, generator: torch.Generator) -> Tensor:
    """Return genes under which each layer offers moderate sure payoffs against wide lotteries.

    A layer is one of gains or one of losses, so its options start near indifference. Gradient
    ascent reaches much better optima from such choices than from independent payoffs.
    """
    signs, sizes, slips, odds = torch.rand(4, *active.shape[1:], generator=generator)
    signs = (signs[space.layers] - 0.5).sign()
    kinds = torch.randint(len(TAILS_GENES), signs.shape, generator=generator)
    genes = [
        signs * _scale_draws(sizes, SURE_GENES).masked_fill(active[TAILS], 1),
        signs * torch.tensor(TAILS_GENES)[kinds],
        _scale_draws(slips, (-INITIAL_SPREAD, INITIAL_SPREAD)),
        _scale_draws(odds, PROBABILITY_GENES),
    ]
    if space.request.has_latent_states:
        same_layer = (space.layers == space.layers[:, None]).float()
        has_lottery = torch.tensordot(same_layer, active[TAILS].float(), 1) > 0
        genes[HEADS] = genes[HEADS].where(has_lottery, signs[0] * _scale_draws(sizes, LARGE_GENES))
    return torch.stack(genes[: len(active)])


def _scale_draws(draws: Tensor, bounds: tuple[float, float]) -> Tensor:
    return bounds[0] + (bounds[1] - bounds[0]) * draws


def _draw_plateaus(space: SearchSpace, count: int, generator: torch.Generator) -> Candidates:
    """Draw random candidates for infinite planning, many of which are plateaus.

    A plateau has nearly equal payoffs, separated by *barriers*: cells with the lowest payoff.
    Infinite-horizon values differ by many times a payoff, so only near ties discriminate between
    players, and the gradient vanishes far from a tie.
    """
    uniform = space.sample_candidates(count, generator, INITIAL_SPREAD)
    level, noise, selector = torch.rand(3, *space.shape[2:], count, generator=generator)
    level = _scale_draws(level, PLATEAU_LEVELS)
    noise = PLATEAU_NOISE[0] * (PLATEAU_NOISE[1] / PLATEAU_NOISE[0]) ** noise
    plateaus = uniform.genes.clone()
    plateaus[:SLIP] = (level + noise * plateaus[:SLIP] / INITIAL_SPREAD).clamp(-1, 1)
    plateaus = add_barriers(plateaus, BARRIER_FRACTION, generator)
    return Candidates(plateaus.where(selector < PLATEAU_FRACTION, uniform.genes), uniform.active)


def add_barriers(genes: Tensor, fraction: float, generator: torch.Generator) -> Tensor:
    """Return `genes` with the lowest payoff on a random `fraction` of the cells."""
    barriers = torch.rand(genes.shape[1:], generator=generator) < fraction
    return torch.cat([genes[:SLIP].masked_fill(barriers, -1), genes[SLIP:]])


def mutate_candidates(
    space: SearchSpace, parents: Candidates, generator: torch.Generator
) -> Candidates:
    """Return `parents` with a part of each redrawn or perturbed."""
    mutate = _redraw_layers if space.state_space.is_finite else _perturb_plateaus
    return mutate(space, parents, generator)


def _redraw_layers(
    space: SearchSpace, parents: Candidates, generator: torch.Generator
) -> Candidates:
    """Return `parents` with new lotteries and payoffs in at least one layer."""
    draws = torch.rand(parents.genes.shape[1:], generator=generator)[space.layers]
    draws = draws.masked_fill(~space.is_searched, 1)
    is_redrawn = (draws == draws.amin(0)) | (draws < REDRAW_RATE)
    active = parents.active
    if not space.request.has_latent_states:  # siblings share their slots; see SHARED_LOTTERY_BLOCK
        priorities = _draw_priorities(space, parents.size, generator)
        active = space.select_active(priorities.where(is_redrawn, 2.0 * active))
    genes = _draw_choices(space, active, generator)
    return Candidates(genes.where(is_redrawn, parents.genes), active)


def recombine_candidates(
    space: SearchSpace, parents: Candidates, donors: Candidates, generator: torch.Generator
) -> Candidates:
    """Return `parents`, most with consecutive layers of one of `donors`, and the rest mutated.

    Those layers are already optimised, so they need fewer steps than redrawn ones. Half are
    mirrored, which keeps their choices and changes how they combine with the other layers.
    """
    shape, layers = parents.genes.shape[2:], space.layers.where(space.is_searched[:, 0, 0], -1)
    donor_indices = torch.randint(donors.size, shape, generator=generator)
    is_mirrored, is_crossed = torch.rand(2, *shape, generator=generator)
    mirrored_slots = torch.empty_like(layers)
    mirrored_slots[layers.argsort(stable=True)] = (-layers).argsort(stable=True).flip(0)
    genes, active = (part[:, :, 0, donor_indices] for part in donors)
    genes, active = (p[:, mirrored_slots].where(is_mirrored < 0.5, p) for p in (genes, active))

    first = torch.randint(int(layers.max()) + 1, shape, generator=generator)
    last = first + torch.randint(MAX_CROSSOVER_LAYERS, shape, generator=generator)
    is_copied = (layers[:, None, None] >= first) & (layers[:, None, None] <= last)
    genes, active = genes.where(is_copied, parents.genes), active.where(is_copied, parents.active)
    capped = space.select_active(active * (1 + torch.rand(active.shape, generator=generator)))
    # A lottery beyond the cap becomes a moderate sure payoff.
    genes[HEADS] = genes[HEADS].where(capped[TAILS] | ~active[TAILS], genes[:SLIP].mean(0))
    pairs = zip((genes, capped), mutate_candidates(space, parents, generator), strict=True)
    return Candidates(*(own.where(is_crossed < CROSSOVER_RATE, other) for own, other in pairs))


def _perturb_plateaus(
    space: SearchSpace, parents: Candidates, generator: torch.Generator
) -> Candidates:
    """Return `parents` with Gaussian noise on all genes, or one rectangle of cells redrawn."""
    redrawn = _draw_plateaus(space, parents.size, generator)
    shape = parents.genes.shape
    cells = torch.tensor(space.locations)
    corner, opposite = cells[torch.randint(len(cells), (2, *shape[2:]), generator=generator)]
    cells = cells[:, None, None]
    patch = ((cells - corner) * (cells - opposite) <= 0).all(-1)
    perturbed = (parents.genes + MUTATION_SD * torch.randn(shape, generator=generator)).clamp(-1, 1)
    patched = torch.rand(shape[2:], generator=generator) < 0.5
    genes = redrawn.genes.where(patch, parents.genes).where(patched, perturbed)

    keep_draws, draws = torch.rand(2, *shape, generator=generator)
    retained = parents.active * (keep_draws > RELOCATION_RATE)
    return Candidates(genes, space.select_active(retained + draws))


def restart_candidates(
    space: SearchSpace, parents: Candidates, generator: torch.Generator
) -> Candidates:
    """Return as many new initial candidates as there are `parents`."""
    return draw_candidates(space, parents.size, generator)


def simplify_candidates(
    space: SearchSpace, parents: Candidates, generator: torch.Generator
) -> Candidates:
    """Return `parents` with a random subset of their lotteries and slips removed."""
    draws = torch.rand(parents.active.shape, generator=generator)
    drop_rate: Tensor = torch.rand(parents.active.shape[2:], generator=generator) / 2
    return Candidates(parents.genes, space.select_active(parents.active * (draws - drop_rate)))


OPERATORS = {
    "mutate": mutate_candidates,
    "restart": restart_candidates,
    "simplify": simplify_candidates,
}
