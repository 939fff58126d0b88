"""Posterior draws for each participant, under the design's prior and the fitted population."""

from collections.abc import Callable, Iterator

import torch
from jaxtyping import Float
from torch import Tensor

from playprint.core.errors import InputError
from playprint.inference.exact import Posterior, posterior
from playprint.players.priors import get_prior
from playprint.population.adaptation import adapt_samples, draw_shared_samples, redraw_samples
from playprint.population.findings import Findings
from playprint.population.fitting import get_max_point_count
from playprint.population.likelihoods import MovesLikelihood
from playprint.population.samples import Sample
from playprint.population.scores import to_positions

DEFAULT_DRAW_COUNT, MAX_DRAW_COUNT = 200, 4000
POINTS_PER_DRAW = 4

type PosteriorCallback = Callable[[str, Posterior], object]


def draw_columns(findings: Findings) -> list[str]:
    """Return the column names for the `draw_rows` of `findings`."""
    return ["participant", "condition", "under", "draw", *findings.ranges]


def draw_rows(
    sample: Sample,
    findings: Findings,
    count: int = DEFAULT_DRAW_COUNT,
    seed: int = 0,
    on_posterior: PosteriorCallback | None = None,
) -> Iterator[list[object]]:
    """Draw every participant's traits under the prior and under their condition's population.

    Args:
        sample: The sample that was analysed.
        findings: Its findings. The population's parameters are fixed at their posterior mean.
        count: The number of draws for each participant under each of the two.
        seed: The seed of all draws.
        on_posterior: Called with each participant's name and exact posterior, to reuse it.

    Returns:
        Rows that match `draw_columns`. Population draws are omitted if the fit did not converge.

    Raises:
        InputError: If `count` is out of range, or `findings` are outdated or of another sample.
    """
    if not 1 <= count <= MAX_DRAW_COUNT:
        raise InputError(f"count must be 1 to {MAX_DRAW_COUNT:,} draws, got {count}")
    if findings.is_outdated:
        raise InputError("these findings come from an outdated method; analyse again")
    sizes = {row.condition: row.played for row in findings.attendance if row.played}
    if (sample.design.fingerprint, sample.sizes) != (findings.fingerprint, sizes):
        raise InputError("these findings are of another design or other people; analyse again")
    parameters = findings.everyone.parameters if findings.everyone.distributions else None
    return _draw_rows(sample, parameters, count, seed, on_posterior)


def _draw_rows(
    sample: Sample,
    parameters: list[float] | None,
    count: int,
    seed: int,
    on_posterior: PosteriorCallback | None,
) -> Iterator[list[object]]:
    prior, generator = get_prior(sample.design), torch.Generator().manual_seed(seed)
    measured = [prior.names.index(trait) for trait in sample.measured_traits]
    scores = _draw_scores(sample, parameters, count, generator) if parameters else None
    for index, (name, moves) in enumerate(sample.moves.items()):
        order = torch.randperm(count, generator=generator)
        exact = posterior(sample.design, moves)
        if on_posterior:
            on_posterior(name, exact)
        draws = {"prior": exact.draw_points(count, seed + index)[order]}
        if scores is not None:
            # A trait that is not measured keeps its prior.
            draws["population"] = draws["prior"].clone()
            draws["population"][:, measured] = to_positions(scores[index])
        labels = sample.get_participant(name), sample.get_condition(name)
        for source, points in draws.items():
            values = prior.compute_values(points).double().round(decimals=5).tolist()
            for number, row in enumerate(values, 1):
                yield [*labels, source, number, *row]


def _draw_scores(
    sample: Sample, parameters: list[float], count: int, generator: torch.Generator
) -> Float[Tensor, "participants count traits"]:
    likelihood, vector = MovesLikelihood(sample), torch.tensor(parameters, dtype=torch.double)
    shared = draw_shared_samples(sample.build_hierarchy(), likelihood, vector, generator)
    adapted = adapt_samples(shared, likelihood, vector, generator).refine_sites(vector)
    point_count = 2 ** (POINTS_PER_DRAW * max(count, DEFAULT_DRAW_COUNT)).bit_length()
    point_count = min(point_count, get_max_point_count(len(sample.moves)))
    final = redraw_samples(adapted, likelihood, vector[None], point_count, generator)
    return final.samples.resample(final.compute_weights(vector[None]), count, generator)
