"""Diagnostic flags for one player's estimates."""

import math
from collections.abc import Sequence
from functools import lru_cache

from playprint.core.caches import cache_per_design
from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.environment.grid import DEFAULT_ACTIONS
from playprint.environment.transitions import Action, Topology
from playprint.inference.estimates import Flag
from playprint.players.catalog import Trait
from playprint.players.configuration import Model
from playprint.players.labels import format_trait_label

# A shorter play cannot be distinguished from random play, so it is never flagged.
MIN_MOVES = 10
KEY_LAPSE_RATE = 0.05
# The play of attentive but noisy players is close to random, so a flag needs strong evidence.
MIN_BAYES_FACTOR = 10
MAX_EDGE_MASS = 0.5
MAX_UNEXPLAINED = 0.8


def compute_flags(
    design: Design,
    moves: Sequence[Move],
    log_evidence: float,
    unexplained: dict[Trait, float],
    edge_mass: dict[Trait, float],
) -> tuple[Flag, ...]:
    """Compute the diagnostic flags of one play.

    Args:
        design: The design that was played.
        moves: The player's moves.
        log_evidence: The log marginal likelihood of `moves` under the player model.
        unexplained: Each target's posterior variance as a fraction of its prior variance.
        edge_mass: Each target's posterior mass near an end of its range.

    Returns:
        The flags, or none if there are too few moves.
    """
    if len(moves) < min(MIN_MOVES, design.total_moves):
        return ()
    uniform, *by_key = compute_contaminant_log_likelihoods(design, moves)
    one_key = max(by_key)

    flags = []
    if max(uniform, one_key) - log_evidence >= math.log(MIN_BAYES_FACTOR):
        flags.append(Flag(kind="one_key" if one_key > uniform else "random"))
    flags += [Flag(kind="at_edge", trait=t) for t in edge_mass if edge_mass[t] > MAX_EDGE_MASS]
    uninformed = [trait for trait, fraction in unexplained.items() if fraction > MAX_UNEXPLAINED]
    return (*flags, *(Flag(kind="uninformed", trait=trait) for trait in uninformed))


def compute_contaminant_log_likelihoods(design: Design, moves: Sequence[Move]) -> list[float]:
    """Return the log-likelihood of `moves` for random clicking, then for repeating each key."""
    keys, shapes = _get_keys(design), design.shapes
    by_move = (_get_log_probabilities(shapes[m.board - 1].topology, keys, *m[2:]) for m in moves)
    return list(map(sum, zip(*by_move, strict=True)))


@cache_per_design
def _get_keys(design: Design) -> tuple[Action, ...]:
    """Return the actions that a participant could repeat."""
    return tuple({a: None for board in design.boards for a in board.actions or DEFAULT_ACTIONS})


@lru_cache(maxsize=4096)
def _get_log_probabilities(
    topology: Topology, keys: tuple[Action, ...], row: int, col: int, action: Action
) -> tuple[float, ...]:
    """Return a move's log-probability under the uniform policy, then under each one-key policy.

    A one-key policy is uniform on nodes where its key is unavailable.
    """
    available = list(topology.get_options(topology.nodes[row, col]))
    uniform, lapse = 1 / len(available), KEY_LAPSE_RATE / len(available)
    by_key = {key: (1 - KEY_LAPSE_RATE) * (action == key) + lapse for key in available}
    return tuple(map(math.log, (uniform, *(by_key.get(key, uniform) for key in keys))))


def explain_flag(flag: Flag, model: Model) -> str:
    """Return the sentence that explains `flag`, of a play under `model`, to a researcher."""
    trait = format_trait_label(flag.trait, model).lower() if flag.trait else ""
    return {
        "random": "Random clicking explains this play much better than the model does.",
        "one_key": "Always pressing one key explains this play much better than the model does.",
        "at_edge": f"The estimate of {trait} is pressed against the edge of its prior.",
        "uninformed": f"This play says almost nothing about {trait}.",
    }[flag.kind]
