"""Repeated measures and adjusted contrasts."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.distributions import MultivariateNormal

from playprint import Design, InputError, finish
from playprint.designs.reference_designs import create_gamble
from playprint.mdp.choice_table import get_choice_table
from playprint.players.configuration import Model
from playprint.players.priors import get_prior
from playprint.plots import populations as plots
from playprint.population import Analysis, Findings, draw_rows, read_sample, tables
from playprint.population.adaptation import adapt_samples, draw_shared_samples, redraw_samples
from playprint.population.estimates import fit_sample, summarize_adjusted, summarize_population
from playprint.population.linear_algebra import invert_matrices, reverse_dimensions
from playprint.population.reliability import compute_consistency_icc
from playprint.population.repeated_hierarchy import RepeatedHierarchy
from playprint.population.scores import to_positions

pytestmark = pytest.mark.usefixtures("short_chains")

DESIGN = Design(
    model=Model(
        planning="finite",
        blocked_moves="hidden",
        traits={"loss_aversion": {"log_uniform": (0.4, 4.5)}, "noise": 1, "lapse": 0.02},
        targets=("loss_aversion",),
    ),
    boards=tuple(create_gamble(0, 10, -loss) for loss in range(2, 22)),
)


def simulate_moves(scores, seed=0, **columns):
    """Return a moves table with a participant for each of `scores`, and their `columns`."""
    table, generator = get_choice_table(DESIGN), torch.Generator().manual_seed(seed)
    traits = get_prior(DESIGN).compute_traits(to_positions(torch.tensor(scores).float()[:, None]))
    plays = table.simulate_plays(traits, generator).rows.flatten(1).tolist()
    people = pd.DataFrame({"participant": [f"p{i}" for i in range(len(scores))], **columns})
    rows = [(f"p{i}", *move) for i, play in enumerate(plays) for move in table.get_moves(play)]
    names = ["participant", "board", "move", "row", "col", "action"]
    return pd.DataFrame(rows, columns=names).merge(people)


@pytest.fixture(scope="module")
def paired_moves():
    level, noise = np.random.default_rng(0).normal(size=(2, 24))
    before = simulate_moves(0.6 * level, 1, condition="pre")
    after = simulate_moves((0.6 * level + 0.25 + 0.1 * noise)[:-3], 2, condition="post")
    return pd.concat([after, before])


def test_inversion_matches_lapack_with_gradients():
    factors = torch.randn(5, 2, 4, 4, generator=torch.Generator().manual_seed(0)).double()
    results = []

    def invert_by_sweep(matrices):
        return map(reverse_dimensions, invert_matrices(reverse_dimensions(matrices)))

    for invert in invert_by_sweep, lambda matrices: (matrices.inverse(), matrices.logdet()):
        leaf = factors.clone().requires_grad_()
        inverses, logs = invert(leaf @ leaf.mT + torch.eye(4))
        (gradient,) = torch.autograd.grad((inverses * factors).sum() + logs.square().sum(), leaf)
        results.append((inverses, logs, gradient))
    torch.testing.assert_close(*results)


def test_evidence_matches_closed_form_for_normal_likelihoods_and_missing_occasions():
    generator = torch.Generator().manual_seed(0)
    indices = torch.tensor([(p, p % 2, t) for p in range(6) for t in range(3) if p * t != 2][:-2])
    observed, sds = torch.randn(len(indices), 2, generator=generator) / 2, torch.tensor([0.1, 0.6])

    class NormalLikelihood:
        contaminant_log_likelihoods = torch.full((len(indices),), -1e3)

        def __call__(self, scores):
            normal = torch.distributions.Normal(observed[..., None], sds[:, None])
            return normal.log_prob(scores).sum(1)

    hierarchy, likelihood = RepeatedHierarchy(2, indices), NormalLikelihood()
    draws = torch.randn(3, hierarchy.parameter_count, generator=generator).double() / 2
    posterior = draw_shared_samples(hierarchy, likelihood, draws[0], generator)
    posterior = adapt_samples(posterior, likelihood, draws[0], generator)
    posterior = redraw_samples(posterior, likelihood, draws, 8192, generator).refine_sites(draws[0])
    for parameters, actual in zip(draws, posterior.compute_log_evidence(draws).sum(1), strict=True):
        population = hierarchy.unpack(parameters)
        levels, deviations = hierarchy._compute_covariances(parameters, population)
        expected = len(indices) * torch.nn.functional.logsigmoid(-population.contaminant_logit[0])
        for participant in range(6):
            is_own = indices[:, 0] == participant
            conditions, count = hierarchy.condition_indices[is_own], int(is_own.sum())
            standard = levels[participant % 2].repeat(count, count)
            standard += torch.block_diag(*[deviations[participant % 2]] * count)
            spreads = population.spreads[conditions].flatten()
            covariance = standard * spreads.outer(spreads) + sds.square().repeat(count).diag()
            normal = MultivariateNormal(population.centres[conditions].flatten(), covariance)
            expected += normal.log_prob(observed[is_own].flatten())
        assert float(actual) == pytest.approx(float(expected), abs=0.05)


def test_condition_that_varies_within_participants_gives_paired_contrast(paired_moves):
    sample = read_sample(DESIGN, paired_moves)
    findings = Findings.model_validate_json(finish(Analysis(sample)).model_dump_json())
    (contrast,), (reliability,) = findings.everyone.contrasts, findings.everyone.reliabilities
    assert (contrast.condition, contrast.baseline, contrast.kind) == ("post", "pre", "paired")
    assert (findings.everyone.people, findings.repeated.incomplete) == (24, 3)
    assert [row.played for row in findings.attendance] == [24, 21]
    assert contrast.difference.low > 0
    assert reliability.icc.low > 0.6
    assert 0.6 < reliability.observed < 1
    assert "We kept the 3 who missed an occasion." in findings.methods

    unpaired = sample.ignore_pairing()
    wide = summarize_population(unpaired, fit_sample(unpaired)).contrasts[0].difference
    assert contrast.difference.high - contrast.difference.low < 0.6 * (wide.high - wide.low)
    assert "kind" in tables(findings)["contrasts"].columns
    assert b"post" in plots.figure("contrasts", findings)
    labels = {tuple(row[:2]) for row in draw_rows(sample, findings, 1)}
    assert {("p0", "pre"), ("p0", "post"), ("p23", "pre")} <= labels
    assert len(labels) == 45


def test_condition_by_time_finds_interaction_and_covariate_of_change():
    level, x = np.random.default_rng(1).normal(size=(2, 40))
    is_treated = np.arange(40) % 2
    columns = {"condition": np.where(is_treated, "drug", "control"), "x": x}
    before = simulate_moves(0.5 * level, 1, visit="t1", **columns)
    after = simulate_moves(0.5 * level + 0.6 * is_treated + 0.25 * x, 2, visit="t2", **columns)
    sample = read_sample(DESIGN, pd.concat([before, after]), covariates=["x"], time="visit")
    findings = finish(Analysis(sample))
    rows = {(row.condition, row.baseline): row.difference for row in findings.everyone.contrasts}
    assert rows["drug (t2 − t1)", "control (t2 − t1)"].low > 0
    assert rows["drug (t2)", "drug (t1)"].low > 0
    assert rows["control (t2)", "control (t1)"].contains(0)
    assert rows["drug (t1)", "control (t1)"].contains(0)
    assert findings.associations[1].covariate == "x (with the change t2 − t1)"
    assert findings.associations[1].correlation.low > 0
    assert [(row.condition, row.played) for row in findings.repeated.attendance] == [
        ("control", 20),
        ("drug", 20),
    ]


def test_adjusting_removes_confounded_contrast_and_proxy_association():
    noise, proxy_noise, residual = np.random.default_rng(2).normal(size=(3, 80))
    is_treated = np.arange(80) % 2
    age = noise + 1.5 * is_treated
    moves = simulate_moves(
        0.45 * age + 0.2 * residual - 0.3,
        condition=np.where(is_treated, "patients", "control"),
        age=age,
        proxy=age + 0.7 * proxy_noise,
    )
    sample = read_sample(DESIGN, moves, adjust_for=["age", "proxy"])
    fit = fit_sample(sample)
    assert summarize_population(sample, fit).contrasts[0].difference.low > 0
    fit = fit_sample(sample, samples=fit.posterior.samples, is_adjusted=True)
    adjusted = summarize_adjusted(sample, fit)
    assert adjusted.contrasts[0].difference.contains(0)
    assert adjusted.associations[0].correlation.low > 0.3
    assert adjusted.associations[1].correlation.contains(0)


def test_consistency_icc_matches_shrout_and_fleiss():
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    assert compute_consistency_icc(np.array(ratings)) == pytest.approx(0.71, abs=0.005)
    assert compute_consistency_icc(np.ones((5, 2))) is None


def test_reader_orders_occasions_and_rejects_invalid_repeats(paired_moves):
    assert read_sample(DESIGN, paired_moves, baseline="POST").schedule.occasions == ("post", "pre")
    with pytest.raises(InputError, match="baseline: later is not one of pre, post"):
        read_sample(DESIGN, paired_moves, baseline="later")
    with pytest.raises(InputError, match="line"):
        read_sample(DESIGN, pd.concat([paired_moves, paired_moves[:1]]).to_csv().encode())
    with pytest.raises(InputError, match="needs a value in every row"):
        read_sample(DESIGN, paired_moves.assign(condition=[None, *paired_moves.condition[1:]]))
    with pytest.raises(InputError, match="needs 2 to 12 values, and visit has 1"):
        read_sample(DESIGN, paired_moves.assign(visit="first"), time="visit")
