"""The negotiation game's settings in the study editor."""

from typing import Literal

from pydantic import Field

from playprint.negotiation.game import GameItem, NegotiationGame

Picture = Literal["box", "record", "lamp", "painting", "book", "apple", "drop", "flame", "clock"]


class PicturedItem(GameItem, title="Item"):
    """An item with the name of its icon."""

    picture: Picture = "box"


class NegotiationRules(NegotiationGame):
    """The settings of the game, with an icon for each item."""

    items: tuple[PicturedItem, ...] = Field(
        default=tuple(
            PicturedItem.model_validate(dict(item, picture=picture))
            for item, picture in zip(
                NegotiationGame().items, ("record", "lamp", "painting"), strict=True
            )
        ),
        min_length=1,
        max_length=6,
    )

    @property
    def opponent(self) -> str:
        """A label that identifies the opponent's demands and item values."""
        demands = "-".join(f"{100 * fraction:g}" for fraction in self.opponent_demands)
        values = "/".join(f"{item.opponent_value:g}" for item in self.items)
        return f"demands {demands}%, values {values}"

    @property
    def max_payoff(self) -> float:
        """The maximum payoff. Each reply is the best split that the opponent would accept."""
        replies = map(self.get_reply, range(1, self.rounds + 1))
        return max(self.no_deal_payoff, *map(self.get_payoff, replies))
