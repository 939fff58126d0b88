"""Simulated negotiators who follow known strategies, each with individual constants and noise."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from playprint.acba.dataset import build_offer_variables, read_dataset
from playprint.acba.programs import parse
from playprint.acba.request import Request

Uniform = Callable[[float, float], float]

STRATEGIES: dict[str, Callable[[Uniform], str]] = {
    "schedule": lambda draw: f"{draw(40, 46)} - {draw(1.5, 3)} * Round",
    "reciprocate": lambda draw: f"PropPayoff + {draw(0.15, 0.35)} * (OffPayoff - PropPayoff)",
    "mirror": lambda draw: f"max({draw(22, 27)}, {draw(42, 48)} - OffPayoff)",
    "hold": lambda draw: f"{draw(30, 42)}",
    "decay": lambda draw: f"{draw(0.5, 0.7)} * PropPayoff + {draw(7, 11)}",
    "anchor": lambda draw: f"{draw(0.8, 0.95)} * InitPropPayoff",
}


def simulate_strategies(
    names: Sequence[str], participant_count: int, rng: np.random.Generator, noise: float = 1.0
) -> pd.DataFrame:
    """Simulate eight whole-number offers per participant, against noisy rising replies.

    Args:
        names: Keys of `STRATEGIES`, which the participants follow in rotation.
        participant_count: The number of participants.
        rng: The generator.
        noise: The mean standard deviation of an offer. Each participant has 0.5 to 1.5 times it.

    Returns:
        An offers table with the column `strategy`.
    """
    tables, rounds = [], np.arange(1.0, 9)
    for participant in range(participant_count):
        name = names[participant % len(names)]
        program, deviation = parse(STRATEGIES[name](rng.uniform)), noise * rng.uniform(0.5, 1.5)
        offers = np.full(len(rounds), round(rng.uniform(34, 45)), float)
        replies = (5 + 2 * rounds + rng.normal(0, 4, len(rounds))).round()
        columns = {"round": rounds, "own_offer_payoff": offers, "other_offer_payoff": replies}
        for index in range(1, len(rounds)):
            planned = program.evaluate(build_offer_variables(columns))[index - 1]
            offers[index] = round(planned + rng.normal(0, deviation))
        tables.append(pd.DataFrame({"negotiation_id": participant, **columns, "strategy": name}))
    return pd.concat(tables, ignore_index=True)


def compute_accuracy(offers: pd.DataFrame, probabilities: np.ndarray) -> float:
    """Return the fraction assigned correctly, when strategies are matched one to one."""
    planted = offers.groupby("negotiation_id", sort=False)["strategy"].first().to_numpy()
    counts = pd.crosstab(planted, probabilities.argmax(axis=1)).to_numpy()
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / len(planted))


def compute_oracle_probabilities(offers: pd.DataFrame, draw_count: int = 1500) -> np.ndarray:
    """Return the probabilities under the true strategies and distributions, by Monte Carlo."""
    rng, sequences = np.random.default_rng(0), read_dataset(offers, Request()).sequences
    variables = {
        n: np.concatenate([s.variables[n] for s in sequences]) for n in sequences[0].variables
    }
    targets, columns = np.array([sequence.target for sequence in sequences]), []
    for name in offers["strategy"].unique():
        programs = (parse(STRATEGIES[name](rng.uniform)) for _ in range(draw_count))
        outputs = np.array([p.evaluate(variables).reshape(targets.shape) for p in programs])
        deviations = np.sqrt(rng.uniform(0.5, 1.5, (draw_count, 1, 1)) ** 2 + 1 / 12)
        columns.append(logsumexp(norm.logpdf(targets, outputs, deviations).sum(axis=2), axis=0))
    return softmax(np.array(columns).T, axis=1)
