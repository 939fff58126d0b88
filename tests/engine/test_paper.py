import csv
import io
import re

import pytest

from playprint.core.tasks import finish
from playprint.designs import Design
from playprint.designs.presets import PRESETS
from playprint.designs.reference_designs import HANDMADE_GRID
from playprint.environment.boards import Board
from playprint.evaluation import scores
from playprint.paper import classifier, reproduction
from playprint.paper.classifier import classify
from playprint.paper.published import ACCURACIES, GRID, HAND_PATH, LOSSES, PaperCase
from playprint.paper.reproduction import Reproduction
from playprint.paper.results import ReproductionPlan, with_noise
from playprint.paper.trends import check_trends
from playprint.search import start, variational

# Only players who weight gains more than losses cross the negative cells.
INFORMATIVE_DESIGN = Design(
    model=PRESETS["paper"].model,
    boards=(Board(moves=15, payoffs=((1, -5, -5, -5, 2.5, 0),)),),
)


@pytest.fixture(scope="module")
def minimal_budgets():
    """Reduce every search to one variational step, and all sample sizes to the minimum."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(start, "ExactSearch", variational.VariationalSearch)
        patch.setattr(variational, "STEPS_PER_ADVANCE", 1)
        patch.setitem(variational.BUDGETS, "quick", variational.StepBudget(2, 1, 1))
        patch.setattr(reproduction, "QUICK", ReproductionPlan("quick", 2, 200, 100))
        patch.setattr(reproduction, "classify", _classify_one_epoch)
        patch.setattr(scores, "COVERAGE_PLAYERS", 2)
        yield


def _classify_one_epoch(*arguments):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(classifier, "EPOCHS", 1)
        patch.setattr(classifier, "TRAINING_SIZE", 100)
        return classify(*arguments)


@pytest.fixture(scope="module")
def files(minimal_budgets):
    return finish(Reproduction(quick=True))


def read_rows(files, name):
    return list(csv.DictReader(io.StringIO(files[name].decode("utf-8-sig"))))


def test_classifier_approaches_bayes_accuracy(minimal_budgets):
    bayes = scores.evaluate(INFORMATIVE_DESIGN, 5000).accuracy.value
    assert bayes > 0.55
    assert float(classify(INFORMATIVE_DESIGN, 5000, 0).float().mean()) == pytest.approx(
        bayes, abs=0.03
    )


def test_classifier_has_baseline_accuracy_on_pure_noise():
    accuracy = classify(with_noise(INFORMATIVE_DESIGN, 1e6), 5000, 0).float().mean()
    assert float(accuracy) == pytest.approx(1 / 3, abs=0.03)


def test_trends_hold_in_published_tables_and_fail_when_negated():
    assert all(t.holds for t in check_trends(LOSSES.__getitem__, lambda case: ACCURACIES[case][0]))
    assert not any(t.holds for t in check_trends(lambda c: -LOSSES[c], lambda c: -ACCURACIES[c][0]))


def test_tables_include_every_published_value(files):
    def read_published(*names):
        return {float(row["published"]) for name in names for row in read_rows(files, name)}

    assert read_published("table-1.csv", "table-4-loss.csv") == set(LOSSES.values())
    accuracies = read_published("table-2.csv", "table-3.csv", "table-4-accuracy.csv")
    assert accuracies == {accuracy for accuracy, _ in ACCURACIES.values()}


def test_table_entry_matches_score_of_exported_design(files):
    design = Design.from_json(files["design-grid-payoffs-diagonal-exact.json"])
    assert (design.model.prior, design.boards[0].rows, design.boards[0].slip) == (
        "diagonal",
        3,
        None,
    )
    [row] = [
        row
        for row in read_rows(files, "table-4-loss.csv")
        if (row["game"], row["prior"]) == (GRID.label, "diagonal")
    ]
    expected = scores.evaluate(design, 100, reproduction.EVALUATION_SEED)
    assert float(row["exact_information"]) == pytest.approx(expected.information.value, abs=1e-5)
    assert Design.from_json(files["design-grid-hand.json"]) == HANDMADE_GRID


def test_noise_levels_are_scored_separately(files):
    rows = [row for row in read_rows(files, "table-3.csv") if row["game"] == HAND_PATH.label]
    assert [row["noise"] for row in rows] == ["1", "1.5", "2.5"]
    assert len({(row["exact_bayes"], row["exact_classifier_200"]) for row in rows}) == 3


def test_report_is_complete_and_self_contained(files):
    page = files["report.html"].decode()
    assert (page.count("<caption>"), page.count("<img")) == (5, 6)
    assert "quick run" in page
    assert "<script" not in page and "url(" not in page
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    for kind, signature in {"svg": b"<?xml", "pdf": b"%PDF", "png": b"\x89PNG"}.items():
        assert all(files[f"figure-{n}.{kind}"].startswith(signature) for n in range(1, 7))


def test_restore_resumes_during_search(minimal_budgets):
    original, resumed = Reproduction(quick=True), Reproduction(quick=True)
    while original.stages[original.stage_index].kind != "search":
        original.advance()
    original.advance()
    resumed.restore(original.checkpoint())
    assert resumed.progress == original.progress
    for task in [original, resumed] * 3:
        task.advance()
    assert resumed.checkpoint() == original.checkpoint()
    assert resumed.results.get_accuracies(PaperCase(HAND_PATH), "hand").few
