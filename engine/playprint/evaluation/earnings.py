"""The bounds and the distribution of a player's total payoff."""

import random
from collections.abc import Callable, Iterable, Sequence
from itertools import zip_longest

import numpy as np

from playprint.core.schema import FrozenModel
from playprint.designs import Design
from playprint.environment.boards import BaseBoard, Move
from playprint.environment.grid import BlockedMoves


class Earnings(FrozenModel):
    """Payoff statistics, in points.

    Attributes:
        lowest: A lower bound on the total. Adaptive play may not attain it.
        highest: The corresponding upper bound.
        low: The 5th percentile of the simulated totals.
        median: Their 50th percentile.
        high: Their 95th percentile.
        lowest_move: The minimum payoff of one move, for studies that pay for one random move.
        highest_move: The maximum payoff of one move.
        mean_move: The mean payoff of the simulated moves.
    """

    lowest: float
    highest: float
    low: float
    median: float
    high: float
    lowest_move: float
    highest_move: float
    mean_move: float


def compute_earnings(design: Design, plays: Sequence[Sequence[Move]], seed: int = 0) -> Earnings:
    """Compute the payoff statistics of a design.

    Args:
        design: The design, which determines the bounds.
        plays: Each simulated player's moves, which determine the percentiles.
        seed: The seed of the outcomes that moves do not record: payoffs and each last transition.

    Returns:
        The statistics.
    """
    generator = random.Random(seed)
    totals = [_sample_total(design, moves, generator) for moves in plays]
    low, median, high = np.quantile(totals, [0.05, 0.5, 0.95])
    boards, rule = design.boards, design.model.blocked_moves
    minima = sorted(_compute_extreme_total(board, rule, min) for board in boards)
    maxima = sorted(_compute_extreme_total(board, rule, max) for board in boards)[::-1]
    stops_early = design.adaptive and design.adaptive.stop_at
    lengths = range(1 if stops_early else design.rounds, design.rounds + 1)
    payoffs = [
        payoff
        for board in boards
        for node in frozenset[int]().union(*_list_possible_nodes(board, rule)[1:])
        for payoff in board.lotteries[node].payoffs
    ]
    return Earnings(
        lowest=min(sum(minima[:rounds]) for rounds in lengths),
        highest=max(sum(maxima[:rounds]) for rounds in lengths),
        low=low,
        median=median,
        high=high,
        lowest_move=min(payoffs),
        highest_move=max(payoffs),
        mean_move=sum(totals) / max(1, sum(map(len, plays))),
    )


def _list_successors(board: BaseBoard, rule: BlockedMoves) -> list[set[int]]:
    """Return, by node, the nodes on which a move ends with a positive probability."""
    table = board.compile_transitions(rule)
    return [
        {
            target
            for action in table.topology.get_options(node)
            for target, probability in table.get_outcomes(node, action)
            if probability
        }
        for node in range(len(board.lotteries))
    ]


def _list_possible_nodes(board: BaseBoard, rule: BlockedMoves) -> list[set[int]]:
    """Return the nodes on which play is with a positive probability after each number of moves."""
    successors, by_move = _list_successors(board, rule), [{board.get_topology(rule).start}]
    for _ in range(board.moves):
        by_move.append({target for node in by_move[-1] for target in successors[node]})
    return by_move


def _compute_extreme_total(
    board: BaseBoard, rule: BlockedMoves, select: Callable[[Iterable[float]], float]
) -> float:
    """Return the minimum or maximum total, by `select`, over all actions, outcomes and payoffs."""
    successors = _list_successors(board, rule)
    payoffs = [select(lottery.payoffs) for lottery in board.lotteries]
    values = [0.0] * len(payoffs)
    for _ in range(board.moves):
        values = [select([payoffs[t] + values[t] for t in ends] or [0]) for ends in successors]
    return values[board.get_topology(rule).start]


def _sample_total(design: Design, moves: Sequence[Move], generator: random.Random) -> float:
    """Return the total payoff of `moves`, sampling the outcomes that they do not record."""
    total = 0.0
    for move, next_move in zip_longest(moves, moves[1:]):
        board, transition_draw = design.boards[move.board - 1], generator.random()
        table = board.compile_transitions(design.model.blocked_moves)
        nodes = table.topology.nodes
        if next_move and next_move.board == move.board:
            end = nodes[next_move.location]
        else:
            end = table.sample_target(nodes[move.location], move.action, transition_draw)
        total += board.lotteries[end].sample_payoff(generator.random())
    return total
