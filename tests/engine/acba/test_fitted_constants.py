import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from benchmarks.acba_planted import sample_variables

from playprint.acba import SLIDE_CONSTANTS, Request, SearchSettings, explain, parse, search
from playprint.acba.constant_fitting import count_digits

VARIABLES = sample_variables(10, np.random.default_rng(4))
SETTINGS = SearchSettings(method="enumeration", max_length=7)


@pytest.mark.parametrize(
    "text",
    [
        "1500 - 100 * Round",
        "0.85 * PropPayoff + 30",
        "max(23.5, 41.25 - OffPayoff)",
        "max(310, 500 - 27 * Round)",
        "PropPayoff + 0.37 * (OffPayoff - MeanPropPayoff)",
        "(PropPayoff - 17.5) * (Round + 0.25)",
        "min(1.5 * OffPayoff, PropPayoff + 4.25)",
        "640 * 0.83 ^ Round",
        "19.5 + PropPayoff / (Round + 2.4)",
    ],
)
def test_search_recovers_real_constants_that_hold_on_new_rounds(text):
    planted, unseen = parse(text), sample_variables(10, np.random.default_rng(5))
    front = search(VARIABLES, planted.evaluate(VARIABLES), SETTINGS)
    assert front.is_exact and front.concise.length <= planted.length
    expected = planted.evaluate(unseen)
    assert any(np.allclose(p.evaluate(unseen), expected) for p in front.fittest.programs)


def test_listed_constants_are_the_only_ones_used():
    target = parse("0.85 * PropPayoff + 30").evaluate(VARIABLES)
    front = search(VARIABLES, target, SETTINGS.model_copy(update={"constants": SLIDE_CONSTANTS}))
    symbols = {node.symbol for fit in front.fits for node in fit.programs[0].iter_nodes()}
    assert not front.is_exact
    assert {symbol for symbol in symbols if isinstance(symbol, float)} <= set(SLIDE_CONSTANTS)


def test_concise_program_of_noisy_target_has_few_digits_at_any_scale():
    x, noise = np.arange(12.0), np.random.default_rng(0).normal(size=12)
    concise = search({"x": x}, (15_000 - 700 * x + 30 * noise).round(), SETTINGS).concise
    assert count_digits(concise.programs[0]) <= 7
    assert concise.programs[0].evaluate({"x": x}) == pytest.approx(15_000 - 700 * x, abs=30)


def test_explain_predicts_heldout_rounds_off_the_slides_scale():
    rounds, replies = np.arange(1, 10), [310, 95, 420, 260, 515, 330, 600, 455, 720]
    offers = [1400, *(1500 - 0.8 * np.array(replies[:-1]))]
    columns = {"round": rounds, "own_offer_payoff": offers, "other_offer_payoff": replies}
    table = pd.DataFrame({"negotiation_id": "n", **columns})
    (explanation,) = explain(table, Request(shuffles=2)).findings.explanations
    assert explanation.concise.programs[0] == "(1500-(0.8*OffPayoff))"
    assert explanation.concise.heldout_rmse < 1e-6


def test_kernels_run_without_a_writable_cache_directory(tmp_path):
    # A regular file in place of each directory also blocks the superuser.
    (blocked := tmp_path / "__pycache__").touch()
    (tmp_path / "script.py").write_text(
        "from playprint.acba.kernels import compile_kernel\n"
        "@compile_kernel\n"
        "def add_one(x): return x + 1\n"
        "print(add_one(1))"
    )
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    command = [sys.executable, tmp_path / "script.py"]
    assert subprocess.check_output(command, env=os.environ | variables) == b"2\n"
