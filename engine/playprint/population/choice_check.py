"""Compares observed with predicted choices.

Each choice is predicted from draws of the participant's posterior. At a posterior draw, as at the
true traits, the residuals are uncorrelated with mean 0 if the model is correct (Johnson 2007), so
their sums give a chi-squared test. Averaging over draws makes it conservative.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import batched

import numpy as np
import torch
from scipy.special import chdtrc

from playprint.mdp.choice_table import ChoiceTable, get_choice_table
from playprint.population.findings import BoardFit, ChoiceFrequency, ModelFit
from playprint.population.fitting import PopulationFit
from playprint.population.likelihoods import MovesLikelihood
from playprint.population.samples import Sample

DRAW_COUNT = 32
BATCH_SIZE = 16  # participants
# A fit is poor if it fails the test and the gap is also large enough to matter.
ALPHA = 0.001
MAX_GAP = 0.03
# Below this variance, the normal approximation of a count is too inaccurate to test it.
MIN_VARIANCE = 2


def check_choices(sample: Sample, fit: PopulationFit) -> ModelFit:
    """Test the choices in `sample` against the predictions of `fit`, overall and for each board.

    Probable contaminants are excluded, unless all participants are.
    """
    is_checked = fit.compute_contaminant_probabilities() < 0.5
    is_checked |= ~is_checked.any()
    visits = defaultdict(list)
    players = defaultdict(set)
    participants = zip(sample.moves.items(), _predict_choices(sample, fit), is_checked, strict=True)
    for (name, moves), predictions, is_included in participants:
        if not is_included:
            continue
        for move, prediction in zip(moves, predictions, strict=True):
            visits[move[:-1]].append((move.action, prediction))
            players[move.board].add(name)

    choices: dict[int, list[ChoiceFrequency]] = defaultdict(list)
    sums: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(4))
    for (board, number, row, col), observations in sorted(visits.items()):
        topology = sample.design.shapes[board - 1].topology
        actions = list(topology.get_options(topology.nodes[row, col]))
        taken = np.eye(len(actions))[[actions.index(action) for action, _ in observations]]
        expected = np.array([prediction for _, prediction in observations])
        location = sample.design.boards[board - 1].get_location_columns((row, col))
        choices[board] += [
            ChoiceFrequency.model_validate(
                location
                | {"move": number, "action": action, "visits": len(observations)}
                | {"observed": round(observed, 4), "predicted": round(predicted, 4)}
            )
            for action, observed, predicted in zip(
                actions, taken.mean(0), expected.mean(0), strict=True
            )
        ]
        residuals = (taken - expected).sum(0)
        variances, axes = np.linalg.eigh(np.diag(expected.sum(0)) - expected.T @ expected)
        is_tested = variances >= MIN_VARIANCE
        statistic = ((residuals @ axes)[is_tested] ** 2 / variances[is_tested]).sum()
        sums[board] += statistic, is_tested.sum(), abs(residuals).sum() / 2, len(observations)

    boards = []
    for board, board_sums in sums.items():
        p_value, gap = _compute_p_value_and_gap(board_sums)
        boards.append(
            BoardFit(
                board=board,
                players=len(players[board]),
                gap=gap,
                p_value=p_value,
                poor=p_value < ALPHA / len(sums) and gap > MAX_GAP,
                choices=choices[board],
            )
        )
    p_value, gap = _compute_p_value_and_gap(np.sum(list(sums.values()), 0))
    poor = (p_value < ALPHA and gap > MAX_GAP) or any(board.poor for board in boards)
    return ModelFit(p_value=p_value, poor=poor, boards=boards)


def _compute_p_value_and_gap(sums: np.ndarray) -> tuple[float, float]:
    statistic, degrees, mismatch_count, choice_count = sums
    p_value = float(chdtrc(degrees, statistic)) if degrees else 1.0
    return p_value, float(mismatch_count / choice_count)


def _predict_choices(sample: Sample, fit: PopulationFit) -> Iterator[list[list[float]]]:
    """Yield each participant's posterior mean probabilities, by move and offered action."""
    design, likelihood, plays = sample.design, MovesLikelihood(sample), list(sample.moves.values())
    generator = torch.Generator().manual_seed(0)
    scores = fit.posterior.samples.resample(fit.compute_weights(), DRAW_COUNT, generator)
    for draws, batch in zip(
        scores.split(BATCH_SIZE), batched(plays, BATCH_SIZE, strict=False), strict=True
    ):
        table = get_choice_table(design)
        if not design.is_playable:
            numbers = {move.board for moves in batch for move in moves}
            table = ChoiceTable(design.model, design.boards, numbers=numbers)
        logs = table.compute_log_probabilities(likelihood.to_traits(draws.flatten(0, 1).T))
        means = logs.exp_().unflatten(1, (-1, DRAW_COUNT)).mean(2).T.tolist()
        get_options = cache(table.get_option_rows)
        for moves, by_row in zip(batch, means, strict=True):
            options = map(get_options, table.get_rows(moves))
            yield [[by_row[row] for row in rows.values()] for rows in options]
