"""The expected Fisher information of boards about the scores of the free traits.

A trait's score is Φ⁻¹ of its position, so an independent prior has the identity as its precision.
A choice with probabilities p(a) has the information 4 Σ_a ∇√p(a) ∇√p(a)ᵀ. The gradient is a finite
difference over a fraction of the prior's width, which stays bounded for nearly noiseless players.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.environment.boards import BaseBoard, Move
from playprint.environment.transitions import TransitionTable
from playprint.mdp.choice_table import ChoiceTable
from playprint.players.priors import Positions, Prior

type Information = Float[Tensor, "*boards points traits traits"]

SCORE_STEP = 0.5


def compute_information(
    prior: Prior, boards: Sequence[BaseBoard], points: Positions
) -> Information:
    """Compute each board's information, summed over the choices that a player is expected to meet.

    Args:
        prior: The prior, whose player model has no latent states.
        boards: The boards.
        points: The players' positions, [points, traits].

    Returns:
        A matrix for each board and point.
    """
    scores = torch.special.ndtri(points.clamp(1e-4, 1 - 1e-4))
    point_count, trait_count = points.shape
    # Alternating directions cancel the bias of one-sided differences.
    steps = (
        SCORE_STEP
        * (1 - 2 * (torch.arange(point_count) % 2))[:, None]
        * torch.eye(trait_count)[:, None]
    )
    shifted = torch.special.ndtr(torch.cat([scores[None], scores + steps]).flatten(0, 1))
    table = ChoiceTable(prior.model, boards)
    roots = table.compute_log_probabilities(prior.compute_traits(shifted)).div_(2).exp_()
    roots = roots.unflatten(1, (trait_count + 1, point_count))
    groups: dict[tuple[TransitionTable, int], list[int]] = defaultdict(list)
    for index, board in enumerate(boards):
        groups[board.compile_transitions(prior.model.blocked_moves), board.moves].append(index)
    information = torch.empty(len(boards), point_count, trait_count, trait_count)
    for (transitions, move_count), indices in groups.items():
        information[indices] = _sum_information(table, roots, transitions, move_count, indices)
    return information


def compute_posterior_variances(information: Information) -> Float[Tensor, "*boards points traits"]:
    """Return the variances of the normal approximation, as fractions of the prior's."""
    precisions = information + torch.eye(information.shape[-1])
    variances: Tensor = torch.linalg.inv(precisions).diagonal(dim1=-2, dim2=-1)
    return variances


def _sum_information(
    table: ChoiceTable,
    roots: Float[Tensor, "rows shifts points"],
    transitions: TransitionTable,
    move_count: int,
    indices: list[int],
) -> Information:
    """Propagate the probability of each node through the moves of the boards at `indices`."""
    topology, terms = transitions.topology, []
    visits = {topology.start: torch.ones(len(indices), roots.shape[2])}
    for move in range(1, move_count + 1):
        next_visits: dict[int, Tensor] = {}
        for node, probability in visits.items():
            for action in topology.get_options(node):
                moves = (Move(i + 1, move, *topology.locations[node], action) for i in indices)
                selected = roots[list(map(table.get_row, moves))]
                terms.append((selected[:, 1:] - selected[:, :1]) * probability.sqrt()[:, None])
                chosen = probability * selected[:, 0].square()
                for target, weight in transitions.get_outcomes(node, action):
                    next_visits[target] = next_visits.get(target, 0) + weight * chosen
        visits = next_visits
    gradients = torch.stack(terms).permute(1, 3, 2, 0) * (2 / SCORE_STEP)
    return gradients @ gradients.mT
