"""The findings as one self-contained HTML page, without scripts."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
import pandas as pd

from playprint.acba import figure_layout
from playprint.acba.clustering import cluster_programs
from playprint.acba.dataset import RoundSequence
from playprint.acba.findings import AcbaFindings
from playprint.acba.permutation_tests import GroupComparison, PatternDifference, compute_group_means
from playprint.acba.program_text import reading
from playprint.acba.programs import parse
from playprint.acba.report_environment import create_environment
from playprint.acba.strategies.mixture_selection import MIN_PARTICIPANTS
from playprint.acba.summary_text import describe_prediction

_MAX_SEQUENCES = 500
_MAX_PATTERNS = 8
_EXAMPLE_COUNT = 12
_DENDROGRAM_LEAVES = 20


@dataclass(frozen=True)
class PatternRow:
    """A pattern's mean over all sequences and in each group."""

    name: str
    overall: float
    by_group: list[float]


@dataclass(frozen=True)
class Followers:
    """The targets of the sequences that follow one strategy, up to their median length."""

    rounds: list[int]
    mean: list[float]
    examples: list[list[float]]


def render_report(findings: AcbaFindings) -> str:
    """Return the HTML report of `findings`."""
    environment, request, shared = create_environment(), findings.request, findings.strategies
    environment.filters |= {
        "get_program_length": lambda text: parse(text).length,
        "format_reading": lambda text: reading(parse(text), request.target),
    }
    environment.globals.update(layout=figure_layout, parse=parse)
    values = [x for sequence in findings.dataset.sequences for x in _list_values(sequence)]
    frequent = findings.patterns["family"].names if findings.patterns else []
    return environment.get_template("report.html").render(
        findings=findings,
        request=request,
        noun=request.sequence_noun,
        value=request.value_noun,
        summary=findings.summary(list_strategies=False),
        prediction=shared and describe_prediction(request, shared),
        min_participants=MIN_PARTICIPANTS,
        target_range=np.quantile(values or [0], [0.01, 0.99]),
        list_followers=lambda index: _list_followers(findings, index),
        max_rows=_MAX_SEQUENCES,
        build_pattern_rows=lambda kind: _build_pattern_rows(findings, kind),
        select_differences=_select_differences,
        dendrograms=cluster_programs(frequent[:_DENDROGRAM_LEAVES]),
    )


def _list_values(sequence: RoundSequence) -> list[float]:
    """Return the target, preceded in a negotiation by the first offer."""
    return [*sequence.variables.get("InitPropPayoff", [])[:1], *sequence.target]


def _list_followers(findings: AcbaFindings, index: int) -> Followers:
    assert findings.strategies
    probabilities = findings.strategies.probabilities[:, index]
    is_follower = probabilities >= min(0.5, probabilities.max())
    series = list(map(_list_values, compress(findings.dataset.sequences, is_follower)))
    round_count = int(np.median([len(values) for values in series]))
    mean = pd.DataFrame(dict(enumerate(values)) for values in series).mean().tolist()
    return Followers(list(range(1, round_count + 1)), mean, series[:_EXAMPLE_COUNT])


def _build_pattern_rows(findings: AcbaFindings, kind: str) -> list[PatternRow]:
    """Return the top patterns of `kind`, overall and in each group of the first grouping."""
    patterns, groupings = findings.patterns[kind], findings.dataset.groupings
    overall = patterns.values.mean(axis=0)
    groups = compute_group_means(patterns, groupings[0]).values() if groupings else []
    group_tops = {int(i) for means in groups for i in np.argsort(-means, kind="stable")[:2]}
    indices = sorted(group_tops | set(range(min(_MAX_PATTERNS, len(overall)))))
    return [PatternRow(patterns.names[i], overall[i], [g[i] for g in groups]) for i in indices]


def _select_differences(comparison: GroupComparison) -> list[PatternDifference]:
    """Return at most three differences of each kind, since hundreds can be redundant."""
    shown: list[PatternDifference] = []
    for difference in comparison.significant or comparison.differences[:3]:
        is_duplicate = any((s.name, s.means) == (difference.name, difference.means) for s in shown)
        if not is_duplicate and sum(s.kind == difference.kind for s in shown) < 3:
            shown.append(difference)
    return shown
