from dataclasses import replace

import numpy as np
import pytest
from benchmarks.acba_strategies import compute_accuracy, simulate_strategies
from scipy.stats import multivariate_t, ttest_1samp

from playprint.acba import Request, parse
from playprint.acba.dataset import read_dataset
from playprint.acba.paired import compute_paired_difference
from playprint.acba.strategies.components import ComponentFitter
from playprint.acba.strategies.discovery import find_strategies, predict_heldout_rounds
from playprint.acba.strategies.forms import INTERCEPT, StrategyForm
from playprint.acba.strategies.mixture_selection import fit_mixture
from playprint.negotiation.simulation import simulate_offers


def simulate_sequences(names, count):
    offers = simulate_strategies(names, count, np.random.default_rng(0))
    return offers, read_dataset(offers, Request()).sequences


def test_two_strategies_are_separated_and_beat_repeating():
    offers, sequences = simulate_sequences(["schedule", "mirror"], 36)
    shared = find_strategies(sequences)
    assert compute_accuracy(offers, shared.probabilities) >= 0.9
    assert {strategy.template.text for strategy in shared.strategies} == {
        "(a+(b*Round))",
        "max(b,(a-OffPayoff))",
    }
    assert shared.heldout_difference.high < 0


def fit_templates(offers):
    fitter = ComponentFitter(read_dataset(offers, Request()).sequences)
    components = fit_mixture(fitter, np.random.default_rng(0))[0].components
    return sorted(component.form.instantiate("abc").text for component in components)


def test_overlapping_strategies_of_different_forms_are_separated():
    offers = simulate_strategies(["decay", "reciprocate"], 120, np.random.default_rng(0), 0.7)
    assert fit_templates(offers) == [
        "(PropPayoff+(a*(OffPayoff-PropPayoff)))",
        "(a+(b*PropPayoff))",
    ]


def test_one_form_is_split_only_if_its_constants_form_separate_clusters():
    offers = simulate_sequences(["hold"], 120)[0]
    assert fit_templates(offers) == ["a"]
    offers["own_offer_payoff"] += 40 * (offers["negotiation_id"] % 2) * (offers["round"] > 1)
    assert fit_templates(offers) == ["a", "a"]


def test_one_strategy_with_individual_constants_is_not_split():
    (strategy,) = find_strategies(simulate_sequences(["schedule"], 30)[1]).strategies
    assert strategy.constants["b"][0] == pytest.approx(-2.25, abs=0.3)
    assert strategy.noise == pytest.approx(1, abs=0.3)


def test_heldout_predictions_do_not_depend_on_the_offers_that_they_predict():
    sequences = simulate_sequences(["schedule", "hold"], 18)[1]
    sequences[1] = replace(sequences[1], participant=sequences[0].participant)

    def predict_first_participant(last_changes):
        changes = np.concatenate([np.zeros(5), last_changes])
        changed = [replace(s, target=s.target + changes) for s in sequences[:2]]
        return np.array(predict_heldout_rounds(changed + sequences[2:], 0)[:2])

    expected = predict_first_participant([0, 0])
    np.testing.assert_array_equal(predict_first_participant([0, 50.5]), expected)
    np.testing.assert_array_equal(predict_first_participant([50.5, 50.5])[:, 0], expected[:, 0])


def test_floor_that_applies_only_in_heldout_rounds_is_predicted():
    offers = simulate_offers(64).query("strategy == 'max(23,(34-OffPayoff))'")
    sequences = read_dataset(offers, Request()).sequences
    assert all(s.variables["OffPayoff"][:5].max() <= 34 - 23 for s in sequences)
    np.testing.assert_allclose(predict_heldout_rounds(sequences, 0), 23, atol=1.5)


def test_marginal_likelihood_matches_multivariate_t():
    sequences = simulate_sequences(["schedule"], 8)[1]
    fitter = ComponentFitter(sequences)
    component, _ = fitter.fit(StrategyForm((INTERCEPT, parse("Round"))), np.ones(8), 10)
    design = np.column_stack([np.ones(7), sequences[0].rounds])
    scale = design @ component.covariance @ design.T + component.variance * np.eye(7)
    expected = multivariate_t(design @ component.mean, scale, 6).logpdf(
        [s.target for s in sequences]
    )
    np.testing.assert_allclose(fitter.score(component, np.arange(8))[0], expected)


def test_missing_replies_and_constant_offers_give_finite_results():
    offers = simulate_sequences(["hold"], 6)[0].assign(own_offer_payoff=30.0)
    offers.loc[offers["round"] < 3, "other_offer_payoff"] = np.nan
    shared = find_strategies(read_dataset(offers, Request()).sequences)
    assert [strategy.program.text for strategy in shared.strategies] == ["30"]
    np.testing.assert_allclose(shared.heldout_rmse, 0, atol=1e-3)


def test_paired_interval_counts_each_participant_once():
    differences = np.array([0.5, -1, 2, 0.3, 1.1])
    interval = compute_paired_difference(differences.repeat(3), list(np.arange(5).repeat(3)))
    expected = ttest_1samp(differences, 0).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(expected)
