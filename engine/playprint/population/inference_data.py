"""The population model's posterior draws and pointwise log-likelihoods, in ArviZ's format."""

import logging
from importlib.metadata import version
from importlib.util import find_spec
from itertools import combinations
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
lazy import arviz_base

from playprint.core.errors import InputError
from playprint.inference.flags import compute_contaminant_log_likelihoods
from playprint.mdp.board_group import split_players
from playprint.mdp.choice_table import ChoiceTable
from playprint.population.estimates import fit_sample, iter_comparisons
from playprint.population.fitting import PopulationFit
from playprint.population.hmc import CHAIN_COUNT
from playprint.population.likelihoods import MovesLikelihood, compute_pattern_log_priors
from playprint.population.marginal import DRAW_BATCH_SIZE
from playprint.population.repeated_hierarchy import RepeatedHierarchy
from playprint.population.samples import Sample, check_sample
from playprint.population.scores import compute_trait_moments, to_positions

if TYPE_CHECKING:
    from xarray import DataTree

Pointwise = Literal["participant", "move"]

MAX_LOG_LIKELIHOOD_COUNT = 250_000_000
_DIMENSIONS = {
    "mean": ["condition", "trait"],
    "median": ["condition", "trait"],
    "sd": ["condition", "trait"],
    "difference": ["contrast", "trait"],
    "correlation": ["trait_pair"],
    "icc": ["group", "trait"],
}

log = logging.getLogger(__name__)


def build_inference_data(
    sample: Sample, pointwise: Pointwise = "participant", seed: int = 0
) -> DataTree:
    """Fit the population model without covariates, and return its draws for ArviZ.

    Args:
        sample: The result of `read_sample`.
        pointwise: The unit of the log-likelihood `choices`. A `participant`'s has their traits
            integrated out. A `move`'s is conditional on a draw of that participant's traits, and
            of whether they are a contaminant.
        seed: The seed of all draws. With 0 the fit is that of `analyse`.

    Returns:
        The groups `posterior` and `log_likelihood`, with the fit's diagnostics as attributes.

    Raises:
        InputError: If `sample` cannot be analysed, or the log-likelihoods would exceed
            `MAX_LOG_LIKELIHOOD_COUNT`.
        ModuleNotFoundError: If ArviZ is not installed.
    """
    if not find_spec("arviz_base"):
        raise ModuleNotFoundError('ArviZ is not installed: pip install ".[arviz]"', name="arviz")
    if pointwise not in get_args(Pointwise):
        raise InputError(f"must be 'participant' or 'move', not {pointwise!r}", ("pointwise",))
    check_sample(sample)
    fit, generator = fit_sample(sample, seed=seed), torch.Generator().manual_seed(seed)
    if not fit.diagnostics.converged:
        log.warning("The population fit did not converge; do not report it: %s", fit.diagnostics)
    terms = [fit.posterior.compute_log_joint(batch) for batch in fit.draws.split(DRAW_BATCH_SIZE)]
    model, contaminant = (torch.cat(batches) for batches in zip(*terms, strict=True))
    scores, labels = _draw_scores(fit, generator), {}
    if pointwise == "move":
        is_contaminant = (contaminant - model).sigmoid().bernoulli(generator=generator).bool()
        logs = _compute_move_log_likelihoods(sample, scores, is_contaminant, generator)
        labels = _label_moves(sample)
    else:
        logs = _sum_by_participant(sample, model.logaddexp(contaminant))

    ranges, traits = sample.design.model.ranges, sample.measured_traits
    values = [ranges[t].interpolate(to_positions(scores[..., i])) for i, t in enumerate(traits)]
    variables = _compute_population_draws(sample, fit) | {"traits": torch.stack(values, -1)}
    player = "play" if sample.schedule else "participant"
    unit = "observation" if pointwise == "move" else "participant"
    tree = arviz_base.from_dict(
        {
            "posterior": {name: _split_chains(v) for name, v in variables.items() if v.numel()},
            "log_likelihood": {"choices": _split_chains(logs)},
        },
        sample_dims=["chain", "draw"],
        coords=_get_coordinates(sample),
        dims=_DIMENSIONS | {"traits": [player, "trait"], "choices": [unit]},
    )
    by_observation = {name: (unit, column) for name, column in labels.items()}
    tree["log_likelihood"] = tree["log_likelihood"].to_dataset().assign_coords(by_observation)
    # NetCDF has no Boolean attributes.
    tree.attrs = dict(fit.diagnostics) | {"converged": int(fit.diagnostics.converged)}
    tree.attrs |= {"playprint": version("playprint"), "fingerprint": sample.design.fingerprint}
    return tree


def _split_chains(draws: Float[Tensor, "draws *shape"]) -> np.ndarray:
    """Return `draws`, which alternate between the chains, as [chains, iterations, *shape]."""
    return torch.unflatten(draws, 0, (-1, CHAIN_COUNT)).transpose(0, 1).numpy()


def _get_coordinates(sample: Sample) -> dict[str, list[str]]:
    return {
        "trait": sample.measured_traits,
        "trait_pair": [f"{a}, {b}" for a, b in combinations(sample.measured_traits, 2)],
        "condition": list(sample.sizes),
        "contrast": [f"{c.condition} - {c.baseline}" for c in iter_comparisons(sample)],
        "group": list(sample.group_indices) if sample.schedule else [],
        "participant": sample.participants,
        "play": list(sample.moves),
    }


def _compute_population_draws(sample: Sample, fit: PopulationFit) -> dict[str, Tensor]:
    """Return the variables of `_DIMENSIONS` and `contaminant_fraction`. Some may be empty."""
    hierarchy, traits = fit.posterior.hierarchy, sample.measured_traits
    population = hierarchy.unpack(fit.draws)
    order = [sample.condition_indices[name] for name in sample.sizes]
    centres, spreads, by_trait = population.centres[:, order], population.spreads[:, order], []
    for index, extent in enumerate(map(sample.design.model.ranges.__getitem__, traits)):
        moments = compute_trait_moments(extent, centres[..., index], spreads[..., index])
        by_trait.append((*moments, extent.interpolate(to_positions(centres[..., index]))))
    mean, sd, median = (torch.stack(values, -1) for values in zip(*by_trait, strict=True))
    signs = [[c.signs.get(name, 0) for name in sample.sizes] for c in iter_comparisons(sample)]
    root = population.correlation_root[:, 0]
    variables = {
        "mean": mean,
        "median": median,
        "sd": sd,
        "difference": mean.new_tensor(signs).view(len(signs), len(order)) @ mean,
        "correlation": (root @ root.mT)[:, *torch.triu_indices(len(traits), len(traits), 1)],
        "contaminant_fraction": population.contaminant_logit[:, 0].sigmoid(),
    }
    if isinstance(hierarchy, RepeatedHierarchy):
        variables["icc"] = hierarchy.compute_iccs(fit.draws)
    return variables


def _draw_scores(
    fit: PopulationFit, generator: torch.Generator
) -> Float[Tensor, "draws plays traits"]:
    """Draw each play's scores under the player model, given each draw of the population."""
    samples, hierarchy, batches = fit.posterior.samples, fit.posterior.hierarchy, []
    statistics = samples.statistics.expand(len(samples.log_ratios), -1, -1)
    for draws in fit.draws.split(8 * DRAW_BATCH_SIZE):
        natural, by_play = hierarchy.compute_densities(draws).natural.float().unbind(1), []
        for coefficients, points, logs in zip(natural, statistics, samples.log_ratios, strict=True):
            weights = logs.addmm(coefficients, points.T).softmax(1)
            indices = weights.multinomial(1, replacement=True, generator=generator)[:, 0]
            by_play.append(points[indices, 1 : 1 + hierarchy.trait_count])
        batches.append(torch.stack(by_play, 1))
    return torch.cat(batches)


def _sum_by_participant(sample: Sample, logs: Float[Tensor, "draws plays"]) -> Tensor:
    indices = {name: index for index, name in enumerate(sample.participants)}
    owners = torch.tensor([indices[sample.get_participant(name)] for name in sample.moves])
    return logs.new_zeros(len(logs), len(indices)).index_add_(1, owners, logs)


def _label_moves(sample: Sample) -> dict[str, list[object]]:
    rows = [
        (sample.get_participant(name), sample.get_condition(name), move.board, move.move)
        for name, moves in sample.moves.items()
        for move in moves
    ]
    names = "participant_id", "condition_name", "board", "move"
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def _compute_move_log_likelihoods(
    sample: Sample, scores: Tensor, is_contaminant: Tensor, generator: torch.Generator
) -> Float[Tensor, "draws moves"]:
    """Return the log-probability of every move, given `scores` and `is_contaminant` by draw."""
    design, likelihood, by_play = sample.design, MovesLikelihood(sample), []
    if (count := len(scores) * sum(map(len, sample.moves.values()))) > MAX_LOG_LIKELIHOOD_COUNT:
        raise InputError(
            f"'move' needs {count:,} values and the limit is {MAX_LOG_LIKELIHOOD_COUNT:,}; use "
            "'participant'",
            ("pointwise",),
        )
    for index, moves in enumerate(sample.moves.values()):
        table = ChoiceTable(design.model, design.boards, numbers={move.board for move in moves})
        rows, traits = table.get_rows(moves), likelihood.to_traits(scores[:, index].T)
        batches = (batch for _, batch in split_players(traits, table.point_batch_size))
        logs = torch.cat([table.compute_log_probabilities(batch)[rows] for batch in batches], 1)
        patterns = torch.tensor([compute_contaminant_log_likelihoods(design, [m]) for m in moves])
        weights = (patterns.sum(0) + compute_pattern_log_priors(patterns.shape[1])).softmax(0)
        drawn = weights.multinomial(len(scores), replacement=True, generator=generator)
        by_play.append(torch.where(is_contaminant[:, index], patterns[:, drawn], logs))
    return torch.cat(by_play).T
