from itertools import product

import numpy as np
import pytest
from benchmarks.acba_planted import plant_program

from playprint.acba import SLIDE_CONSTANTS, SearchSettings, enumeration, parse, search
from playprint.acba.operators import SYMBOLS
from playprint.acba.program_search import ProgramSearcher
from playprint.acba.programs import compute_rmse
from playprint.core.errors import InputError

FUNCTIONS = (np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum, np.power)
LISTED = SearchSettings(constants=SLIDE_CONSTANTS)


def enumerate_outputs(terminals, max_length):
    """Return the outputs of all programs by length, independently of the code under test."""
    outputs = {1: np.array(terminals, float)}
    for length in range(3, max_length + 1, 2):
        blocks = []
        for a, b in product(outputs, repeat=2):
            if a + b + 1 == length:
                blocks += [f(outputs[a][:, None], outputs[b]) for f in FUNCTIONS]
        for sizes in product(outputs, repeat=4):
            if sum(sizes) + 1 == length:
                picks = np.ix_(*(range(len(outputs[size])) for size in sizes))
                x, y, z, w = (outputs[size][pick] for size, pick in zip(sizes, picks, strict=True))
                blocks.append(np.where(x == 0, y, np.where(x > 0, z, w)))
        outputs[length] = np.vstack([block.reshape(-1, len(terminals[0])) for block in blocks])
    return outputs


def compute_min_errors(variables, constants, target, max_length):
    terminals = [*([c] * len(target) for c in constants), *variables.values()]
    with np.errstate(all="ignore"):
        outputs = enumerate_outputs(terminals, max_length).values()
        min_errors = [np.nanmin(np.sqrt(((block - target) ** 2).mean(axis=1))) for block in outputs]
    return np.minimum.accumulate(min_errors)


@pytest.mark.parametrize("seed", range(25))
def test_enumeration_matches_brute_force_at_every_length(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(4, 13)
    variables = {name: random.integers(-2, 4, rows) for name in "xyz"}
    target = random.integers(-3, 9, rows)
    front = search(variables, target, SearchSettings(constants=(0, 2, 5), max_length=7))
    actual = [min(fit.rmse for fit in front.fits if fit.length <= n) for n in (1, 3, 5, 7)]
    assert actual == pytest.approx(compute_min_errors(variables, (0, 2, 5), target, 7), abs=1e-6)


def test_enumeration_finds_exact_programs_of_length_nine():
    random = np.random.default_rng(0)
    variables = {"x": [-2, 0, 1, 3, 2, -1, 4, 0], "y": [1, 2, 0, -1, 3, 5, -2, 0]}
    with np.errstate(all="ignore"):
        outputs = enumerate_outputs([[3] * 8, *variables.values()], 9)[9]
    bounded = outputs[(np.abs(outputs) < 1e3).all(axis=1) & (np.abs(outputs) > 1e-2).any(axis=1)]
    settings = SearchSettings(constants=(3,), method="enumeration")
    for target in random.choice(bounded, 200):
        assert search(variables, target, settings).is_exact, target


@pytest.mark.parametrize("length", [3, 5, 7, 9])
def test_search_recovers_planted_program_and_proves_it_shortest(length):
    random = np.random.default_rng(length)
    for _ in range(4):
        planted = plant_program(length, 7, SYMBOLS, random)
        front = search(planted.variables, planted.target, LISTED)
        assert front.fittest.length <= length
        assert front.is_shortest(front.fittest)
        for program in front.fittest.programs:
            assert compute_rmse(program.evaluate(planted.variables), planted.target) < 1e-6


def test_search_keeps_all_programs_with_equal_output():
    variables = {"x": [1, 4, 9, 2, 6], "first": [45] * 5}
    front = search(variables, [44, 41, 36, 43, 39])
    assert front.fittest.programs == (parse("(45-x)"), parse("(first-x)"))


@pytest.mark.parametrize(
    ("method", "text"), [("genetic", "max(23,(34-x))"), ("both", "(((x*y)+(7*x))-(y/(x+1)))")]
)
def test_genetic_search_finds_programs_beyond_enumeration(method, text):
    random = np.random.default_rng(0)
    variables = {"x": random.integers(1, 30, 30), "y": random.integers(1, 30, 30)}
    front = search(variables, parse(text).evaluate(variables), SearchSettings(method=method))
    assert front.is_exact
    assert front.fittest.length <= parse(text).length
    assert front.exact_up_to == (1 if method == "genetic" else 9)


def test_incomplete_enumeration_is_not_proven_shortest(monkeypatch):
    arguments = {"x": [3, 1, 4, 1, 5, 9, 2]}, [2.7, 1.8, 2.8, 1.8, 2.8, 4.5, 9.0], LISTED
    assert search(*arguments).fittest_up_to == 7
    monkeypatch.setattr(enumeration, "MAX_CHECKS", -1)
    front = search(*arguments)
    assert (front.fittest_up_to, front.is_shortest(front.fittest)) == (1, False)


def test_shuffled_targets_get_the_exact_shapes_that_the_original_got():
    random = np.random.default_rng(0)
    variables = {name: random.integers(1, 30, 8).astype(float) for name in "xy"}
    searcher = ProgramSearcher(variables, SearchSettings(method="enumeration"))
    enumerated, solved = (
        parse(text).evaluate(variables) for text in ("(x+3)*(y+5)", "(x+317)*(y+509)")
    )
    for target, expected in ((enumerated, False), (solved, True)):
        front = searcher.find_front(target, random)
        assert (front.is_exact, front.fittest.length) == (True, 7)
        assert searcher.can_match(front, front.fittest, target, random)
        assert searcher.can_match(front, front.fittest, solved, random) == expected


def test_search_rejects_mismatched_lengths():
    with pytest.raises(InputError, match="one value for each target"):
        search({"x": [1, 2]}, [1, 2, 3])
