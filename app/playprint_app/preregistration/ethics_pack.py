"""Selects the boards and the wording that an ethics pack prints."""

from collections.abc import Iterable
from typing import NamedTuple

from playprint.designs import Design
from playprint_app.preregistration.board_wording import find_unused_keys
from playprint_app.studies.protocol import Protocol
from playprint_app.studies.steps.base import DesignLoader, Step

MAX_PRINTED_BOARDS, SAMPLE_BOARD_COUNT = 24, 12


class BoardSelection(NamedTuple):
    """The numbers of the boards of `design` to print, and the extremes of all its payoffs."""

    design: Design
    numbers: list[int]
    lowest_payoff: float
    highest_payoff: float


def select_boards(design: Design, print_all: bool) -> BoardSelection:
    """Select all boards of `design`, or if it has many and not `print_all`, an even sample.

    The sample includes the boards with the lowest and the highest payoff.
    """
    payoffs = [
        (payoff, number)
        for number, board in enumerate(design.boards, 1)
        for lottery in board.lotteries
        for payoff in lottery.payoffs
    ]
    (lowest, lowest_number), (highest, highest_number) = min(payoffs), max(payoffs)
    numbers = list(range(1, len(design.boards) + 1))
    if len(numbers) > MAX_PRINTED_BOARDS and not print_all:
        spaced = numbers[:: len(numbers) // SAMPLE_BOARD_COUNT]
        sample = dict.fromkeys([lowest_number, highest_number, *spaced])
        numbers = sorted(list(sample)[:SAMPLE_BOARD_COUNT])
    return BoardSelection(design, numbers, lowest, highest)


def select_wording(protocol: Protocol, load_design: DesignLoader) -> dict[str, dict[str, str]]:
    """Return the messages that the steps and boards of `protocol` can show, by section and key."""
    unused = _collect_keys(protocol.step_kinds.values()) - _collect_keys(protocol.steps)
    if protocol.feedback == "never":
        unused.update(protocol.wording_groups["Feedback"])
    if not protocol.games:
        unused.update(protocol.wording_groups["Projector"])
    texts = protocol.texts.model_dump()
    designs = [load_design(game.design) for game in protocol.games]
    unused |= find_unused_keys(texts, designs, protocol.hide_outcomes)
    sections = {
        title: {key: texts[key] for key in keys if key not in unused}
        for title, keys in protocol.wording_groups.items()
    }
    return {title: messages for title, messages in sections.items() if messages}


def _collect_keys(steps: Iterable[Step | type[Step]]) -> set[str]:
    """Return the wording keys of `steps`. An exit status is also the key of its message."""
    return {
        key
        for step in steps
        for keys in (step.exit_statuses, *(texts.model_fields for _, texts in step.wording))
        for key in keys
    }
