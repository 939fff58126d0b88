"""Two-fold cross-validation over each participant's boards."""

from collections.abc import Mapping, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.designs import Design
from playprint.environment.boards import Move
from playprint.environment.moves import group_by_board
from playprint.mdp.choice_table import ChoiceTable
from playprint.players.priors import get_prior
from playprint.population.empirical_bayes import SharedLikelihood, fit_empirical_bayes
from playprint.population.scores import to_positions

# Distinct paths times points in one call of the likelihood.
CHUNK_SIZE = 2**24
# The posteriors are thinned to this many points before prediction.
BASE_POINT_COUNT, POINTS_PER_PARTICIPANT = 1000, 8

type Fold = dict[str, list[Move]]


def split_boards(plays: Mapping[str, Sequence[Move]]) -> tuple[Fold, Fold]:
    """Deal each participant's boards, in order of board number, to two folds in turn.

    Participants who played fewer than two boards are in neither fold.
    """
    folds: tuple[Fold, Fold] = {}, {}
    for name, moves in plays.items():
        if len(paths := sorted(group_by_board(moves))) >= len(folds):
            for index, fold in enumerate(folds):
                fold[name] = [move for path in paths[index :: len(folds)] for move in path]
    return folds


def compute_held_out_losses(
    design: Design, training: Fold, test: Fold, seed: int = 0
) -> Float[Tensor, " participants"]:
    """Return each participant's loss on the `test` boards, in nats.

    The population and each participant's posterior are fitted to `training` alone. Each test board
    is scored separately, by the posterior predictive probability of the choices made on it.

    Args:
        design: The boards, and the player model to score.
        training: Each participant's moves to fit.
        test: The moves to predict, of the same participants in the same order.
        seed: The seed of the importance samples.
    """
    trait_count, training_plays = len(design.model.ranges), list(training.values())
    posteriors = fit_empirical_bayes(_build_likelihood(design, training_plays), trait_count, seed)
    scores, weights = posteriors.thin(BASE_POINT_COUNT + POINTS_PER_PARTICIPANT * len(test), seed)
    by_participant = [group_by_board(moves) for moves in test.values()]
    paths = list(dict.fromkeys(path for played in by_participant for path in played))
    likelihood = _build_likelihood(design, paths)
    indices = {path: index for index, path in enumerate(paths)}
    rows = [torch.tensor([indices[path] for path in played]) for played in by_participant]
    log_predictives = [torch.full((len(played),), -torch.inf) for played in by_participant]
    for points in torch.arange(scores.shape[1]).split(max(1, CHUNK_SIZE // len(paths))):
        logs = likelihood(scores[:, points])
        for index, log_weights in enumerate(weights[:, points].log()):
            terms = (logs[rows[index]] + log_weights).logsumexp(1)
            log_predictives[index] = log_predictives[index].logaddexp(terms)
    return -torch.stack([logs.double().sum() for logs in log_predictives])


def _build_likelihood(design: Design, plays: Sequence[Sequence[Move]]) -> SharedLikelihood:
    """Return the likelihood of each of `plays`, which solves only the boards in them."""
    played = {move.board for moves in plays for move in moves}
    table, prior = ChoiceTable(design.model, design.boards, numbers=played), get_prior(design)
    return lambda scores: table.compute_log_likelihoods(
        plays, prior.compute_traits(to_positions(scores).T)
    )
