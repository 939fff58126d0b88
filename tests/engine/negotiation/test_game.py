import numpy as np
import pytest
from pydantic import ValidationError

from playprint.core.errors import InputError
from playprint.negotiation.game import (
    GameItem,
    NegotiationAction,
    NegotiationGame,
    NegotiationState,
    apply_action,
    build_offer_rows,
    list_allowed_kinds,
    replay_actions,
)
from playprint.negotiation.simulation import STRATEGIES, simulate_action, simulate_offers

GAME = NegotiationGame()
MAX_OFFER = NegotiationAction(kind="offer", split=(3, 2, 1))
ACCEPT, WALK_AWAY = NegotiationAction(kind="accept"), NegotiationAction(kind="walk_away")


def test_default_splits_have_distinct_payoffs():
    assert len({GAME.get_payoff(split) for split in GAME.list_splits()}) == 24


def test_replies_follow_demand_schedule():
    state = replay_actions(GAME, [MAX_OFFER] * 8)
    assert [GAME.get_payoff(reply) for reply in state.replies] == [5, 5, 10, 11, 11, 16, 16, 22]
    assert list_allowed_kinds(GAME, state) == ["accept", "walk_away"]


def test_get_demand_uses_per_round_schedule():
    game = NegotiationGame(rounds=3, opponent_demands=(1, 0.25, 0.5))
    assert [game.get_demand(number) for number in (1, 2, 3)] == [40, 10, 20]


@pytest.mark.parametrize(
    ("actions", "outcome", "payoff"),
    [
        ([NegotiationAction(kind="offer", split=(0, 1, 0))], "opponent_accepted", 5),
        ([MAX_OFFER] * 4 + [ACCEPT], "accepted", 11),
        ([MAX_OFFER, WALK_AWAY], "walked_away", 10),
    ],
)
def test_outcome_determines_payoff(actions, outcome, payoff):
    state = replay_actions(GAME, actions)
    assert (state.outcome, state.payoff, list_allowed_kinds(GAME, state)) == (outcome, payoff, [])


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([ACCEPT], "no offer to accept"),
        ([WALK_AWAY, MAX_OFFER], "is over"),
        ([MAX_OFFER] * 9, "no rounds are left"),
        ([NegotiationAction(kind="offer", split=(4, 0, 0))], "0 to 3 records"),
        ([NegotiationAction(kind="offer", split=(1,))], "each of the 3 items"),
    ],
)
def test_apply_action_rejects_illegal_action(actions, message):
    with pytest.raises(InputError, match=message):
        replay_actions(GAME, actions)


def test_game_rejects_duplicate_item_names():
    with pytest.raises(ValidationError, match="same name"):
        NegotiationGame(items=[GAME.items[0], GAME.items[0]])


def test_offer_row_contains_following_reply():
    state = replay_actions(GAME, [MAX_OFFER, NegotiationAction(kind="offer", split=(0, 0, 1))])
    first, last = build_offer_rows(GAME, state)
    assert (first["own_offer_payoff"], first["other_offer_payoff"], first["other_lamps"]) == (
        45,
        5,
        1,
    )
    assert (last["round"], last["own_paintings"], last["other_offer_payoff"]) == (2, 1, None)


def test_noiseless_simulation_offers_split_nearest_to_strategy():
    offers = simulate_offers(4, noise=0).query("strategy == 'max(23,(34-OffPayoff))'")
    assert offers["own_offer_payoff"].tolist()[1:] == [29, 29, 24, 23, 23, 23, 23]


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_simulate_action_finishes_custom_game(strategy):
    game = NegotiationGame(
        items=[GameItem(name="gold bars", count=4, value=100, opponent_value=1)], rounds=5
    )
    state, random = NegotiationState(), np.random.default_rng(0)
    for _ in range(6):
        if not state.outcome:
            state = apply_action(game, state, simulate_action(game, state, strategy, random))
    assert state.outcome
