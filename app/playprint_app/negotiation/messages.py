"""The participant-facing messages of the negotiation and SVO Slider steps."""

from playprint.negotiation.game import GameItem
from playprint_app.i18n.texts import Texts


class NegotiationTexts(Texts, frozen=True):
    """The keys `deal_pay_<bonus>` and `deal_<outcome>` are selected by their suffix."""

    deal_rule_computer: str = (
        "The other side is **a computer program**, not a person. It has its own values for the "
        "items, which you cannot see."
    )
    deal_rule_offers: str = (
        "You can make up to **$rounds** [offer|offers]. The computer either accepts an offer or "
        "answers with its own, which you may accept."
    )
    deal_rule_payoff: str = (
        "With a deal, you get the points of the items that you keep. You can walk away at any "
        "time, and **without a deal you get $points [point|points]**."
    )
    deal_pay_one_move: str = (
        "For your bonus, the result of this negotiation counts as one move. If it is the one "
        "drawn, each point is worth $rate."
    )
    deal_pay_total: str = "Each point that you end with adds $rate to your bonus."
    deal_pay_none: str = "These points do not change what you are paid."
    deal_round: str = "Offer $number of $total"
    deal_hint: str = "Press an item to move it to the other side."
    deal_computer: str = "The computer gets"
    deal_you: str = "You get"
    deal_each: str = "$points [point|points] each"
    deal_keep: str = "Keep $item, $number of $total"
    deal_points: str = "$points [point|points]"
    deal_would_get: str = "If it is accepted"
    deal_offer: str = "Send this offer"
    deal_waiting: str = "The computer is waiting for your first offer."
    deal_refused: str = "The computer turned down offer $number. It offers you this instead:"
    deal_last: str = "You have no offers left. The computer's final offer gives you:"
    deal_accept: str = "Accept for $points [point|points]"
    deal_walk_away: str = "Walk away with $points [point|points]"
    deal_opponent_accepted: str = "Deal. The computer accepted your offer."
    deal_accepted: str = "Deal. You accepted the computer's offer."
    deal_walked_away: str = "No deal. You walked away."
    deal_history: str = "Offers so far"
    deal_history_round: str = "Offer"
    deal_history_own: str = "You asked for"
    deal_history_other: str = "The computer offered"
    deal_item_records: str = "records"
    deal_item_lamps: str = "lamps"
    deal_item_paintings: str = "paintings"
    svo_item: str = "Choice $number of $total"
    svo_you: str = "You receive"
    svo_other: str = "The other person receives"
    svo_option: str = "You receive $own, and the other person $other"
    svo_credit: str = "These choices are from Murphy, Ackermann and Handgraaf (2011), CC BY."

    def get_item_label(self, item: GameItem) -> str:
        """Return the wording for a default `item`, or else its name, which also names columns."""
        key = f"deal_item_{item.name}"
        return self.format_message(key) if key in NegotiationTexts.model_fields else item.name


WORDING = (("Negotiation and SVO Slider", NegotiationTexts),)
