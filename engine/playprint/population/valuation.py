"""Tests whether participants value each payoff or a board's total.

Each player model gets its own population with the same number of parameters, and the participants'
log-likelihoods under the two are compared as in Vuong (1989).
"""

import math

import torch
from torch import Tensor

from playprint.environment.moves import group_by_board
from playprint.mdp.choice_table import ChoiceTable
from playprint.mdp.state_space import UnsupportedBoardError
from playprint.players.cumulative_payoff import CumulativePayoff
from playprint.players.prospect_theory import ProspectTheory
from playprint.population.adaptation import draw_shared_samples
from playprint.population.findings import Valuation
from playprint.population.likelihoods import MovesLikelihood
from playprint.population.samples import MIN_CONDITION_SIZE, Sample

PENALTY_PER_PARTICIPANT = 0.1
STANDARD_ERRORS = 2
BAYES_FACTOR = 3


def compare_valuations(sample: Sample) -> Valuation | None:
    """Compare the two player models on the participants of `sample` whose paths have no gaps.

    The result is None if too few remain or the design cannot distinguish the models. It is
    also None if outcomes were hidden, because participants then do not know a board's total.
    """
    if sample.has_hidden_outcomes:
        return None
    design, sample = sample.design, sample.ignore_pairing()
    paths = {name: group_by_board(moves) for name, moves in sample.moves.items()}
    sample = sample.select(lambda name: all(path[-1].move == len(path) for path in paths[name]))
    plays = list(sample.moves.values())
    has_enough = len(plays) >= MIN_CONDITION_SIZE * len(sample.sizes)
    if design.model.player_model != ProspectTheory.name or not has_enough:
        return None
    if all(design.boards[move.board - 1].moves == 1 for moves in plays for move in moves):
        return None
    try:
        table = ChoiceTable(design.model, design.boards, CumulativePayoff())
    except UnsupportedBoardError:
        return None

    class TotalsLikelihood(MovesLikelihood):
        def __call__(self, scores: Tensor) -> Tensor:
            return table.compute_log_likelihoods(plays, self.to_traits(scores[0]))

    by_payoff = _estimate_log_evidence(MovesLikelihood(sample))
    log_ratios = by_payoff - _estimate_log_evidence(TotalsLikelihood(sample))
    total, se = float(log_ratios.sum()), float(log_ratios.std()) * math.sqrt(len(log_ratios))
    is_significant = abs(total) > max(STANDARD_ERRORS * se, math.log(BAYES_FACTOR))
    return Valuation(
        verdict=("each_payoff" if total > 0 else "board_total") if is_significant else "unclear",
        people=len(log_ratios),
        lead=total,
        se=se,
        favouring_totals=int((log_ratios < -math.log(BAYES_FACTOR)).sum()),
    )


def _estimate_log_evidence(likelihood: MovesLikelihood) -> Tensor:
    """Return each participant's log evidence under the best-fitting population.

    Planning over totals is too slow for per-participant points, so both models use shared points.
    Those are sparse, and a stronger prior keeps the population from fitting their Monte Carlo
    error. The remaining error is part of the standard error of the comparison.
    """
    hierarchy, generator = likelihood.sample.build_hierarchy(), torch.Generator().manual_seed(0)
    mode = torch.zeros(hierarchy.parameter_count, dtype=torch.double)
    for _ in range(2):
        posterior = draw_shared_samples(hierarchy, likelihood, mode, generator)
        mode = posterior.find_mode(mode, PENALTY_PER_PARTICIPANT * len(likelihood.sample.moves))
    return posterior.compute_log_evidence(mode[None])[0]
