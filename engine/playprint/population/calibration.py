"""The choice check of a sparse sample, whose boards are met too rarely to test singly.

Choices are pooled by the probability of the last offered action, at a draw from the participant's
posterior. At a draw it is calibrated if the model is correct; at the posterior mean, which has
seen the choices, it would not be. Averaging over draws makes the test conservative.
"""

import numpy as np
import torch
from scipy.special import chdtrc

from playprint.mdp.choice_table import ChoiceTable
from playprint.population.choice_check import ALPHA, MAX_GAP, MIN_VARIANCE
from playprint.population.findings import BoardFit, ChoiceFrequency, ModelFit
from playprint.population.fitting import PopulationFit
from playprint.population.likelihoods import MovesLikelihood
from playprint.population.samples import Sample

BIN_COUNT = 10
DRAW_COUNT = 16


def check_calibration(sample: Sample, fit: PopulationFit) -> ModelFit:
    """Test the choices in `sample` against the predictions of `fit`, in bins of probability.

    Probable contaminants are excluded, unless all participants are.
    """
    is_checked = fit.compute_contaminant_probabilities() < 0.5
    is_checked |= ~is_checked.any()
    design, likelihood = sample.design, MovesLikelihood(sample)
    generator = torch.Generator().manual_seed(0)
    scores = fit.posterior.samples.resample(fit.compute_weights(), DRAW_COUNT, generator)
    sums, player_counts = np.zeros((4, BIN_COUNT)), np.zeros(BIN_COUNT, int)
    for moves, draws, is_included in zip(sample.moves.values(), scores, is_checked, strict=True):
        if not is_included:
            continue
        table = ChoiceTable(design.model, design.boards, numbers={move.board for move in moves})
        chosen = table.get_rows(moves)
        rows = [list(table.get_option_rows(row).values())[-1] for row in chosen]
        logs = table.compute_log_probabilities(likelihood.to_traits(draws.T))[rows]
        predicted = logs.exp().double().numpy().ravel()
        taken = np.equal(rows, chosen).repeat(DRAW_COUNT)
        bins = np.minimum(predicted * BIN_COUNT, BIN_COUNT - 1).astype(int)
        terms = None, taken, predicted, predicted * (1 - predicted)
        sums += [np.bincount(bins, term, BIN_COUNT) / DRAW_COUNT for term in terms]
        player_counts[np.unique(bins)] += 1

    counts, observed, expected, variances = sums
    is_tested, residuals = variances >= MIN_VARIANCE, np.abs(observed - expected)
    statistics = is_tested * residuals**2 / np.maximum(variances, MIN_VARIANCE)
    groups = [
        BoardFit(
            board=index + 1,
            players=player_counts[index],
            gap=residuals[index] / counts[index],
            p_value=chdtrc(1, statistics[index]),
            poor=False,
            choices=[
                ChoiceFrequency(
                    move=1,
                    action="last",
                    visits=round(counts[index]),
                    observed=round(observed[index] / counts[index], 4),
                    predicted=round(expected[index] / counts[index], 4),
                )
            ],
        )
        for index in np.flatnonzero(counts).tolist()
    ]
    p_value = float(chdtrc(is_tested.sum(), statistics.sum())) if is_tested.any() else 1.0
    is_poor = p_value < ALPHA and bool(residuals.sum() > MAX_GAP * counts.sum())
    return ModelFit(p_value=p_value, poor=is_poor, boards=groups, is_binned=True)
