"""Simulated players who follow a heuristic, written without the features that ACBA searches."""

import random
from collections.abc import Callable

import pandas as pd

from playprint import Board, Design
from playprint.environment.boards import BaseBoard, Move
from playprint.players.configuration import Model

Outcomes = list[tuple[int, float]]


def score_worst_case(board: BaseBoard, outcomes: Outcomes) -> float:
    return min(min(board.lotteries[node].payoffs) for node, probability in outcomes if probability)


def score_next_cell(board: BaseBoard, outcomes: Outcomes) -> float:
    payoffs, probabilities = board.lotteries[outcomes[0][0]]
    return sum(x * p for x, p in zip(payoffs, probabilities, strict=True))


HEURISTICS: dict[str, Callable[[BaseBoard, Outcomes], float]] = {
    "Worst": score_worst_case,
    "Target": score_next_cell,
    "Reckless": lambda board, outcomes: -score_worst_case(board, outcomes),
    "Random": lambda board, outcomes: 0,
}


def sample_design(board_count: int, seed: int) -> Design:
    """Return random 3 x 3 boards of four moves, with coins and slips, for finite planners."""
    rng = random.Random(seed)

    def sample_cell() -> int | tuple[int, int]:
        coin = rng.randint(0, 30), rng.randint(-25, 0)
        return coin if rng.random() < 0.5 else rng.randint(-10, 10)

    boards = [
        Board(
            moves=4,
            payoffs=[[sample_cell() for _ in range(3)] for _ in range(3)],
            slip=[[rng.choice([0, 0.2, 0.4]) for _ in range(3)] for _ in range(3)],
        )
        for _ in range(board_count)
    ]
    traits = {
        "gain_curvature": {"uniform": (0.5, 1.2)},
        "loss_aversion": {"log_uniform": (0.5, 4)},
        "discount": {"uniform": (0, 1)},
        "noise": {"log_uniform": (0.3, 10)},
        "lapse": {"uniform": (0, 0.25)},
    }
    model = Model(
        planning="finite", blocked_moves="hidden", traits=traits, targets=["loss_aversion"]
    )
    return Design(name="Random grids", model=model, boards=boards)


def simulate_heuristics(
    design: Design, names: list[str], player_count: int, seed: int
) -> pd.DataFrame:
    """Return a moves table whose players follow `names` in rotation, with a `heuristic` column.

    A player takes a best-scoring option, except in 5% to 20% of moves, which are random.
    """
    rng, blocked_moves, rows = random.Random(seed), design.model.blocked_moves, []
    for player in range(player_count):
        name, lapse = names[player % len(names)], rng.uniform(0.05, 0.2)
        for number, board in enumerate(design.boards, start=1):
            table, location = board.compile_transitions(blocked_moves), board.start_location
            for move in range(1, board.moves + 1):
                node = table.topology.nodes[location]
                options = table.topology.get_options(node)
                scores = {a: HEURISTICS[name](board, table.get_outcomes(node, a)) for a in options}
                best = [action for action in options if scores[action] == max(scores.values())]
                action = rng.choice(list(options) if rng.random() < lapse else best)
                labels = {"participant": f"p{player}", "heuristic": name, "board": number}
                rows.append(
                    labels
                    | {"move": move, **board.get_location_columns(location), "action": action}
                )
                draws = rng.random(), rng.random()
                location = board.apply_move(
                    Move(number, move, *location, action), blocked_moves, *draws
                )[:2]
    return pd.DataFrame(rows)
