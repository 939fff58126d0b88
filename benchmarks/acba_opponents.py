"""Simulated studies in which the offers do not depend on the opponent."""

import numpy as np
import pandas as pd

from playprint.negotiation.game import (
    GameItem,
    NegotiationAction,
    NegotiationGame,
    NegotiationState,
    apply_action,
    build_offer_rows,
)
from playprint.negotiation.simulation import STRATEGIES, simulate_play

DESIGNS = ("between", "three opponents", "within", "unequal repeats")
BEHAVIOURS = ("linear", "early", "late", "step", "constant", "random walk", "uniform")


def sample_game(rng: np.random.Generator) -> NegotiationGame:
    """Draws an opponent's schedule, item values and deadline.

    Args:
        rng: The generator.

    Returns:
        A game with the default items and participant values.
    """
    items = tuple(
        GameItem(name=i.name, count=i.count, value=i.value, opponent_value=int(rng.integers(1, 12)))
        for i in NegotiationGame().items
    )
    first_demand = rng.uniform(0.5, 1)
    demands = (first_demand, first_demand * rng.uniform(0.3, 1))
    return NegotiationGame(items=items, opponent_demands=demands, rounds=int(rng.integers(6, 10)))


def simulate_independent_play(
    game: NegotiationGame,
    behaviour: str,
    concession: float,
    accepts: bool,
    rng: np.random.Generator,
) -> NegotiationState:
    """Plays offers that are drawn before the first reply.

    Args:
        game: The rules and the opponent.
        behaviour: One of `BEHAVIOURS`, the shape of the concession curve.
        concession: The points conceded over nine rounds.
        accepts: Whether to stop at a reply that is worth at least the next planned offer.
        rng: The generator.

    Returns:
        The state after the last offer.
    """
    time = np.linspace(0, 1, 9)
    curves = {
        "linear": time,
        "early": time**0.3,
        "late": time**3,
        "step": time > rng.random(),
        "constant": 0 * time,
        "random walk": rng.normal(0.1, 0.2, 9).cumsum(),
        "uniform": rng.uniform(0, 45, 9) / concession,
    }
    noise = rng.normal(0, rng.choice([0, 1, 3]), 9)
    targets = rng.uniform(35, 45) - concession * curves[behaviour] + noise
    state = NegotiationState()
    for target in targets[: game.rounds]:
        split = min(game.payoffs, key=lambda split: abs(game.get_payoff(split) - target))
        is_satisfied = state.replies and game.get_payoff(state.replies[-1]) >= game.get_payoff(
            split
        )
        if state.outcome or (accepts and is_satisfied):
            break
        state = apply_action(game, state, NegotiationAction(kind="offer", split=split))
    return state


def simulate_null_study(design: str, rng: np.random.Generator) -> pd.DataFrame:
    """Simulates one population against a different opponent in each condition.

    Args:
        design: One of `DESIGNS`. With unequal repeats, one condition negotiates three times.
        rng: The generator, which also draws the study's size and mix of behaviours.

    Returns:
        An offers table with `person_id` and `condition`.
    """
    games = [sample_game(rng) for _ in range(3 if design == "three opponents" else 2)]
    behaviour_weights = rng.dirichlet(np.ones(len(BEHAVIOURS)))
    condition_weights = rng.dirichlet(np.full(len(games), 10))
    rows = []
    for participant in range(rng.choice([24, 48, 96])):
        behaviour = str(rng.choice(BEHAVIOURS, p=behaviour_weights))
        concession, accepts = rng.uniform(5, 30), rng.random() < 0.5
        condition = int(rng.choice(len(games), p=condition_weights))
        repeats = {"within": [0, 1], "unequal repeats": [condition] * (1 + 2 * condition)}
        for index, played in enumerate(repeats.get(design, [condition])):
            state = simulate_independent_play(games[played], behaviour, concession, accepts, rng)
            labels = {
                "negotiation_id": f"{participant}-{index}",
                "person_id": participant,
                "condition": f"opponent {played}",
            }
            rows += [labels | row for row in build_offer_rows(games[played], state)]
    return pd.DataFrame(rows)


def simulate_svo_study(
    games: list[NegotiationGame], participant_count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Simulates the slides' strategies, each participant drawing a strategy and a game.

    Args:
        games: The opponents.
        participant_count: The number of participants.
        rng: The generator.

    Returns:
        An offers table with `group_svo`.
    """
    rows = []
    for participant in range(participant_count):
        strategy, game = str(rng.choice(list(STRATEGIES))), games[rng.integers(len(games))]
        labels = {"negotiation_id": participant, "group_svo": STRATEGIES[strategy]}
        rows += [labels | row for row in build_offer_rows(game, simulate_play(game, strategy, rng))]
    return pd.DataFrame(rows)
