"""Variants of a board that have its rules and shape, but none of its payoffs other than 0."""

import random
from collections.abc import Iterator
from decimal import Decimal

from playprint.environment.boards import Board
from playprint.environment.graphs import AnyBoard
from playprint.environment.grid import OFFSETS
from playprint.environment.lotteries import MAX_PAYOFF, Cell, Lottery

# A payoff changes by a fraction of its size within these bounds, and at least in its last digit.
MIN_CHANGE, MAX_CHANGE = 0.1, 0.3
PROBABILITY_STEP = 0.1
# The probability that a cell is drawn again when a variant is refined.
REDRAW_PROBABILITY = 0.3


def mirror_board(board: AnyBoard) -> AnyBoard:
    """Return `board` upside down if it is a grid whose actions are symmetric, or else unchanged."""
    if not isinstance(board, Board) or board.rows == 1:
        return board
    offsets = {OFFSETS[action] for action in board.get_topology().actions}
    if offsets != {(-rows, cols) for rows, cols in offsets}:
        return board
    row, col = board.start_location
    changes = {"payoffs": board.payoffs[::-1], "start": (board.rows + 1 - row, col)}
    return board.model_copy(update=changes | {"slip": board.slip and board.slip[::-1]})


def perturb_board(source: AnyBoard, current: AnyBoard | None, rng: random.Random) -> AnyBoard:
    """Draw a variant of `source`.

    Args:
        source: The board whose payoffs to change.
        current: An earlier variant, most of whose cells are kept; or None to draw them all.
        rng: The source of random draws.
    """
    cells = [_perturb_cell(cell, rng) for cell in _list_cells(source)]
    if current:
        pairs = zip(cells, _list_cells(current), strict=True)
        cells = [new if rng.random() < REDRAW_PROBABILITY else old for new, old in pairs]
    return _replace_cells(source, iter(cells))


def _list_cells(board: AnyBoard) -> list[Cell]:
    if isinstance(board, Board):
        return [cell for row in board.payoffs for cell in row if cell is not None]
    return [state.payoff for state in board.states.values()]


def _replace_cells(board: AnyBoard, cells: Iterator[Cell]) -> AnyBoard:
    if isinstance(board, Board):
        rows = (tuple(None if c is None else next(cells) for c in row) for row in board.payoffs)
        return board.model_copy(update={"payoffs": tuple(rows)})
    states = {n: s.model_copy(update={"payoff": next(cells)}) for n, s in board.states.items()}
    return board.model_copy(update={"states": states})


def _perturb_cell(cell: Cell, rng: random.Random) -> Cell:
    """A sure payoff stays sure and a coin stays a coin, so the same instructions apply."""
    if isinstance(cell, tuple):
        first, second = _perturb_payoffs(cell, rng)
        return first, second
    if not isinstance(cell, Lottery):
        return _perturb_payoff(cell, rng)
    probabilities = cell.probabilities
    first_probability = round(probabilities[0] + rng.choice((-1, 0, 1)) * PROBABILITY_STEP, 6)
    if len(probabilities) == 2 and all(probabilities) and 0 < first_probability < 1:
        probabilities = first_probability, round(1 - first_probability, 6)
    return Lottery(payoffs=_perturb_payoffs(cell.payoffs, rng), probabilities=probabilities)


def _perturb_payoffs(payoffs: tuple[float, ...], rng: random.Random) -> tuple[float, ...]:
    """Draw again, a few times at most, if two distinct payoffs become equal."""
    for _ in range(10):
        changed = {payoff: _perturb_payoff(payoff, rng) for payoff in payoffs}
        if len(set(changed.values())) == len(changed):
            break
    return tuple(changed[payoff] for payoff in payoffs)


def _perturb_payoff(payoff: float, rng: random.Random) -> float:
    """Return another number with the sign and the decimals of `payoff`, or 0 for 0."""
    if not payoff:
        return payoff
    decimals = max(0, -int(Decimal(str(payoff)).normalize().as_tuple().exponent))
    size = abs(payoff)
    change = max(10**-decimals, round(size * rng.uniform(MIN_CHANGE, MAX_CHANGE), decimals))
    sizes = [round(new, decimals) for new in (size - change, size + change)]
    new_size: float = rng.choice([new for new in sizes if 0 < new <= MAX_PAYOFF])
    return new_size if payoff > 0 else -new_size
