"""The population model in NumPyro, written separately, for designs of plain gambles.

NUTS samples every participant's scores along with the population's parameters. It runs compiled,
in its default configuration, and in the better for the data of the two usual parametrisations.
"""

import time

import numpy as np
import torch
from benchmarks.harness import Benchmark
from scipy.linalg import sqrtm

from playprint.players.catalog import TRAITS
from playprint.population import Sample, hierarchy
from playprint.population.convergence import compute_r_hat_and_ess
from playprint.population.estimates import fit_sample, summarize_population
from playprint.population.findings import PopulationEstimates
from playprint.population.likelihoods import MovesLikelihood

CHAIN_COUNT, WARM_UP_ITERATIONS = 2, 500
MAX_MEAN_GAP, WIDTH_RATIOS, MIN_SPEED_RATIO = 0.3, (0.8, 1.25), 5


def build_model(sample: Sample, is_centred: bool):
    """Return the NumPyro model. Its site `parameters` has the layout of `Hierarchy.unpack`."""
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist
    from jax.nn import log_sigmoid, sigmoid
    from jax.scipy.special import ndtr

    design, names = sample.design, sample.measured_traits
    sure, first, second = np.array(
        [[*b.lotteries[0].payoffs, *b.lotteries[1].payoffs] for b in design.boards]
    ).T
    payoffs, indices = np.unique(
        [sure, np.maximum(first, second), np.minimum(first, second)], return_inverse=True
    )
    signs = np.zeros((len(sample.moves), len(design.boards)))
    for row, moves in zip(signs, sample.moves.values(), strict=True):
        row[[move.board - 1 for move in moves]] = [
            (move.action == "right") * 2 - 1 for move in moves
        ]
    conditions = sample.build_hierarchy().condition_indices.numpy()
    contaminant = MovesLikelihood(sample).contaminant_log_likelihoods.numpy()
    condition_count, count = conditions.max() + 1, len(names)
    cells = condition_count * count
    sizes = [cells, count, cells * (condition_count > 1), count * (count - 1) // 2, 1]
    gaps = hierarchy.CENTRE_DIFFERENCE_SD**2 / 2 * (1 - np.eye(condition_count))
    centre_root = sqrtm(hierarchy.CENTRE_SD**2 - gaps)

    def compute_log_likelihoods(scores):
        traits = {name: design.model.get_bounds(name)[0] for name in TRAITS}
        for name, position in zip(names, ndtr(scores).T[..., None], strict=True):
            extent = design.model.ranges[name]
            low, high = extent.bounds
            logged = low * jnp.exp(position * np.log(high / low))
            traits[name] = logged if extent.log_uniform else low + position * (high - low)
        logs = np.log(np.abs(payoffs) + (payoffs == 0))
        gains = jnp.exp(traits["gain_curvature"] * logs) * (payoffs > 0)
        losses = traits["loss_aversion"] * jnp.exp(traits["loss_curvature"] * logs) * (payoffs < 0)
        sure, high, low = ((gains - losses)[:, row] for row in indices)
        exponent = traits["probability_weighting"]
        weight = 2 ** (1 - exponent - 1 / exponent)
        high_weight = jnp.where(payoffs[indices[1]] > 0, weight, 1 - weight)
        low_weight = jnp.where(payoffs[indices[2]] < 0, weight, 1 - weight)
        logits = signs * (high_weight * high + low_weight * low - sure) / traits["noise"]
        probabilities = (1 - traits["lapse"]) * sigmoid(logits) + traits["lapse"] / 2
        return (jnp.log(probabilities) * (signs != 0)).sum(1)

    def sample_model():
        parameters = numpyro.sample("parameters", dist.Normal().expand([sum(sizes)]))
        centres, spreads, deviations, loadings, logit = jnp.split(parameters, np.cumsum(sizes)[:-1])
        centres = centre_root @ centres.reshape(-1, count)
        spreads = hierarchy.TYPICAL_SPREAD * jnp.exp(hierarchy.LOG_SPREAD_SD * spreads)[None]
        if condition_count > 1:
            spreads *= jnp.exp(hierarchy.LOG_SPREAD_BY_CONDITION_SD * deviations.reshape(-1, count))
        root = jnp.eye(count).at[np.tril_indices(count, -1)].set(hierarchy.LOADING_SD * loadings)
        root /= jnp.linalg.norm(root, axis=1, keepdims=True)
        if is_centred:
            roots = spreads[conditions, :, None] * root
            scores = numpyro.sample(
                "z", dist.MultivariateNormal(centres[conditions], scale_tril=roots)
            )
        else:
            unit = numpyro.sample("z", dist.Normal().expand([len(signs), count]))
            scores = centres[conditions] + spreads[conditions] * (unit @ root.T)
        logit = hierarchy.CONTAMINANT_LOGIT_MEAN + hierarchy.CONTAMINANT_LOGIT_SD * logit
        terms = (
            compute_log_likelihoods(scores) + log_sigmoid(-logit),
            contaminant + log_sigmoid(logit),
        )
        numpyro.factor("choices", jnp.logaddexp(*terms).sum())

    return sample_model


def run_nuts(
    sample: Sample, is_centred: bool, draw_count: int
) -> tuple[torch.Tensor, float, float]:
    """Return draws by [iteration, chain, parameter], and CPU seconds to warm up and sample."""
    import jax
    from numpyro.infer import MCMC, NUTS, init_to_median

    kernel = NUTS(build_model(sample, is_centred), init_strategy=init_to_median)
    mcmc = MCMC(
        kernel,
        num_warmup=WARM_UP_ITERATIONS,
        num_samples=draw_count,
        num_chains=CHAIN_COUNT,
        chain_method="sequential",
        progress_bar=False,
    )
    start = time.process_time()
    mcmc.warmup(jax.random.key(0))
    jax.block_until_ready(mcmc.post_warmup_state)
    warm = time.process_time()
    mcmc.run(mcmc.post_warmup_state.rng_key)
    draws = torch.tensor(np.array(mcmc.get_samples(group_by_chain=True)["parameters"]))
    return draws.transpose(0, 1).double(), warm - start, time.process_time() - warm


def compare_with_nuts(bench: Benchmark, sample: Sample) -> PopulationEstimates:
    """Check means, interval widths and the time to our effective sample size; return ours."""
    start = time.process_time()
    fit = fit_sample(sample)
    seconds, monitor = time.process_time() - start, fit.posterior.hierarchy.compute_monitored
    diagnostics = fit.diagnostics
    print(f"  ours: {seconds:.1f} CPU s, {diagnostics}", flush=True)
    runs = []
    for is_centred in (True, False):
        chains, warm_up, sampling = run_nuts(sample, is_centred, bench.options.draws)
        r_hats, sample_sizes = compute_r_hat_and_ess(monitor(chains))
        print(
            f"  NUTS, centred={is_centred}: {warm_up:.0f} + {sampling:.0f} CPU s, R-hat "
            f"{r_hats.max():.3f}, effective sample size {sample_sizes.min():.0f}",
            flush=True,
        )
        runs.append((warm_up, sampling / float(sample_sizes.min()), monitor(chains).flatten(0, 1)))
    reference, draws = min(runs, key=lambda run: run[1])[2], monitor(fit.draws)
    gaps = ((draws.mean(0) - reference.mean(0)) / reference.std(0)).abs()
    levels = torch.tensor([0.025, 0.975]).double()
    ratios = draws.quantile(levels, 0).diff(dim=0) / reference.quantile(levels, 0).diff(dim=0)
    bench.check("largest gap in means, in posterior SD", float(gaps.max()), high=MAX_MEAN_GAP)
    for name, ratio in (("smallest", ratios.min()), ("largest", ratios.max())):
        bench.check(f"{name} ratio of interval widths", float(ratio), *WIDTH_RATIOS)
    # Integration error counts against our effective sample size as sampling error does.
    sizes = {
        "sampling error only": diagnostics.effective_sample_size,
        "with integration error": 1
        / (1 / diagnostics.effective_sample_size + diagnostics.integration_error**2),
    }
    for name, size in sizes.items():
        nuts_seconds = min(warm_up + cost * size for warm_up, cost, _ in runs)
        bench.check(
            f"times sooner to ESS {size:.0f} ({name})", nuts_seconds / seconds, low=MIN_SPEED_RATIO
        )
    return summarize_population(sample, fit)
