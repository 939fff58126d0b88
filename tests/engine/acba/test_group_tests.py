import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from benchmarks.acba_opponents import DESIGNS, simulate_null_study

from playprint.acba import Request, explain
from playprint.acba.dataset import Grouping, read_dataset
from playprint.acba.group_tests import compare_groups
from playprint.acba.patterns import Patterns
from playprint.acba.permutation_tests import compare_patterns
from playprint.negotiation.simulation import simulate_offers

REQUEST = Request(max_length=3, shuffles=0, permutations=199)
SAME_OFFERS = Path(__file__).with_name("same-offers-two-opponents.csv")


def run_group_test(table, request=REQUEST):
    (comparison,) = compare_groups(request, read_dataset(table, request))
    return comparison


def get_p_values(comparison):
    return {
        (difference.kind, difference.name): difference.corrected_p
        for difference in comparison.differences
    }


def build_offers(offers_by_condition, replies=None):
    """Build a table from a list of offer series per condition, with a constant reply for each."""
    return pd.DataFrame(
        {
            "negotiation_id": f"{condition}{index}",
            "round": round_number,
            "own_offer_payoff": offer,
            "other_offer_payoff": (replies or {}).get(condition, 5),
            "condition": condition,
        }
        for condition, series in offers_by_condition.items()
        for index, offers in enumerate(series)
        for round_number, offer in enumerate(offers, start=1)
    )


def sample_offers(seed, count=60):
    random = np.random.default_rng(seed)
    slopes = random.uniform(0, 4, (count, 1))
    return (45 - slopes * np.arange(8) + random.normal(size=(count, 8))).round()


def test_same_offers_with_different_replies_are_not_significant():
    result = explain(SAME_OFFERS, REQUEST)
    (comparison,) = result.findings.comparisons
    assert {difference.kind for difference in comparison.differences} >= {"value", "robustness"}
    assert set(get_p_values(comparison).values()) == {1}
    assert b"The groups got different replies" in result.files["report.html"]


def test_replies_do_not_change_the_p_values():
    table = build_offers({"a": sample_offers(0), "b": sample_offers(1) - 1}, {"a": 5, "b": 30})
    random_replies = np.random.default_rng(0).integers(0, 45, len(table))
    expected = get_p_values(run_group_test(table))
    assert min(expected.values()) < 1
    assert get_p_values(run_group_test(table.assign(other_offer_payoff=random_replies))) == expected


@pytest.mark.parametrize(
    "truncate",
    [
        lambda offers: offers[:5],
        lambda offers: offers[: 1 + (offers > 36).cumprod().sum()],
        lambda offers: offers[:2] if offers[-1] < 31 else offers,
    ],
    ids=["deadline", "opponent accepts", "set aside"],
)
def test_truncation_in_one_group_is_not_significant(truncate):
    offers = sample_offers(0)
    comparison = run_group_test(build_offers({"a": offers, "b": map(truncate, offers)}))
    assert comparison.participant_count == 120
    assert min(get_p_values(comparison).values()) > 0.5


def test_opposite_stopping_rules_are_not_significant():
    offers = sample_offers(0, count=150)
    truncated = {
        "a": [row[:2] if row[-1] < 27 else row for row in offers],
        "b": [row[:2] if row[-1] > 35 else row for row in offers],
    }
    comparison = run_group_test(build_offers(truncated, {"a": 5, "b": 30}))
    assert min(get_p_values(comparison).values()) > 0.5


def test_different_offers_are_significant_despite_opponents_and_truncation(monkeypatch):
    monkeypatch.setattr("playprint.acba.findings.find_strategies", lambda *_: None)
    conceded = [
        row[: 3 + index % 6] for index, row in enumerate(sample_offers(1) - np.arange(8) * 3)
    ]
    table = build_offers({"a": sample_offers(0), "b": conceded}, {"a": 5, "b": 30})
    result = explain(table, REQUEST)
    assert "offer 3" in [
        difference.name for difference in result.findings.comparisons[0].significant
    ]
    sentence = result.findings.summary()[-1]
    assert "also got different replies" in sentence
    number, *means = re.search(
        r"offer (\d) averages (\S+) for a and (\S+) for b", sentence
    ).groups()
    expected = table[table["round"] == int(number)].groupby("condition")["own_offer_payoff"].mean()
    assert list(map(float, means)) == pytest.approx(list(expected), abs=0.051)


def test_tested_programs_use_replies_only_if_identical():
    table = simulate_offers(48, seed=1)
    request = REQUEST.model_copy(update={"max_length": 5})
    assert any(
        "OffPayoff" in difference.name for difference in run_group_test(table, request).significant
    )
    table.loc[0, "other_offer_payoff"] += 1
    comparison = run_group_test(table, request)
    assert comparison.significant
    assert not any("OffPayoff" in difference.name for difference in comparison.differences)


@pytest.mark.parametrize("design", DESIGNS)
def test_swapped_labels_give_the_same_p_values(design):
    table = simulate_null_study(design, np.random.default_rng(0))
    swap = {"opponent 0": "opponent 1", "opponent 1": "opponent 0"}
    expected = get_p_values(run_group_test(table))
    assert expected
    assert get_p_values(run_group_test(table.replace({"condition": swap}))) == expected


def test_unequal_negotiation_counts_keep_false_positive_rate():
    random = np.random.default_rng(0)
    participants = np.repeat(np.arange(40), [1] * 10 + [5] * 30)
    grouping = Grouping("g", np.where(participants < 10, "once", "often").astype(object))
    rejection_count = 0
    for _ in range(100):
        values = (random.random((len(participants), 20)) < 0.3) * 1.0
        patterns = Patterns("test", [str(index) for index in range(20)], values)
        rejection_count += bool(
            compare_patterns([patterns], grouping, list(participants), 199, random).significant
        )
    assert rejection_count <= 10


@pytest.mark.parametrize("features_differ", [False, True])
def test_tested_programs_use_features_only_if_groups_have_similar_features(features_differ):
    random = np.random.default_rng(0)
    is_first = np.arange(240) < 120
    price, value = random.integers(0, 40, (2, 240))
    bid = np.where(is_first, price, value)
    if features_differ:
        bid, price = np.tile(bid[:120], 2), price + 50 * is_first
    table = pd.DataFrame(
        {"sequence": np.arange(240) // 6, "group": is_first * 1, "price": price, "bid": bid}
    )
    request = REQUEST.model_copy(update={"target": "bid", "features": ("price",)})
    comparison = run_group_test(table, request)
    assert comparison.inputs_differ == features_differ
    assert bool(comparison.significant) != features_differ


@pytest.mark.parametrize(("group_size", "is_too_small"), [(3, True), (12, False)])
def test_sample_is_too_small_only_if_no_result_could_be_significant(group_size, is_too_small):
    offers = sample_offers(0, 2 * group_size)
    for shift in (0, 100):
        table = build_offers({"a": offers[::2], "b": offers[1::2] + shift})
        comparison = run_group_test(table)
        assert comparison.is_too_small == is_too_small
        assert bool(comparison.significant) == bool(shift and not is_too_small)
    if is_too_small:
        result = explain(table, REQUEST)
        assert "Too few people to tell" in result.findings.summary()[-1]
        assert b"No difference found" not in result.files["report.html"]


@pytest.mark.parametrize("within", [False, True])
def test_detectable_difference_is_found_about_four_times_in_five(within):
    random = np.random.default_rng(0)
    side, participants = np.arange(60) % 2, list(np.arange(60) // (1 + within))
    grouping = Grouping("g", side.astype(str).astype(object))

    def run_test(shift):
        values = 3 * random.normal(size=(60, 8))
        values[:, 0] += shift * side
        patterns = Patterns("value", list("abcdefgh"), values)
        return compare_patterns([patterns], grouping, participants, 199, random)

    size = np.median([x for _ in range(5) if (x := run_test(0).detectable_difference)])
    assert 0.65 <= np.mean([bool(run_test(size).significant) for _ in range(60)]) <= 0.92


def test_blank_participant_and_conflicting_labels_in_a_short_negotiation_are_accepted():
    table = build_offers({"a": sample_offers(0, 4), "b": [*sample_offers(1, 4), [40, 30]]})
    table["person_id"] = table["negotiation_id"].replace("b4", "")
    table.loc[table.index[-1], "condition"] = "a"
    assert run_group_test(table).participant_count == 9
