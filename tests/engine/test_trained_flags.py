"""The flags of trained estimates, and the cache of encoded paths, on the library's lanes."""

import random

import pytest
import torch

from playprint.amortized.flags import compute_trained_flags
from playprint.amortized.posterior import TrainedPosterior
from playprint.designs.library import load_library_design, read_library_weights
from playprint.environment.boards import Move
from playprint.inference.exact import posterior
from playprint.mdp.choice_table import get_choice_table
from playprint.players.priors import get_prior

DESIGN = load_library_design("lanes")


@pytest.fixture
def network():
    return TrainedPosterior.from_bytes(DESIGN, read_library_weights("lanes"))


def simulate_rows(count):
    generator, prior = torch.Generator().manual_seed(0), get_prior(DESIGN)
    traits = prior.compute_traits(prior.sample_positions(count, generator))
    return get_choice_table(DESIGN).simulate_plays(traits, generator).rows


def simulate_clicker(rng):
    moves = []
    for number, shape in enumerate(DESIGN.shapes, 1):
        node, topology = shape.topology.start, shape.topology
        for move in range(1, DESIGN.boards[number - 1].moves + 1):
            action, target = rng.choice(list(topology.get_options(node).items()))
            moves.append(Move(number, move, *topology.locations[node], action))
            node = target
    return moves


def get_codes(flags):
    return {flag.code for flag in flags if flag.kind != "at_edge"}


def test_flags_agree_with_the_exact_posterior(network):
    rng = random.Random(0)
    players = [get_choice_table(DESIGN).get_moves(row) for row in simulate_rows(40).tolist()]
    players += [simulate_clicker(rng) for _ in range(40)]
    trained = compute_trained_flags(DESIGN, network.compute_posteriors(players), players)
    exact = [posterior(DESIGN, moves).summary().flags for moves in players]
    is_random = [["random" in get_codes(flags) for flags in side] for side in (trained, exact)]
    assert sum(is_random[0][40:]) >= 20
    assert sum(a != b for a, b in zip(*is_random, strict=True)) <= 2
    pairs = zip(trained[:40], exact[:40], strict=True)
    assert sum(get_codes(a) == get_codes(b) for a, b in pairs) >= 34


def test_cached_paths_give_the_estimates_of_whole_plays(network):
    rows = simulate_rows(8)
    players = [get_choice_table(DESIGN).get_moves(row) for row in rows.tolist()]
    network.summarise_batch([moves[:count] for moves in players[:5] for count in (0, 7, 22)])
    means = [[e.mean for e in s.traits.values()] for s in network.summarise_batch(players)]
    expected = network.compute_estimates(rows.long()).mean
    assert torch.allclose(torch.tensor(means).double(), expected, rtol=1e-4)
