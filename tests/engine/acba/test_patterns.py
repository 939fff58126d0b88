import numpy as np
import pytest

from playprint.acba import parse
from playprint.acba.clustering import (
    cluster_programs,
    compute_expression_distance,
    compute_terminal_distance,
    compute_tree_edit_distance,
)
from playprint.acba.dataset import Grouping, RoundSequence
from playprint.acba.explanations import Solution
from playprint.acba.participants import cluster_participants, compute_consistency
from playprint.acba.patterns import Patterns, SolutionSet
from playprint.acba.permutation_tests import compare_patterns


def build_solution_set(*pairs):
    """Build a set from (participant, tied programs) pairs, each target from the first program."""
    x, sequences, solutions = np.array([1.0, 2, 3, 4]), [], []
    variables = {"x": x, "y": x**2}
    for index, (participant, programs) in enumerate(pairs):
        first = parse(programs[0])
        sequences.append(
            RoundSequence(str(index), participant, x, variables, first.evaluate(variables))
        )
        solutions.append(Solution.model_construct(programs=programs, length=first.length, rmse=0))
    return SolutionSet(sequences, solutions)


def test_pattern_means_match_known_values():
    solved = build_solution_set(("a", ["(x+x)", "(2*x)"]), ("b", ["(2*x)"]), ("c", ["(1+(2*x))"]))
    means = {
        p.kind: dict(zip(p.names, p.values.mean(0), strict=True)) for p in solved.compute_patterns()
    }
    assert means["characteristic"]["solutions"] == pytest.approx(4 / 3)
    assert means["characteristic"]["length"] == pytest.approx(11 / 3)
    assert means["program"]["(2*x)"] == pytest.approx(1.5 / 3)
    assert means["sub-program"]["(2*x)"] == pytest.approx(2.5 / 3)
    assert means["combination"]["(2*x) & 1"] == pytest.approx(1 / 3)
    assert "(2*x) & x" not in means["combination"]
    assert means["family"]["(2*x)"] == pytest.approx(2 / 3)
    assert solved.families["(2*x)"] == ["(2*x)", "(x+x)"]
    assert means["robustness"]["(2*x)"] == pytest.approx(-1 / 3)


def test_distances_match_known_values():
    first, second = parse("max(23,(34-x))"), parse("(45-x)")
    assert (
        compute_tree_edit_distance(first, second) == compute_tree_edit_distance(second, first) == 3
    )
    assert compute_tree_edit_distance(parse("((a+b)*c)"), parse("(a+(b*c))")) == 3
    assert compute_tree_edit_distance(parse("(a?b:c:d)"), parse("((a+b)-(c+d))")) == 3
    assert compute_terminal_distance(first, second) == 1 - 1 / 4
    assert compute_expression_distance(first, second) == 1 - 1 / 7


def test_cluster_programs_groups_similar_programs():
    texts = ["max(23,(34-x))", "max(23,(45-x))", "(y/(z*2))", "(y/(z*3))"]
    for clustering in cluster_programs(texts).values():
        a, b, c, d = clustering.labels
        assert a == b != c == d


def test_consistency_is_significant_only_for_repeated_strategies():
    programs = ["(1+x)", "(2*y)", "7", "(3-x)", "(y/5)", "11"]
    consistent = build_solution_set(*((text, [text]) for text in programs * 2))
    inconsistent = build_solution_set(
        *((str(i // 2), [text]) for i, text in enumerate(programs * 2))
    )
    result = compute_consistency(consistent, np.random.default_rng(0))
    assert result.p < 0.01
    assert result.similarity == pytest.approx(1)
    assert result.participants[0].within_rmse == 0
    assert compute_consistency(inconsistent, np.random.default_rng(0)).p > 0.5


def test_cluster_participants_groups_equal_solutions():
    result = cluster_participants(
        build_solution_set(*zip("abcd", [["(1+x)"], ["y"]] * 2, strict=True))
    )
    a, b, c, d = result.clustering.labels
    assert a == c != b == d


def run_comparison(values, labels, participants, random, scores=None, grouping_count=1):
    patterns = Patterns("test", [str(n) for n in range(values.shape[1])], values)
    grouping = Grouping("g", np.array(labels, object), scores)
    return compare_patterns([patterns], grouping, list(participants), 199, random, grouping_count)


@pytest.mark.parametrize("design", ["between", "within", "score"])
def test_compare_patterns_detects_only_planted_pattern(design):
    random = np.random.default_rng(0)
    side = np.arange(80) % 2
    participants = np.arange(80) // 2 if design == "within" else np.arange(80)
    values = random.normal(size=(80, 30))
    values[:, 7] += 2 * side + (
        50 * random.normal(size=40)[participants] if design == "within" else 0
    )
    scores = side + random.random(80) if design == "score" else None
    result = run_comparison(values, side.astype(str), participants, random, scores)
    assert [difference.name for difference in result.significant] == ["7"]
    assert result.is_within_participants == (design == "within")


@pytest.mark.parametrize("within", [False, True])
def test_compare_patterns_keeps_false_positive_rate_with_repeated_measures(within):
    random, participants, rejection_count = np.random.default_rng(0), np.arange(80) // 4, 0
    labels = ((np.arange(80) if within else participants) % 2).astype(str)
    for _ in range(200):
        values = random.normal(size=(20, 50))[participants] + 0.1 * random.normal(size=(80, 50))
        rejection_count += bool(run_comparison(values, labels, participants, random).significant)
    assert 2 <= rejection_count <= 17


def test_corrected_p_scales_with_grouping_count():
    values, labels = np.arange(1.0, 21)[:, None], ["a"] * 10 + ["b"] * 10
    result = run_comparison(values, labels, range(20), np.random.default_rng(0), grouping_count=3)
    assert result.differences[0].corrected_p == pytest.approx(3 / 200)
