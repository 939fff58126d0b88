"""Small boards that together use every key of design format 2."""

import json

from playprint import Design

LANES = {
    "moves": 3,
    "start": [2, 1],
    "actions": ["up_right", "right", "down_right"],
    "payoffs": [
        [None, -8, {"payoffs": [-15, 6], "probabilities": [0.1, 0.9]}, [20, -20]],
        [0, {"payoffs": [12, -9], "probabilities": [0.3, 0.7]}, 7, 0],
        [None, [9, -12], {"payoffs": [20, 0], "probabilities": [0.4, 0.6]}, 3],
    ],
}
MAZE = {
    "moves": 3,
    "start": [1, 2],
    "actions": ["left", "right", "up", "down", "stay"],
    "payoffs": [
        [{"payoffs": [15, -10, 2], "probabilities": [0.5, 0.3, 0.2]}, None, 9],
        [-4, 1, [8, -11]],
    ],
    "slip": [[0, 0, 0], [0.2, 0.4, 0]],
}
GRAPH = {
    "moves": 3,
    "start": "home",
    "states": {
        "mine": {
            "payoff": {"payoffs": [18, -12, -3], "probabilities": [0.5, 0.25, 0.25]},
            "actions": {"Walk": {"home": 1}, "stay": {"mine": 1}},
        },
        "home": {
            "payoff": 2,
            "actions": {"Walk": {"2": 1}, "jump": {"mine": 0.5, "2": 0.3, "home": 0.2}},
        },
        "2": {"payoff": [6, -9], "actions": {"jump": {"mine": 0.6, "gate": 0.4}, "stay": {"2": 1}}},
        "gate": {"payoff": -7, "actions": {"Walk": {"exit": 1}, "jump": {"home": 1}}},
        "exit": {"payoff": 16},
    },
}
GAMBLE = {"moves": 1, "payoffs": [[1, [12, -9]]]}
MODEL = {
    "planning": "finite",
    "blocked_moves": "hidden",
    "payoff_scale": 10,
    "traits": {
        "gain_curvature": {"uniform": [0.3, 1.4]},
        "loss_curvature": "gain_curvature",
        "loss_aversion": {"log_uniform": [0.4, 4.5]},
        "probability_weighting": 0.7,
        "noise": 0.3,
        "discount": 0.8,
        "lapse": 0.02,
    },
    "targets": ["loss_aversion"],
}


def create_design(*boards, traits=None, adaptive=None, **model_keys):
    """Load a design of `boards`, with `traits` and `model_keys` overriding those of `MODEL`."""
    model = MODEL | {"traits": MODEL["traits"] | (traits or {})} | model_keys
    return Design.from_json(json.dumps({"model": model, "boards": boards, "adaptive": adaptive}))


def create_random_graph(rng, max_outcomes):
    """Return a graph whose lotteries and actions have up to `max_outcomes` outcomes."""

    def draw_distribution(values):
        chosen = rng.sample(values, rng.choice([1, 2, max_outcomes]))
        weights = [rng.randint(1, 9) for _ in chosen]
        return {value: w / sum(weights) for value, w in zip(chosen, weights, strict=True)}

    names, states = list("ABCDEF"), {}
    for name in names:
        lottery = draw_distribution(range(-20, 21))
        actions = rng.sample(["stay", "north", "east", "jump"], rng.randint(1, 4))
        states[name] = {
            "payoff": {"payoffs": [*lottery], "probabilities": [*lottery.values()]},
            "actions": {action: draw_distribution(names) for action in actions},
        }
    return {"moves": 3, "start": rng.choice(names), "states": states}


def multiply_payoffs(content, factor, is_payoff=False):
    """Return the JSON `content` of boards with every payoff multiplied by `factor`."""
    if isinstance(content, dict):
        return {k: multiply_payoffs(v, factor, k.startswith("payoff")) for k, v in content.items()}
    if isinstance(content, list):
        return [multiply_payoffs(item, factor, is_payoff) for item in content]
    return content * factor if is_payoff and content else content
