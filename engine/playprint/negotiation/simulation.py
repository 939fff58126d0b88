"""Simulated negotiators who follow the four strategies on Sequeira and Marsella's slides."""

import numpy as np
import pandas as pd

from playprint.negotiation.game import (
    NegotiationAction,
    NegotiationGame,
    NegotiationState,
    apply_action,
    build_offer_rows,
    list_allowed_kinds,
)

STRATEGIES = {
    "(24-PropPaintings)": "proself",
    "max(OffPayoff,(InitPropPayoff*(InitOffPayoff/OffPayoff)))": "proself",
    "max(23,(34-OffPayoff))": "prosocial",
    "(18+(PropPayoff/6))": "prosocial",
}
"""Each strategy's program, and the SVO group that it belongs to."""
_REFERENCE_TOTAL = 45
"""The payoff of all items on the slides. Payoffs are rescaled to it, so strategies fit any game."""


def simulate_action(
    game: NegotiationGame,
    state: NegotiationState,
    strategy: str,
    random: np.random.Generator,
    noise: float = 1.0,
) -> NegotiationAction:
    """Choose the next action of a simulated participant.

    Args:
        game: The rules.
        state: The state of an unfinished play.
        strategy: The text of a program that computes the target payoff.
        random: The generator for the first offer and the noise.
        noise: The standard deviation of the Gaussian noise on the target payoff.

    Returns:
        An offer of the split nearest to the target payoff. After the last round, acceptance if the
        reply pays at least as much as no deal, otherwise walking away.
    """
    # These import Numba, which a server that only serves the game does not need.
    from playprint.acba.dataset import build_offer_variables
    from playprint.acba.programs import parse

    if "offer" not in list_allowed_kinds(game, state):
        should_accept = game.get_payoff(state.replies[-1]) >= game.no_deal_payoff
        return NegotiationAction(kind="accept" if should_accept else "walk_away")
    splits, payoffs = list(game.payoffs), np.array(list(game.payoffs.values()))
    scale = (payoffs.max() or 1) / _REFERENCE_TOTAL
    target = random.uniform(0.7, 1) * _REFERENCE_TOTAL
    if rows := build_offer_rows(game, state):
        rows.append(rows[-1] | {"round": len(rows) + 1})
        columns = {name: np.array([row[name] for row in rows], float) for name in rows[0]}
        for name in ("own_offer_payoff", "other_offer_payoff"):
            columns[name] /= scale
        variables = {"PropPaintings": np.zeros(len(rows) - 1)} | build_offer_variables(columns)
        planned = parse(strategy).evaluate(variables)[-1]
        target = planned if np.isfinite(planned) else variables["PropPayoff"][-1]
    nearest = np.abs(payoffs - (target + random.normal(0, noise)) * scale).argmin()
    return NegotiationAction(kind="offer", split=splits[nearest])


def simulate_play(
    game: NegotiationGame, strategy: str, random: np.random.Generator, noise: float = 1.0
) -> NegotiationState:
    """Apply `simulate_action` until the play ends, and return its final state."""
    state = NegotiationState()
    while not state.outcome:
        state = apply_action(game, state, simulate_action(game, state, strategy, random, noise))
    return state


def simulate_offers(
    people: int, game: NegotiationGame | None = None, noise: float = 1.0, seed: int = 0
) -> pd.DataFrame:
    """Simulate an offers table, assigning `STRATEGIES` to the participants in rotation.

    Args:
        people: The number of participants.
        game: The rules. The default is `NegotiationGame()`.
        noise: The standard deviation of the noise on each target payoff.
        seed: The random seed.

    Returns:
        One row for each offer, with the additional columns `group_svo` and `strategy`.
    """
    game, random, rows = game or NegotiationGame(), np.random.default_rng(seed), []
    for index in range(people):
        strategy = list(STRATEGIES)[index % len(STRATEGIES)]
        state = simulate_play(game, strategy, random, noise)
        labels = {"group_svo": STRATEGIES[strategy], "strategy": strategy}
        name = {"negotiation_id": f"simulated-{index + 1:03}"}
        rows += [name | row | labels for row in build_offer_rows(game, state)]
    return pd.DataFrame(rows)
