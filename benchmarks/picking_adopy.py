"""Select gambles with ADOpy for simulated players. Runs in ADOpy's environment.

ADOpy takes minutes for one player. So it plays the first trials of one player, which are timed.
All players are then run together on its likelihood table, by the same mutual information rule,
which must agree with ADOpy's own choices in those trials.
"""

import json
import sys
import time

import numpy as np
from adopy import Engine, Model, Task
from scipy.special import entr

job = json.load(sys.stdin)
TRAITS, PAYOFFS = job["traits"], ["sure", "high", "low"]


def compute_log_likelihood(
    choice,
    sure,
    high,
    low,
    gain_curvature,
    loss_curvature,
    loss_aversion,
    noise,
    probability_weighting,
    discount,
):
    def compute_utility(payoff):
        size = np.abs(payoff)
        return np.where(payoff < 0, -loss_aversion * size**loss_curvature, size**gain_curvature)

    exponent = probability_weighting
    weight = 0.5**exponent / (2 * 0.5**exponent) ** (1 / exponent)
    high_weight, low_weight = (
        np.where(high > 0, weight, 1 - weight),
        np.where(low < 0, weight, 1 - weight),
    )
    advantage = (
        high_weight * compute_utility(high)
        + low_weight * compute_utility(low)
        - compute_utility(sure)
    ) / noise
    accept_probability = 0.5 + 0.49 * np.tanh(advantage / 2)
    return np.log(np.where(choice == 1, accept_probability, 1 - accept_probability))


task = Task(designs=PAYOFFS, responses=["choice"])
model = Model(task=task, params=TRAITS, func=compute_log_likelihood)
engine = Engine(
    task,
    model,
    {tuple(PAYOFFS): np.array(job["gambles"])},
    {tuple(TRAITS): np.array(job["points"])},
    {"choice": [0, 1]},
)
accept_probabilities = np.array(job["accept_probabilities"])
players = np.arange(len(accept_probabilities))
draws = np.random.default_rng(0).random((job["trials"], len(players)))
likelihoods = np.exp(engine.log_lik[..., 1])
entropies = -np.sum(np.exp(engine.log_lik) * engine.log_lik, -1)
weights = np.full((len(players), len(job["points"])), 1 / len(job["points"]), np.float32)
gambles, choices, seconds = [], [], []
for trial, uniform in enumerate(draws):
    marginals = weights @ likelihoods.T
    information = entr(marginals) + entr(1 - marginals) - weights @ entropies.T
    gambles.append(selected := information.argmax(1))
    choices.append(is_accepted := uniform < accept_probabilities[players, selected])
    weights *= np.where(is_accepted[:, None], likelihoods[selected], 1 - likelihoods[selected])
    weights /= weights.sum(1, keepdims=True)
    weights[weights < 1e-25] = 0  # denormal numbers are slow
    if trial < job["timed_trials"]:
        start = time.process_time()
        gamble = engine.get_design()
        engine.update(gamble, {"choice": int(is_accepted[0])})
        seconds.append(time.process_time() - start)
        assert np.allclose([gamble[name] for name in PAYOFFS], job["gambles"][selected[0]])
result = {"gambles": np.transpose(gambles).tolist(), "choices": np.transpose(choices).tolist()}
print(json.dumps(result | {"seconds": seconds}))
