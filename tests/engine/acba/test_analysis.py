import io
import re

import numpy as np
import pandas as pd
import pytest

from playprint.acba import Analysis, Request, explain
from playprint.acba.dataset import RoundSequence
from playprint.acba.explanations import explain_sequence
from playprint.core.tasks import finish
from playprint.negotiation.simulation import simulate_offers

FAST_REQUEST = Request(max_length=5, permutations=199)


@pytest.fixture(scope="module")
def offers():
    return simulate_offers(24, seed=3)


@pytest.fixture(scope="module")
def result(offers):
    return explain(offers, FAST_REQUEST)


def explain_series(x, target, request=FAST_REQUEST):
    x, target = np.array(x, float), np.array(target, float)
    return explain_sequence(RoundSequence("s", "p", x, {"x": x}, target), request)


def test_explain_detects_planted_group_difference(result):
    assert result.findings.comparisons[0].significant
    page = result.files["report.html"].decode()
    assert "Difference found" in page and "<h1>Offers by svo</h1>" in page
    assert page.index('id="strategies"') < page.index('id="groups"') < page.index('id="patterns"')


def test_assignments_table_matches_strategies_table(result):
    strategies, assignments = (
        pd.read_csv(io.BytesIO(result.files[f"{n}.csv"])) for n in ("strategies", "assignments")
    )
    probabilities = assignments.filter(like="probability_")
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(probabilities.mean(), strategies["share"])
    assert list(assignments["strategy"]) == list(probabilities.to_numpy().argmax(axis=1) + 1)


def test_programs_table_rmse_matches_fitted_table(result):
    programs, fitted = (
        pd.read_csv(io.BytesIO(result.files[f"{n}.csv"])) for n in ("programs", "fitted")
    )
    assert list(programs)[:4] == ["negotiation_id", "program", "length", "rmse"]
    squares = ((fitted["actual"] - fitted["fittest"]) ** 2).groupby(fitted["negotiation_id"])
    np.testing.assert_allclose(programs["rmse"], squares.mean() ** 0.5, atol=1e-9)


def test_restore_with_other_thread_count_gives_same_files(offers, result):
    first, second = (
        Analysis(FAST_REQUEST, offers, threads=1),
        Analysis(FAST_REQUEST, offers, threads=3),
    )
    for _ in range(15):
        first.advance()
    second.restore(first.checkpoint())
    assert 0 < second.progress == first.progress < 1
    assert finish(second).files == result.files


def test_checkpoint_preserves_infinite_rmse():
    table = pd.DataFrame({"x": [1, 2, 3, 5, 6, 0], "y": [30, 15, 10, 6, 5, 0]})
    request = Request(target="y", features=["x"], constants=[30], max_length=3)
    first, second = Analysis(request, table), Analysis(request, table)
    first.advance()
    second.restore(first.checkpoint())
    assert second.result().findings.explanations[0].fittest.heldout_rmse == np.inf
    assert b"undefined" in second.result().files["report.html"]


def test_heldout_rmse_excludes_heldout_rounds_from_search():
    explanation = explain_series([1, 4, 2, 8, 5, 9, 3, 6], [22, 19, 21, 15, 18, 14, 24, 21])
    assert explanation.fittest.heldout_rmse == pytest.approx(4)
    assert explanation.repeat_heldout_rmse == pytest.approx(np.sqrt((10**2 + 3**2) / 2))


def test_shuffle_fit_fraction_is_zero_for_rule_and_high_for_noise():
    x, random = np.array([1, 4, 2, 8, 5, 9, 3, 6]), np.random.default_rng(0)
    rule = explain_series(x, 23 - x).fittest
    assert (rule.shuffle_fit_fraction, rule.shuffles) == (0, 20)
    noise = [
        explain_series(x, random.integers(0, 45, 8)).fittest.shuffle_fit_fraction for _ in range(20)
    ]
    assert np.mean(noise) > 0.35


def test_concise_solution_does_not_overfit():
    x, errors = np.array([1, 14, 2, 8, 25, 19, 3, 6, 11]), [1, 0, -1, 0, 1, -1, 0, 1, -1]
    explanation = explain_series(x, 45 - x + errors, Request(shuffles=2, effort=1.5))
    assert explanation.concise.programs == ("(45-x)",)
    assert explanation.fittest.length > 3
    assert explanation.fittest.rmse < explanation.concise.rmse


def test_report_escapes_input_and_is_self_contained(offers):
    table = offers.head(48).assign(person_id=lambda t: "<script>" + t["negotiation_id"].str[-1])
    table["negotiation_id"] = "=<img src=x>" + table["negotiation_id"]
    table["group_svo"] = "<script>" + table["group_svo"]
    files = explain(table, FAST_REQUEST).files
    page = files["report.html"].decode()
    assert "&lt;img src=x&gt;" in page
    assert not re.search(r"<script|<img|https?:|url\(|@import", page)
    assert b"\n'=<img" in files["programs.csv"]


def test_report_states_when_all_sequences_are_too_short(offers):
    files = explain(offers[offers["round"] < 4]).files
    assert b"Too short to explain" in files["report.html"]
    assert [files[name].count(b"\n") for name in ("programs.csv", "set_aside.csv")] == [1, 25]


def test_explain_accepts_custom_target_and_features():
    price = np.array([3, 9, 4, 12, 7, 5])
    table = pd.DataFrame({"Auction": "a", "Last price": price, "Bid": 2 * price + 1})
    request = Request(target="Bid", features=["Last price"], sequence="auction", shuffles=0)
    programs = pd.read_csv(io.BytesIO(explain(table, request).files["programs.csv"]))
    assert programs.loc[0, ["sequence_id", "program", "rmse"]].tolist() == [
        "a",
        "(1+(2*Last_price))",
        0,
    ]
