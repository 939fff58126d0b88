"""The policies and sample paths of representative players on one board."""

from typing import NamedTuple

import torch

from playprint.designs import Design
from playprint.environment.transitions import Action
from playprint.mdp.rollouts import roll_out
from playprint.mdp.state_space import BoardTensors, get_state_space
from playprint.players.catalog import Trait
from playprint.players.labels import format_trait_label
from playprint.players.latent_state import LatentStateModel
from playprint.players.parameters import Traits
from playprint.players.priors import get_prior

PATH_COUNT = 12


class ExamplePolicy(NamedTuple):
    """One simulated player on one board.

    Attributes:
        name: The label of the player.
        traits: The values of the free traits.
        policy: The probability of each offered action, by node. With finite planning it is for the
            earliest arrival at the node, and is empty if no move is left by then. With latent
            state, it is for one of the states in which that arrival can end.
        paths: Sample paths, each the location of the start and of the node after every move.
    """

    name: str
    traits: dict[Trait, float]
    policy: list[dict[Action, float]]
    paths: list[list[tuple[int, int]]]


def compute_example_policies(design: Design, board: int = 1) -> list[ExamplePolicy]:
    """Compute the policies of representative players.

    Args:
        design: The design.
        board: The number of the board, from 1.

    Returns:
        One policy per player type or, without types, for a low, middle and high value of the first
        target.
    """
    model = design.model
    players = {
        kind.name: {trait: normal.mean for trait, normal in kind.traits.items()}
        for kind in model.player_types
    }
    if not players:
        target = model.targets[0]
        label = format_trait_label(target, model).lower()
        for level, position in {"Low": 0.15, "Middling": 0.5, "High": 0.85}.items():
            players[f"{level} {label}"] = {target: model.ranges[target].interpolate(position)}
    return [compute_example_policy(design, board, name, traits) for name, traits in players.items()]


def compute_example_policy(
    design: Design, board: int, name: str, traits: dict[Trait, float], seed: int = 0
) -> ExamplePolicy:
    """Compute one player's policy and sample `PATH_COUNT` paths from it.

    Args:
        design: The design.
        board: The number of the board, from 1.
        name: The label of the player.
        traits: Trait values. Omitted free traits take the midpoint of their range.
        seed: The seed of the paths.

    Returns:
        The policy and the paths.
    """
    traits = {t: prior.interpolate(0.5) for t, prior in design.model.ranges.items()} | traits
    player, topology = design.model.player, design.shapes[board - 1].topology
    space = get_state_space(design.shapes[board - 1], design.model.planning)
    tensors = BoardTensors.from_boards([design.boards[board - 1]], space)
    batch: Traits = get_prior(design).complete_traits(
        {trait: torch.full((PATH_COUNT,), float(value)) for trait, value in traits.items()}
    )
    generator = torch.Generator().manual_seed(seed)
    if isinstance(player, LatentStateModel):
        space = player.get_latent_space(space, tensors)
        policy = player.compute_latent_log_policy(space, tensors, batch)
        rollout = roll_out(space, policy, tensors.slip, generator, tensors)
    else:
        policy = player.compute_log_policy(space, tensors, batch)
        draws = torch.rand(2, space.move_count, 1, PATH_COUNT, generator=generator)
        rollout = roll_out(space, policy, tensors.slip, draws)

    # States are numbered move by move, so the first one on a slot is the earliest arrival.
    slots = space.state_slots[: space.state_count].tolist()
    by_state = zip(reversed(slots), reversed(policy[:, :, 0, 0].exp().tolist()), strict=True)
    by_node = {space.nodes[slot]: probabilities for slot, probabilities in by_state}

    def get_node_policy(node: int) -> dict[Action, float]:
        options = topology.get_options(node) if node in by_node else {}
        return {action: by_node[node][topology.actions.index(action)] for action in options}

    paths = rollout.slots[:, 0].T.tolist()
    return ExamplePolicy(
        name,
        traits,
        list(map(get_node_policy, range(len(topology.locations)))),
        [[topology.locations[space.nodes[slot]] for slot in path] for path in paths],
    )
