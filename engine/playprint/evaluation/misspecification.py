"""Simulated players who violate the design's model or prior."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import torch

from playprint.designs import Design
from playprint.designs.layouts import LANE_ACTIONS
from playprint.environment.graphs import GraphBoard
from playprint.mdp.choice_table import (
    ChoiceTable,
    SimulatedPlays,
    get_choice_table,
)
from playprint.mdp.policies import LogPolicy, compute_softmax_log_policy
from playprint.mdp.state_space import BoardTensors, StateSpace, UnsupportedBoardError
from playprint.players.cumulative_payoff import CumulativePayoff
from playprint.players.limited_depth import LimitedDepth
from playprint.players.parameters import Traits
from playprint.players.priors import Positions, get_prior
from playprint.players.prospect_theory import ProspectTheory
from playprint.players.protocol import MAX_INFINITE_DISCOUNT, PlayerModel

PlayerKind = Literal[
    "model",
    "short_sighted",
    "going_straight",
    "planning_noise",
    "noisier",
    "ignoring_slips",
    "valuing_totals",
    "outside_prior",
]

LOOKAHEAD_MOVES = 2
# Added to the logit of `right` on lanes.
STRAIGHT_BIAS = 1.0
# About the median of real people who plan three moves, relative to `payoff_scale`.
PLANNING_NOISE = 0.6
NOISE_FACTOR = 3
EXTRA_LAPSE_RATE = 0.1
OVERSHOOT = 0.2


class KindLabels(NamedTuple):
    """The name and the description of a kind of player, as shown to researchers."""

    label: str
    meaning: str


PLAYER_KINDS: dict[PlayerKind, KindLabels] = {
    "model": KindLabels("As modelled", "Drawn from the prior, and choosing as the model says."),
    "short_sighted": KindLabels(
        "Two moves ahead", f"Planning as if the board ended after {LOOKAHEAD_MOVES} moves."
    ),
    "going_straight": KindLabels(
        "Going straight",
        f"{math.exp(STRAIGHT_BIAS):.1f} times the odds of keeping to a lane, whatever it pays.",
    ),
    "planning_noise": KindLabels(
        f"Noise of {PLANNING_NOISE}", "As noisy as real people were when planning three moves."
    ),
    "noisier": KindLabels(
        "Noisier",
        f"{NOISE_FACTOR} times the noise, and a further {EXTRA_LAPSE_RATE:.0%} of moves at random.",
    ),
    "ignoring_slips": KindLabels("Ignoring slips", "Planning as if no move could slip."),
    "valuing_totals": KindLabels(
        "Valuing totals", "Valuing a board's total instead of each payoff."
    ),
    "outside_prior": KindLabels(
        "Outside the prior", f"One target up to {OVERSHOOT:.0%} of its range beyond an end."
    ),
}


def simulate_kind(
    kind: PlayerKind, design: Design, count: int, generator: torch.Generator
) -> tuple[Positions, SimulatedPlays] | None:
    """Simulate players of one kind on every board.

    Args:
        kind: How the players differ from the model.
        design: The design to play.
        count: The number of players.
        generator: The source of all random draws.

    Returns:
        The true positions, [count, traits], and the plays. None if `kind` does not apply to the
        design.
    """
    prior = get_prior(design)
    truth = prior.sample_positions(count, generator)
    if kind == "outside_prior":
        truth = _move_outside_prior(design, truth, generator)
    traits = prior.compute_traits(truth)
    if kind == "noisier":
        if not {"noise", "lapse"} <= traits.keys():
            return None
        traits["noise"] = traits["noise"] * NOISE_FACTOR
        traits["lapse"] = 1 - (1 - traits["lapse"]) * (1 - EXTRA_LAPSE_RATE)
    if kind == "planning_noise":
        if design.model.payoff_scale == 1 or "noise" not in traits:
            return None
        traits["noise"] = noise = torch.full((count,), PLANNING_NOISE)
        if noise_range := prior.ranges.get("noise"):
            truth[:, prior.names.index("noise")] = noise_range.compute_position(noise).clamp(0, 1)
    if simulate := _SIMULATORS.get(kind):
        plays = simulate(design, traits, generator)
    else:
        plays = get_choice_table(design).simulate_plays(traits, generator)
    return None if plays is None else (truth, plays)


def simulate_short_sighted(
    design: Design, traits: Traits, generator: torch.Generator
) -> SimulatedPlays | None:
    """Simulate players with `traits` who follow `LimitedDepth` with a depth of `LOOKAHEAD_MOVES`.

    Returns:
        The plays. None if the design has another player model than `ProspectTheory`, or if no
        board has more than `LOOKAHEAD_MOVES` moves.
    """
    is_short = all(board.moves <= LOOKAHEAD_MOVES for board in design.boards)
    if design.model.player_model != ProspectTheory.name or is_short:
        return None
    player, traits = LimitedDepth().configure(design.model), traits | {"depth": LOOKAHEAD_MOVES}
    return get_choice_table(design).simulate_plays(traits, generator, player)


def simulate_going_straight(
    design: Design, traits: Traits, generator: torch.Generator
) -> SimulatedPlays | None:
    """Simulate players with `traits` who add `STRAIGHT_BIAS` to the logit of `right` on lanes.

    Returns:
        The plays. None if no board has lanes, or if the player model has latent states.
    """
    has_lanes = any(_has_lanes(shape.topology.actions) for shape in design.shapes)
    if not has_lanes or design.model.player.has_latent_states:
        return None
    player = _GoingStraight(design.model.player)
    return get_choice_table(design).simulate_plays(traits, generator, player)


def _has_lanes(actions: Sequence[str]) -> bool:
    return set(actions) == set(LANE_ACTIONS)


class _GoingStraight(PlayerModel):
    """Plans like `player`, and on lanes chooses with a bias that planning ignores."""

    def __init__(self, player: PlayerModel) -> None:
        self._player = player

    def compute_log_policy(
        self, space: StateSpace, boards: BoardTensors, traits: Traits
    ) -> LogPolicy:
        actions, mask = space.topology.actions, space.mask[..., None, None]
        biases = {actions.index("right"): STRAIGHT_BIAS} if _has_lanes(actions) else {}
        logits = self._player.compute_log_policy(space, boards, traits | {"lapse": 0}).unbind(1)
        return compute_softmax_log_policy(list(logits), mask, 1, traits.get("lapse", 0), biases)


def simulate_ignoring_slips(
    design: Design, traits: Traits, generator: torch.Generator
) -> SimulatedPlays | None:
    """Simulate players with `traits` who plan without slips, while their moves still slip.

    Returns:
        The plays, with `log_likelihood` set to 0. None if no cell slips, or a board is a graph.
    """
    table = get_choice_table(design)
    # An action of a graph has no intended outcome, so nothing there is a slip.
    has_graphs = any(isinstance(board, GraphBoard) for board in design.boards)
    has_slips = any(group.tensors.slip is not None for group in table.groups)
    if has_graphs or not has_slips or table.has_latent_states:
        return None
    rows, logs = table.simulate_plays(traits, generator, _IgnoringSlips(design.model.player))
    return SimulatedPlays(rows, torch.zeros_like(logs))


class _IgnoringSlips(PlayerModel):
    """Plans like `player`, but as if every action had only its first outcome."""

    def __init__(self, player: PlayerModel) -> None:
        self._player = player

    def compute_log_policy(
        self, space: StateSpace, boards: BoardTensors, traits: Traits
    ) -> LogPolicy:
        return self._player.compute_log_policy(space, boards._replace(slip=None), traits)


def simulate_valuing_totals(
    design: Design, traits: Traits, generator: torch.Generator
) -> SimulatedPlays | None:
    """Simulate players with `traits` who follow `CumulativePayoff` instead of `ProspectTheory`.

    Returns:
        The plays. None if the design has another player model, if every board has one move, or if
        a board has too many totals.
    """
    if design.model.player_model != ProspectTheory.name or all(b.moves == 1 for b in design.boards):
        return None
    try:
        table = ChoiceTable(design.model, design.boards, CumulativePayoff())
    except UnsupportedBoardError:
        return None
    return table.simulate_plays(traits, generator)


_SIMULATORS = {
    "short_sighted": simulate_short_sighted,
    "going_straight": simulate_going_straight,
    "ignoring_slips": simulate_ignoring_slips,
    "valuing_totals": simulate_valuing_totals,
}


def _move_outside_prior(design: Design, truth: Positions, generator: torch.Generator) -> Positions:
    """Move one target of each player outside its range, where that value is valid for the trait."""
    prior, truth = get_prior(design), truth.clone()
    outside = OVERSHOOT * (2 * torch.rand(len(truth), generator=generator) - 1)
    outside += outside > 0
    for target_index, trait in enumerate(design.model.targets):
        value = prior.ranges[trait].interpolate(outside)
        spec = design.model.player.parameters[trait]
        maximum = MAX_INFINITE_DISCOUNT if trait == "discount" else spec.maximum
        mask = torch.arange(len(truth)) % len(prior.targets) == target_index
        mask &= (value >= spec.minimum) & (value <= maximum)
        truth[mask, prior.targets[target_index]] = outside[mask]
    return truth
