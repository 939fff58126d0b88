import pytest
import torch

from playprint import GAMBLES, HANDMADE_PATH, Board, Design, InputError, evaluate
from playprint.designs import Adaptive
from playprint.designs.reference_designs import create_gamble
from playprint.evaluation.earnings import compute_earnings
from playprint.evaluation.misspecification import simulate_ignoring_slips
from playprint.evaluation.report import Report, Reporting, report
from playprint.mdp.choice_table import get_choice_table
from playprint.players.configuration import Model
from playprint.players.priors import get_prior
from playprint.plots.reports import FIGURES, figure

MODEL = Model(
    planning="finite",
    blocked_moves="hidden",
    traits={"loss_aversion": {"log_uniform": (0.4, 4.5)}, "gain_curvature": {"uniform": (0.5, 1)}},
    targets=("loss_aversion",),
)
BOARDS = (
    *(Board(moves=3, payoffs=((0, -loss, 9),), slip=((0, 0.3, 0),)) for loss in (2, 3, 5, 8)),
    create_gamble(3, 10, 0),
)
FIXED = Design(name="_$5 or $6", model=MODEL, boards=BOARDS)
ADAPTIVE = Design(model=MODEL, boards=BOARDS, adaptive=Adaptive(rounds=3, stop_at=0.4))


@pytest.fixture(scope="module")
def fixed_report():
    return report(FIXED, 2000)


def test_report_agrees_with_evaluate(fixed_report):
    score = evaluate(FIXED, 4000, seed=1).unexplained
    assert fixed_report.recovery.unexplained.value == pytest.approx(score.value, abs=4 * score.se)
    recovered = fixed_report.recovery.correlation["loss_aversion"]
    assert recovered == pytest.approx((1 - score.value) ** 0.5, abs=0.03)


def test_intervals_are_calibrated_at_every_level(fixed_report):
    calibration = fixed_report.calibration
    assert calibration.coverage["loss_aversion"].value == pytest.approx(0.9, abs=0.04)
    assert calibration.curves["loss_aversion"] == pytest.approx(calibration.levels, abs=0.07)


def test_confusion_reports_correlated_errors(fixed_report):
    assert fixed_report.recovery.confusion["loss_aversion"]["gain_curvature"] > 0.5


def test_unexplained_variance_decreases_with_moves(fixed_report):
    for curve, moves in (fixed_report.precision, 13), (fixed_report.gambles.precision, 140):
        unexplained = [point.unexplained for point in curve]
        assert (unexplained[0], curve[-1].moves) == (1, moves)
        assert unexplained == pytest.approx(sorted(unexplained, reverse=True), abs=0.01)


def test_misspecified_players_have_higher_error(fixed_report):
    model, short_sighted, *misspecified = fixed_report.robustness
    assert short_sighted.kind == "short_sighted"
    assert len(misspecified) == 4
    for trial in misspecified:
        assert trial.recovery.unexplained.value > model.recovery.unexplained.value


def test_simulate_ignoring_slips_plans_without_slips_but_applies_them():
    design = Design(model=MODEL, boards=(Board(moves=2, payoffs=((-9, 9),), slip=((1, 0),)),))
    traits = get_prior(design).compute_traits(get_prior(design).draw_points(20))
    rows = simulate_ignoring_slips(design, traits, torch.Generator().manual_seed(0)).rows.flatten(1)
    moves = [move for play in rows.tolist() for move in get_choice_table(design).get_moves(play)]
    assert {(move.col, move.action) for move in moves} == {(1, "right")}


def test_earnings_bounds_match_extreme_outcomes():
    board = Board(moves=2, payoffs=((1, (-4, 6), 7, 99),))
    earnings = compute_earnings(
        Design(model=GAMBLES.model, boards=(board, create_gamble(0, 2, -1))), [[]]
    )
    assert (earnings.lowest, earnings.highest) == (-9, 15)
    assert (earnings.lowest_move, earnings.highest_move) == (-4, 7)


def test_adaptive_report_is_unchanged_by_checkpoints():
    task = Reporting(ADAPTIVE, 100)
    while task.progress < 1:
        task.advance()
        checkpoint, task = task.checkpoint(), Reporting(ADAPTIVE, 100)
        task.restore(checkpoint)
    stored = Report.model_validate_json(task.result().model_dump_json())
    assert stored == report(ADAPTIVE, 100)
    assert stored.recovery.moves < ADAPTIVE.total_moves


@pytest.mark.usefixtures("stored_comparison")
def test_figures_compare_designs_with_different_models(fixed_report):
    reports = [fixed_report, report(HANDMADE_PATH, 100)]
    assert "ignoring_slips" not in [trial.kind for trial in reports[1].robustness]
    for name in FIGURES:
        assert b"5 or" in figure(name, reports)
    assert figure("earnings", fixed_report, "png").startswith(b"\x89PNG")
    with pytest.raises(InputError, match="no figure 'pie'"):
        figure("pie", fixed_report)
