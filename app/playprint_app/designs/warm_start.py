"""Builds a search request that starts from a draft's boards and keeps its player model."""

from contextlib import suppress
from math import ceil, floor
from typing import Any

from pydantic import ValidationError

from playprint.core.errors import InputError
from playprint.designs.presets import PresetName
from playprint.designs.requests import MAX_DESIGNED_BOARDS, DesignRequest, Effort
from playprint_app.designs.draft import DesignDraft
from playprint_app.designs.forms import ERROR_LABELS
from playprint_app.web.forms import label_errors

_INHERITED_FIELDS = {
    "lowest_payoff",
    "highest_payoff",
    "max_coins",
    "max_slips",
    "learn",
    "objective",
}


def build_warm_start_request(
    draft: DesignDraft, name: str | None = None, effort: Effort = "standard"
) -> DesignRequest:
    """Build the request for a search that starts from the boards of `draft`.

    Args:
        draft: The start boards, their locked cells and the player model.
        name: The name of the resulting design.
        effort: The search effort.

    Returns:
        The validated request.

    Raises:
        InputError: If no search supports `draft`. The editor shows the message.
    """
    model, boards = draft.original.model, draft.boards
    if draft.original.adaptive:
        raise InputError("An adaptive pool is designed as a whole, not from given boards.")
    if draft.original.forms > 1:
        raise InputError("Optimise the design that these parallel forms were made from.")
    if len(boards) > MAX_DESIGNED_BOARDS:
        raise InputError(
            f"A search takes up to {MAX_DESIGNED_BOARDS} boards, and this has {len(boards):,}."
        )
    if len(draft.locks) == sum(len(board.lotteries) for board in boards):
        raise InputError("Every cell is locked, so a search has nothing to change.")
    preset: PresetName = "paper" if model.planning == "infinite" else "human"
    settings = _compute_limits(draft, preset)
    if alternatives := draft.original.alternative_models:
        settings |= {"objective": "models", "models": (model, *alternatives)}
    else:
        settings["base_model"] = model
    with label_errors(ERROR_LABELS):
        return DesignRequest(
            preset=preset,
            name=name,
            effort=effort,
            start=boards,
            locks=list(draft.locks.values()),
            **settings,
        )


def _compute_limits(draft: DesignDraft, preset: PresetName) -> dict[str, Any]:
    """Return the original search's limits, or else the preset's, widened to admit the boards."""
    base = DesignRequest.model_validate({"preset": preset, "layout": "grid", "learn": "payoffs"})
    with suppress(ValidationError):
        base = DesignRequest.model_validate(draft.search_request)
    boards = draft.boards
    lotteries = [lottery for board in boards for lottery in board.lotteries]
    payoffs = [payoff for lottery in lotteries for payoff in lottery.payoffs]
    are_even = all(lottery.is_sure or lottery.is_fair_coin for lottery in lotteries)
    coin_count = max(sum(not lottery.is_sure for lottery in board.lotteries) for board in boards)
    slip_count = max(sum(map(bool, getattr(board, "slips", ()))) for board in boards)
    low, high = min(payoffs), max(payoffs)
    return base.model_dump(include=_INHERITED_FIELDS) | {
        "lowest_payoff": floor(low) if low < base.lowest_payoff else base.lowest_payoff,
        "highest_payoff": ceil(high) if high > base.highest_payoff else base.highest_payoff,
        "probabilities": base.probabilities if are_even else "tenths",
        "max_coins": max(base.max_coins, coin_count),
        "max_slips": max(base.max_slips, slip_count),
        "learn": "both" if slip_count else base.learn,
    }
