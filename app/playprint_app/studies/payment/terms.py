"""Payment settings, currency arithmetic and the bonus draw."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Decimal
from math import ceil, fsum
from typing import Annotated, Literal, NamedTuple, TypedDict

from pydantic import Field

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel
from playprint_app.studies.fields import Money, use_labels
from playprint_app.studies.messages import PaymentTexts
from playprint_app.web.formatting import format_number


class Payment(FrozenModel):
    bonus: Annotated[
        Literal["one_move", "total", "none"],
        use_labels(
            one_move="One move, drawn at random (recommended)",
            total="The total of all moves",
            none="No bonus",
        ),
    ] = Field(
        default="one_move",
        description="The model values each payoff by itself. Paying the total makes people add "
        "payoffs up, and their estimated loss aversion then means little.",
    )
    currency: str = Field(default="£", max_length=5, title="Currency sign")
    fee: Money = Field(default=1.5, title="Fee for finishing", description="Paid by the recruiter.")
    per_point: Money = Field(default=0.05, title="Bonus per point")
    endowment: Money | None = Field(
        default=None, description="Leave empty to cover the worst loss exactly."
    )


class PayoffBounds(NamedTuple):
    """The bounds, in points, of a step's payoff for any single move and in total."""

    lowest_move: float
    highest_move: float
    lowest: float
    highest: float

    def include_zero(self) -> PayoffBounds:
        """Returns the bounds of a step that can be skipped, and then gives no points."""
        moves = min(self.lowest_move, 0), max(self.highest_move, 0)
        return PayoffBounds(*moves, min(self.lowest, 0), max(self.highest, 0))


class BonusDraw(TypedDict):
    """The paid points. `number` is the 1-based index among all paid moves; None for a total."""

    number: int | None
    payoff: float


def to_cents(amount: float, multiplier: float = 1) -> Decimal:
    """Returns `amount * multiplier` currency units as an exact number of cents."""
    return Decimal(str(amount)) * Decimal(str(multiplier)) * 100


def round_cents(amount: Decimal) -> int:
    """Rounds `amount` to whole cents, with ties away from zero."""
    return int(amount.to_integral_value(ROUND_HALF_UP))


def format_cents(amount: Decimal | int) -> str:
    """Formats `amount` cents in currency units, with more than two decimals only if needed.

    >>> format_cents(150), format_cents(Decimal("0.5"))
    ('1.50', '0.005')
    """
    exact = (Decimal(amount) / 100).normalize()
    return f"{exact:.2f}" if amount % 1 == 0 else f"{exact:f}"


def compute_endowment_cents(payment: Payment, lowest_points: float) -> int:
    """Computes an endowment that covers the worst loss.

    A bonus is never clipped at zero, because the largest losses would then cost nothing.

    Args:
        payment: The payment settings.
        lowest_points: The minimum paid points over all conditions.

    Returns:
        The configured endowment, or else the smallest sufficient one, in cents.

    Raises:
        InputError: If the configured endowment is too low.
    """
    minimum = max(0, ceil(-to_cents(payment.per_point, lowest_points)))
    if payment.endowment is None or payment.bonus == "none":
        return minimum
    if (endowment := round_cents(to_cents(payment.endowment))) < minimum:
        raise InputError(
            f"Endowment: the worst loss is {payment.currency}{format_cents(minimum)}. "
            "Give at least that, or leave it empty."
        )
    return endowment


@dataclass(frozen=True)
class PaymentTerms:
    """A version's payment settings, with the resolved endowment and the messages.

    If `gives_credit`, finishers get course credit instead of `payment.fee`. `announcements` are
    paragraphs about the later sessions.
    """

    payment: Payment
    endowment_cents: int
    texts: PaymentTexts
    gives_credit: bool = False
    announcements: tuple[str, ...] = ()

    @property
    def fee(self) -> float:
        """The fee that finishers are promised, in currency units."""
        return 0 if self.gives_credit else self.payment.fee

    def format_money(self, cents: Decimal | int) -> str:
        """Formats `cents` with the currency sign."""
        amount = format_cents(cents)
        return self.texts.format_message("money", currency=self.payment.currency, amount=amount)

    @property
    def currency_label(self) -> str:
        """The currency as participants see it, which the `money` message can also set."""
        return self.texts.format_message("money", currency=self.payment.currency, amount="").strip()

    def format_explanation(self) -> str:
        """Returns the participants' explanation of the payment, as Markdown."""
        payment, format_message = self.payment, self.texts.format_message
        fee, rate = (self.format_money(to_cents(x)) for x in (payment.fee, payment.per_point))
        paragraphs = [format_message("pay_fee", fee=fee)] if self.fee else []
        if self.gives_credit:
            paragraphs.append(format_message("pay_credit"))
        if payment.bonus != "none":
            paragraphs.append(format_message(f"pay_{payment.bonus}", rate=rate))
        if self.endowment_cents:
            endowment = self.format_money(self.endowment_cents)
            paragraphs.append(format_message("pay_endowment", endowment=endowment))
        return "\n\n".join([*paragraphs, *self.announcements])

    def draw_bonus(self, payoffs: Sequence[float], rng: random.Random) -> BonusDraw | None:
        """Samples one of `payoffs` with `rng`, or sums them. Returns None if none is paid."""
        if self.payment.bonus == "none" or not payoffs:
            return None
        if self.payment.bonus == "total":
            return BonusDraw(number=None, payoff=round(fsum(payoffs), 8))
        index = int(rng.random() * len(payoffs))
        return BonusDraw(number=index + 1, payoff=payoffs[index])

    def compute_bonus_cents(self, points: float) -> int:
        """Returns the endowment plus the value of `points`."""
        return self.endowment_cents + round_cents(to_cents(self.payment.per_point, points))

    def format_result(self, draw: BonusDraw | None, bonus_cents: int) -> list[str]:
        """Returns the sentences that report `draw`, unless it is None, and `bonus_cents`."""
        total = self.texts.format_message("bonus", bonus=self.format_money(bonus_cents))
        if draw is None:
            return [total]
        key, payoff = f"bonus_{self.payment.bonus}", format_number(draw["payoff"], signed=True)
        return [self.texts.format_message(key, number=draw["number"], payoff=payoff), total]
