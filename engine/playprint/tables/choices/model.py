"""Chooses the model of a choice table, freeing only the traits that its gambles separate."""

import numpy as np
from numpy.typing import NDArray

from playprint.core.errors import InputError
from playprint.players.catalog import Trait
from playprint.players.configuration import Model
from playprint.players.parameters import Range, TraitSetting

LOSS_AVERSION = Range(log_uniform=(0.2, 10))
CURVATURE = Range(uniform=(0.2, 1.6))
WEIGHTING = Range(uniform=(0.3, 1.5))
NOISE = Range(log_uniform=(0.005, 3))
LAPSE = 0.02
# A kind of trial frees a trait if it reaches either of these, which a few catch trials do not.
MIN_TRIALS_PER_PARTICIPANT, MIN_TRIAL_FRACTION = 5, 0.25
# With fewer distinct probabilities, weighting is confounded with curvature and loss aversion.
MIN_PROBABILITY_COUNT = 3


def choose_model(options: NDArray[np.float64], participant_count: int) -> tuple[Model, list[str]]:
    """Return the model for a table's trials, and sentences that say what it fixes or ties.

    Args:
        options: The `Trials.options` of all participants.
        participant_count: The number of participants.

    Raises:
        InputError: If the trials separate no trait.
    """
    min_count = min(
        MIN_TRIALS_PER_PARTICIPANT * participant_count, MIN_TRIAL_FRACTION * len(options)
    )
    options = options[~_find_dominated(options)]
    payoffs = options[..., :2].reshape(-1, 4)
    has_gain, has_loss = (payoffs > 0).any(1), (payoffs < 0).any(1)
    # Accepting one gain and one loss over nothing depends on their ratio alone, which curvature
    # and loss aversion change alike. A third amount breaks that symmetry.
    ordered = np.sort(payoffs)
    is_amount = (np.diff(ordered, prepend=np.inf) != 0) & (ordered != 0)
    is_mixed = has_gain & has_loss
    kinds = ~has_loss, ~has_gain, is_mixed, is_mixed & (is_amount.sum(1) > 2)
    in_gains, in_losses, in_mixed, in_rich_mixed = (kind.sum() >= min_count for kind in kinds)

    traits: dict[Trait, TraitSetting] = {}
    notes = []
    if in_mixed:
        traits["loss_aversion"] = LOSS_AVERSION
    elif has_loss.any():
        notes.append("Loss aversion is fixed at 1: too few choices weigh a gain against a loss.")
    if in_gains and in_losses:
        traits |= {"gain_curvature": CURVATURE, "loss_curvature": CURVATURE}
    elif in_gains or in_losses or in_rich_mixed:
        free, tied = ("loss", "gain") if in_losses else ("gain", "loss")
        traits |= {f"{free}_curvature": CURVATURE, f"{tied}_curvature": f"{free}_curvature"}
        notes.append(
            f"{tied.capitalize()} curvature is tied to {free} curvature: too few choices are "
            f"among {'gains' if in_losses else 'losses'} alone to separate them."
        )
    else:
        notes.append(
            "Gain curvature and loss curvature are fixed at 1: mixed gambles alone cannot "
            "separate them from loss aversion."
        )
    if _has_varied_probabilities(options[..., 2], min_count):
        traits["probability_weighting"] = WEIGHTING
    else:
        notes.append("Probability weighting is fixed at 1: the probabilities vary too little.")
    if not traits:
        raise InputError("these gambles measure no trait: one option is nearly always the better")
    scale = float(f"{np.median(np.abs(ordered[is_amount])):.2g}")
    model = Model(
        planning="finite",
        blocked_moves="hidden",
        payoff_scale=scale,
        traits=traits | {"noise": NOISE, "lapse": LAPSE},
        targets=tuple(name for name, setting in traits.items() if isinstance(setting, Range)),
    )
    return model, [*notes, f"The payoff scale is {scale:g}, the median stake."]


def _find_dominated(options: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Return whether one option of each trial stochastically dominates, whatever the traits."""
    thresholds = options[..., :2].reshape(-1, 4, 1)
    high, low, probability = (options[:, None, :, index] for index in range(3))
    survival = np.select([low >= thresholds, high >= thresholds], [1, probability], 0)
    difference = survival[..., 1] - survival[..., 0]
    is_dominated: NDArray[np.bool_] = (difference >= 0).all(1) | (difference <= 0).all(1)
    return is_dominated


def _has_varied_probabilities(probabilities: NDArray[np.float64], min_count: float) -> bool:
    """Return whether `min_count` lotteries differ from the commonest in probability."""
    _, counts = np.unique(probabilities[probabilities < 1].round(2), return_counts=True)
    return len(counts) >= MIN_PROBABILITY_COUNT and int(counts.sum() - counts.max()) >= min_count
