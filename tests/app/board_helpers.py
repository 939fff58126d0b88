"""Small designs of format 2, one for each kind of board."""

from playprint.designs import Design

MODEL = {
    "planning": "finite",
    "blocked_moves": "hidden",
    "payoff_scale": 10,
    "traits": {"loss_aversion": {"log_uniform": [0.4, 4.5]}, "noise": {"uniform": [0.1, 1]}},
    "targets": ["loss_aversion"],
}
LOTTERY = {"payoffs": [-20, 15], "probabilities": [0.3, 0.7]}
THREE_OUTCOMES = {"payoffs": [9, 0, -7], "probabilities": [0.25, 0.7, 0.05]}

ROUTE_BOARD = {
    "moves": 2,
    "start": [2, 1],
    "actions": ["up_right", "right", "down_right"],
    "payoffs": [[None, LOTTERY, 2], [0, 4, [8, -3]], [None, -1, 12]],
}
MAZE_BOARD = {
    "moves": 3,
    "start": [2, 2],
    "actions": ["stay", "right", "up", "left", "down", "down_left"],
    "payoffs": [[5, None, -2], [THREE_OUTCOMES, 0, [4, -4]], [7, -6, 1]],
    "slip": [[0, 0, 0], [0, 0.2, 0], [0, 0, 0]],
}
# The names need escaping in HTML and in CSV files.
GRAPH_BOARD = {
    "moves": 2,
    "start": "=home",
    "states": {
        "2": {"payoff": LOTTERY, "actions": {"walk": {"=home": 1}}},
        "=home": {
            "payoff": 0,
            "actions": {"walk": {"2": 1}, 'Sail, "far"': {"<b>île": 0.75, "=home": 0.25}},
        },
        "<b>île": {"payoff": 10, "actions": {"walk": {"<b>île": 1}}},
    },
}
CARDS_BOARD = {"moves": 1, "payoffs": [[2, THREE_OUTCOMES]]}


def create_design(name, *boards, **model):
    return Design.model_validate({"name": name, "model": MODEL | model, "boards": boards})


ROUTE = create_design("Route", ROUTE_BOARD, ROUTE_BOARD)
MAZE = create_design("Maze", MAZE_BOARD, blocked_moves="stay")
GRAPH = create_design("Graph", GRAPH_BOARD)
MIXED = create_design("Mixed", MAZE_BOARD, ROUTE_BOARD, GRAPH_BOARD, CARDS_BOARD)
