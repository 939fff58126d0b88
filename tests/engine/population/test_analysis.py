from dataclasses import replace
from itertools import islice
from pathlib import Path

import pandas as pd
import pytest
import torch

from playprint import GAMBLES, Board, Design, InputError, Move, finish, simulate
from playprint.designs.reference_designs import create_gamble
from playprint.evaluation.misspecification import simulate_valuing_totals
from playprint.mdp.choice_table import get_choice_table
from playprint.players.configuration import Model
from playprint.players.priors import get_prior
from playprint.plots import populations as plots
from playprint.population import (
    Analysis,
    Findings,
    Sample,
    analyse,
    convergence,
    draw_columns,
    draw_rows,
    likelihoods,
    read_sample,
    tables,
)
from playprint.population.agreement import estimate_agreements, pair_samples
from playprint.population.choice_check import check_choices
from playprint.population.estimates import fit_sample, summarize_associations, summarize_population
from playprint.population.scores import to_positions
from playprint.population.valuation import compare_valuations

pytestmark = pytest.mark.usefixtures("short_chains")

MODEL = Model(
    planning="finite",
    blocked_moves="hidden",
    traits={
        "loss_aversion": {"log_uniform": (0.4, 4.5)},
        "noise": {"log_uniform": (0.2, 20)},
        "lapse": 0.02,
    },
    targets=("loss_aversion",),
)
DESIGN = Design(
    model=MODEL,
    boards=tuple(
        Board(moves=3, payoffs=((0, -loss, gain),)) for gain in (3, 6) for loss in range(2, 16, 2)
    ),
)
GAMBLE_DESIGN = Design(
    model=MODEL, boards=tuple(create_gamble(0, 10, -loss) for loss in range(2, 22))
)


def draw_scores(count, seed=0):
    return torch.randn(count, 2, generator=torch.Generator().manual_seed(seed))


def simulate_sample(z, design=DESIGN, shift=(0.0, 0.0), spread=0.5, play=None, seed=1):
    """Return a sample and its true loss aversions. Odd-indexed scores are shifted by `shift`."""
    treated = torch.arange(len(z)) % 2
    positions = to_positions(
        spread * z + torch.tensor([0.3, -0.3]) + treated[:, None] * torch.tensor(shift)
    )
    table, generator = get_choice_table(design), torch.Generator().manual_seed(seed)
    traits = get_prior(design).compute_traits(positions)
    played = play(design, traits, generator) if play else table.simulate_plays(traits, generator)
    moves = {
        f"p{i}": table.get_moves(rows) for i, rows in enumerate(played.rows.flatten(1).tolist())
    }
    conditions = {name: ("control", "$busy$")[i % 2] for i, name in enumerate(moves)}
    return Sample(design, moves, conditions), traits["loss_aversion"]


def estimate_population(sample):
    return summarize_population(sample, fit_sample(sample))


@pytest.fixture(scope="module")
def study():
    z = draw_scores(60)
    sample, truth = simulate_sample(z, shift=(0.5, 0))
    worry = dict(
        zip(sample.moves, (0.6 * z[:, 0] + 0.8 * draw_scores(60, 5)[:, 0]).tolist(), strict=True)
    )
    stay_moves = [Move(board, move, 1, 1, "stay") for board in range(1, 15) for move in (1, 2, 3)]
    sample = replace(
        sample,
        moves=sample.moves | {"idler": stay_moves, "quitter": stay_moves[:4]},
        conditions=sample.conditions | dict.fromkeys(("idler", "quitter", "absent"), "control"),
        covariates={"worry": worry, "constant": dict.fromkeys(worry, 1.0)},
    )
    second = simulate_sample(z, GAMBLE_DESIGN, shift=(0.5, 0), seed=2)[0]
    return sample, second, truth, finish(Analysis(sample, second))


def test_contrast_recovers_true_difference(study):
    *_, truth, findings = study
    contrast = findings.unflagged.contrasts[0]
    assert (contrast.condition, contrast.baseline) == ("$busy$", "control")
    assert contrast.difference.low > 0
    assert contrast.difference.contains(float(truth[1::2].mean() - truth[::2].mean()))


def test_noise_difference_does_not_bias_preference_contrast():
    z = draw_scores(100).repeat_interleave(2, 0)
    preference, noise = estimate_population(simulate_sample(z, shift=(0, 1.5))[0]).contrasts
    assert preference.difference.contains(0)
    assert noise.difference.low > 0


def test_fit_recovers_population_narrower_than_prior():
    sample, truth = simulate_sample(draw_scores(300), spread=0.12)
    distribution = estimate_population(replace(sample, conditions={})).distributions[0]
    assert distribution.mean.estimate == pytest.approx(float(truth.mean()), rel=0.05)
    assert distribution.sd.estimate == pytest.approx(float(truth.std()), rel=0.33)


def test_association_is_not_attenuated_by_measurement_error():
    z = draw_scores(600)
    sample = simulate_sample(z, GAMBLE_DESIGN, shift=(0, 1.0), spread=0.3)[0]
    values = 100 + 15 * (0.7 * z[:, 0] + 0.714 * draw_scores(600, 9)[:, 0])
    sample = replace(
        sample, covariates={"x": dict(zip(sample.moves, values.tolist(), strict=True))}
    )
    preference, noise = summarize_associations(sample, "x", fit_sample(sample, "x"))
    assert preference.correlation.contains(0.7)
    assert preference.correlation.estimate == pytest.approx(0.7, abs=0.1)
    assert noise.correlation.contains(0)


def test_agreement_recovers_latent_correlation():
    z = draw_scores(200)
    first = simulate_sample(z, spread=0.3)[0]
    first_fit = fit_sample(first)
    for rho, (low, high) in (0, (-0.15, 0.15)), (0.8, (0.4, 0.75)):
        other = rho * z + (1 - rho**2) ** 0.5 * draw_scores(200, 3)
        samples = pair_samples(first, simulate_sample(other, GAMBLE_DESIGN, spread=0.3, seed=4)[0])
        fits = first_fit, fit_sample(samples[1])
        (agreement, _), diagnostics = estimate_agreements(samples, fits)
        assert diagnostics.converged
        assert agreement.correlation.contains(rho)
        assert agreement.correlation.high - agreement.correlation.low < 0.5
        assert low < agreement.observed < high


def test_swapping_labels_only_changes_signs():
    sample = simulate_sample(draw_scores(30), GAMBLE_DESIGN, shift=(0.5, 0))[0]
    swap = {"control": "$busy$", "$busy$": "control"}
    swapped = replace(sample, conditions={name: swap[c] for name, c in sample.conditions.items()})
    for first, second in zip(
        estimate_population(sample).contrasts, estimate_population(swapped).contrasts, strict=True
    ):
        assert first.difference.estimate == pytest.approx(-second.difference.estimate, abs=1e-4)
        assert first.difference.low == pytest.approx(-second.difference.high, abs=1e-4)


def test_contaminants_do_not_shift_estimates():
    sample = simulate_sample(draw_scores(60) - torch.tensor([0, 2]), GAMBLE_DESIGN)[0]
    is_accepted = torch.rand(4, 20, generator=torch.Generator().manual_seed(0)) < 0.5
    contaminants = {
        f"clicker{index}": [Move(b, 1, 1, 1, ("stay", "right")[a]) for b, a in enumerate(row, 1)]
        for index, row in enumerate(is_accepted.tolist())
    }
    conditions = sample.conditions | dict.fromkeys(contaminants, "control")
    mixed = estimate_population(
        replace(sample, moves=sample.moves | contaminants, conditions=conditions)
    )
    for clean, contaminated in zip(
        estimate_population(sample).distributions, mixed.distributions, strict=True
    ):
        width = clean.mean.high - clean.mean.low
        assert contaminated.mean.estimate == pytest.approx(clean.mean.estimate, abs=width / 6)
    assert mixed.contaminant_fraction.contains(4 / 64)


def test_fit_that_does_not_converge_gives_no_interval(monkeypatch):
    monkeypatch.setattr(convergence, "MAX_ITERATIONS", 0)
    monkeypatch.setattr(convergence, "MIN_ESS", 10**6)
    model = Model(**dict(MODEL) | {"traits": MODEL.traits | {"discount": {"uniform": (0, 1)}}})
    sample = simulate_sample(draw_scores(20), GAMBLE_DESIGN)[0]
    sample = replace(sample, design=Design(model=model, boards=GAMBLE_DESIGN.boards))
    sample = replace(sample, covariates={"x": {name: float(name[1:]) for name in sample.moves}})
    findings = finish(Analysis(sample))
    assert findings.everyone.distributions == findings.everyone.contrasts == []
    assert (findings.associations, findings.unmeasured) == ([], ("discount",))
    assert "distributions and contrasts did not converge" in findings.warnings[0]
    assert not any("left out" in warning for warning in findings.warnings)
    assert plots.list_figures(findings) == ["choices"]
    assert {row[2] for row in draw_rows(sample, findings, 1)} == {"prior"}


def test_informative_null_study_shows_no_difference_and_no_discount():
    sample = read_sample(GAMBLES, Path(__file__).with_name("null-study-moves.csv"))
    sample = sample.select(set(list(sample.moves)[::3]).__contains__)
    contrasts = estimate_population(sample).contrasts
    assert [row.trait for row in contrasts if row.difference.contains(0)] == [
        trait for trait in GAMBLES.model.ranges if trait != "discount"
    ]


def test_batched_likelihood_matches_that_of_single_plays(monkeypatch):
    sample = simulate_sample(draw_scores(5))[0]
    sample.moves["p1"] = sample.moves["p1"][:4]
    scores = draw_scores(40).view(5, 8, 2).mT
    batched = likelihoods.MovesLikelihood(sample)(scores)
    monkeypatch.setattr(likelihoods, "MIN_BATCH_SIZE", 10**6)
    torch.testing.assert_close(batched, likelihoods.MovesLikelihood(sample)(scores))


def test_compare_valuations_identifies_generating_model(study):
    assert study[-1].valuation.verdict == "each_payoff"
    # Gambles pin down the loss aversion that the longer boards then seem to lack.
    mixed = Design(model=MODEL, boards=DESIGN.boards + GAMBLE_DESIGN.boards)
    totals = simulate_sample(draw_scores(40), mixed, play=simulate_valuing_totals)[0]
    assert compare_valuations(totals).verdict == "board_total"
    assert compare_valuations(replace(totals, has_hidden_outcomes=True)) is None
    assert compare_valuations(study[1]) is None


def test_choice_check_identifies_misfitting_board():
    sample = simulate_sample(draw_scores(75), GAMBLE_DESIGN)[0]
    assert not check_choices(sample, fit_sample(sample)).poor
    for moves in list(sample.moves.values())[:30]:
        moves[17] = moves[17]._replace(action="right")
    findings = finish(Analysis(replace(sample)))
    assert [board.board for board in findings.fit.boards if board.poor] == [18]
    assert "board 18" in findings.warnings[0]


def test_attendance_and_methods_report_sample_counts(study):
    findings = study[-1]
    control = findings.attendance[0]
    assert (control.enrolled, control.played, control.finished) == (33, 32, 31)
    assert "idler" in findings.flagged
    assert findings.unflagged.people == 62 - len(findings.flagged)
    assert "62 participants (32 in control and 30 in $busy$)" in findings.methods
    assert {row.covariate for row in findings.associations} == {"worry"}
    assert "Only 60 of 62 players have a value for worry." in findings.warnings
    assert any(warning.startswith("constant is left out") for warning in findings.warnings)


def test_restored_analysis_gives_same_findings(study):
    sample = study[0].select(lambda name: len(name) < 3 or name == "idler")
    expected, task = finish(Analysis(sample)), Analysis(sample)
    while task.progress < 1:
        task.advance()
        checkpoint, task = task.checkpoint(), Analysis(sample)
        task.restore(checkpoint)
    assert Findings.model_validate_json(task.result().model_dump_json()) == expected


def test_population_draws_have_lower_error_than_prior_draws(study):
    sample, _, truth, findings = study
    draws = pd.DataFrame(draw_rows(sample, findings, 50), columns=draw_columns(findings))
    assert len(draws) == 62 * 2 * 50
    means = draws.pivot_table("loss_aversion", "participant", "under").loc[list(sample.moves)[:60]]
    errors = means.sub(truth.numpy(), axis=0).pow(2).mean()
    assert errors["population"] < errors["prior"] < truth.var()


def test_draws_under_narrow_population_are_mostly_distinct(study):
    sample, _, _, findings = study
    parameters = list(findings.everyone.parameters)
    parameters[4:6] = -3, -3  # the two traits' log spreads, after each condition's centres
    narrow = findings.everyone.model_copy(update={"parameters": parameters})
    rows = draw_rows(sample, findings.model_copy(update={"everyone": narrow}), 500)
    draws = pd.DataFrame(islice(rows, 5000), columns=draw_columns(findings))
    assert draws[draws.under == "population"].groupby("participant").noise.nunique().min() > 400


def test_findings_export_tables_and_figures(study):
    findings = study[-1]
    columns, rows = tables(findings)["contrasts"]
    first = dict(zip(columns, rows[0], strict=True))
    assert first["difference_low"] == findings.everyone.contrasts[0].difference.low
    assert plots.list_figures(findings) == list(plots.FIGURES)
    for name in plots.FIGURES:
        assert plots.figure(name, findings, "pdf").startswith(b"%PDF")


def test_read_sample_accepts_localized_participant_table():
    moves = simulate(GAMBLE_DESIGN, 4)
    participants = "Scores\n\nParticipant;Group;Age\nsim1;B;20,5\nsim2;b;NA\nsim3;A;31\nsim4;A;\n"
    sample = read_sample(
        GAMBLE_DESIGN, moves, participants.encode(), "group", ["age"], baseline="b"
    )
    assert list(sample.sizes.items()) == [("B", 2), ("A", 2)]
    assert sample.covariates == {"age": {"sim1": 20.5, "sim3": 31}}


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t.assign(condition=t.board), {}, "needs 2 to 12 values"),
        (lambda t: t.assign(condition=t.index == 1), {}, "has both False and True"),
        (lambda t: t.assign(condition=t.participant.map({"sim1": "a"})), {}, "sim2 has moves but"),
        (lambda t: t.assign(condition=t.participant == "sim1"), {}, "condition True has 1 of"),
        (lambda t: t, {"covariates": ["age"]}, "no column age"),
        (lambda t: t, {"baseline": "placebo"}, "placebo is not one of"),
        (lambda t: t[t.participant == "sim1"], {}, "at least 3 players"),
        (lambda t: t, {"second": (GAMBLES, simulate(GAMBLES, 2))}, "only 2 participants are in"),
    ],
)
def test_analyse_rejects_invalid_input(change, options, message):
    with pytest.raises(InputError, match=message):
        analyse(GAMBLE_DESIGN, change(simulate(GAMBLE_DESIGN, 6)), **options)
