"""The rules of the negotiation game. A play is its list of actions; all state is derived.

>>> actions = [NegotiationAction(kind="offer", split=(3, 1, 0)), NegotiationAction(kind="accept")]
>>> state = replay_actions(NegotiationGame(), actions)
>>> state.outcome, state.payoff
('accepted', 5.0)
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Annotated, Literal, Self
from unicodedata import category

import numpy as np
from pydantic import Field, model_validator

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel

MAX_SPLITS = 5_000

Split = tuple[int, ...]
"""The participant's count of each item, whichever side proposes it. The opponent gets the rest."""

NegotiationOutcome = Literal["opponent_accepted", "accepted", "walked_away"]
OfferRow = dict[str, float | None]
Points = Annotated[float, Field(ge=0, le=1e6)]


class GameItem(FrozenModel):
    """A kind of item to divide, and the value of one unit to each side."""

    name: str = Field(min_length=1, max_length=40, description="Plural, such as lamps")
    count: int = Field(ge=1, le=20, title="How many")
    value: Points = Field(title="Worth to the person")
    opponent_value: Points = Field(title="Worth to the computer")

    @property
    def key(self) -> str:
        """The name in snake case, as used in column names."""
        # `\w` would split words at combining marks, such as the vowels of Devanagari.
        kept = (c for c in self.name.lower() if c not in "'’" and category(c) != "Cf")
        return "_".join("".join(c if category(c)[0] in "LMN" else " " for c in kept).split())

    @model_validator(mode="after")
    def _check_name(self) -> Self:
        if not self.key or any(category(character) in ("Cc", "Cs") for character in self.name):
            raise InputError("use one line with at least one letter or digit", ("name",))
        return self


class NegotiationGame(FrozenModel):
    """The items, the number of rounds and the opponent's schedule of demands."""

    items: tuple[GameItem, ...] = Field(
        default=(
            GameItem(name="records", count=3, value=11, opponent_value=9),
            GameItem(name="lamps", count=2, value=5, opponent_value=4),
            GameItem(name="paintings", count=1, value=2, opponent_value=5),
        ),
        min_length=1,
        max_length=6,
    )
    rounds: int = Field(default=8, ge=1, le=50, description="The most offers a person can make")
    no_deal_payoff: Points = Field(default=10.0, title="Points for no deal")
    opponent_demands: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field(
        default=(0.9, 0.55),
        min_length=1,
        max_length=50,
        title="The computer's schedule",
        description="The shares (0 to 1) of its own best payoff that it insists on, from the first "
        "round to the last. Rounds between the listed shares are interpolated.",
    )

    @model_validator(mode="after")
    def _check_items(self) -> Self:
        names = [item.key.replace("_", "") for item in self.items]
        if len(set(names)) < len(names):
            raise ValueError("two items have the same name")
        if any(name.startswith(("payoff", "offerpayoff")) for name in names):
            raise ValueError("an item cannot be called payoff")
        if math.prod(item.count + 1 for item in self.items) > MAX_SPLITS:
            raise ValueError(f"the items split in more than {MAX_SPLITS:,} ways: use fewer")
        return self

    def list_splits(self) -> list[Split]:
        """Return every split, in lexicographic order."""
        return list(product(*(range(item.count + 1) for item in self.items)))

    def get_payoff(self, split: Split) -> float:
        """Return the participant's payoff from `split`."""
        return self.payoffs[split]

    def get_opponent_payoff(self, split: Split) -> float:
        """Return the opponent's payoff from `split`."""
        return self._opponent_payoffs[split]

    def get_demand(self, round_number: int) -> float:
        """Return the minimum payoff that the opponent accepts in `round_number`, from 1."""
        return self._demands[round_number - 1]

    def get_reply(self, round_number: int) -> Split:
        """Return the participant's best split that meets the demand in `round_number`."""
        return self._replies[round_number - 1]

    @cached_property
    def payoffs(self) -> dict[Split, float]:
        """The participant's payoff from each split."""
        values = [item.value for item in self.items]
        return {split: _compute_value(values, split) for split in self.list_splits()}

    @cached_property
    def _opponent_payoffs(self) -> dict[Split, float]:
        values, splits = [item.opponent_value for item in self.items], self.list_splits()
        # In reverse order, the splits are their complements.
        return {split: _compute_value(values, splits[-1 - i]) for i, split in enumerate(splits)}

    @cached_property
    def _demands(self) -> list[float]:
        knots = np.linspace(1, self.rounds, len(self.opponent_demands))
        fractions = np.interp(range(1, self.rounds + 1), knots, self.opponent_demands).tolist()
        return [round(fraction * max(self._opponent_payoffs.values()), 6) for fraction in fractions]

    @cached_property
    def _replies(self) -> list[Split]:
        opponent = self._opponent_payoffs
        best_first = sorted(self.payoffs, key=lambda s: (-self.payoffs[s], -opponent[s]))
        return [next(s for s in best_first if opponent[s] >= demand) for demand in self._demands]


def _compute_value(values: list[float], split: Split) -> float:
    return round(math.fsum(value * count for value, count in zip(values, split, strict=True)), 6)


class NegotiationAction(FrozenModel):
    """One action of the participant. Only an offer has a `split`."""

    kind: Literal["offer", "accept", "walk_away"]
    split: Split = ()


@dataclass(frozen=True)
class NegotiationState:
    """The history of a play and, once it has ended, its outcome, deal and payoff."""

    offers: tuple[Split, ...] = ()
    replies: tuple[Split, ...] = ()
    """The counter-offer after each offer. An offer that the opponent accepted has none."""
    outcome: NegotiationOutcome | None = None
    deal: Split | None = None
    payoff: float | None = None


def list_allowed_kinds(game: NegotiationGame, state: NegotiationState) -> list[str]:
    """Return the action kinds that `game` allows in `state`; none after the end."""
    conditions = {
        "offer": len(state.offers) < game.rounds,
        "accept": bool(state.replies),
        "walk_away": True,
    }
    return [] if state.outcome else [kind for kind, is_allowed in conditions.items() if is_allowed]


def apply_action(
    game: NegotiationGame, state: NegotiationState, action: NegotiationAction
) -> NegotiationState:
    """Return the state after `action` in `state` and the opponent's response to it.

    Raises:
        InputError: If the rules of `game` do not allow `action`.
    """
    if state.outcome:
        raise InputError("the negotiation is over")
    if action.kind not in list_allowed_kinds(game, state):
        raise InputError(
            "no rounds are left: accept or walk away"
            if action.kind == "offer"
            else "there is no offer to accept yet"
        )
    if action.kind == "walk_away":
        return replace(state, outcome="walked_away", payoff=game.no_deal_payoff)
    if action.kind == "accept":
        deal = state.replies[-1]
        return replace(state, outcome="accepted", deal=deal, payoff=game.get_payoff(deal))
    if len(action.split) != len(game.items):
        raise InputError(f"an offer needs a count for each of the {len(game.items)} items")
    for item, count in zip(game.items, action.split, strict=True):
        if not 0 <= count <= item.count:
            raise InputError(f"an offer takes 0 to {item.count} {item.name}, not {count}")
    state = replace(state, offers=(*state.offers, action.split))
    if game.get_opponent_payoff(action.split) >= game.get_demand(len(state.offers)):
        payoff = game.get_payoff(action.split)
        return replace(state, outcome="opponent_accepted", deal=action.split, payoff=payoff)
    return replace(state, replies=(*state.replies, game.get_reply(len(state.offers))))


def replay_actions(game: NegotiationGame, actions: Iterable[NegotiationAction]) -> NegotiationState:
    """Return the state after applying `actions` from the start of `game`."""
    state = NegotiationState()
    for action in actions:
        state = apply_action(game, state, action)
    return state


def build_offer_rows(game: NegotiationGame, state: NegotiationState) -> list[OfferRow]:
    """Return a row of the offers table for each offer in `state`, without `negotiation_id`."""
    rows = []
    for index, offer in enumerate(state.offers):
        reply = state.replies[index] if index < len(state.replies) else None
        row: OfferRow = {
            "round": index + 1,
            "own_offer_payoff": game.get_payoff(offer),
            "other_offer_payoff": game.get_payoff(reply) if reply else None,
        }
        for side, split in (("own", offer), ("other", reply)):
            for item_index, item in enumerate(game.items):
                row[f"{side}_{item.key}"] = split[item_index] if split else None
        rows.append(row)
    return rows
