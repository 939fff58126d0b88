"""The findings as CSV tables."""

from collections.abc import Iterable, Iterator, Sequence

from playprint.acba.explanations import Solution
from playprint.acba.findings import AcbaFindings
from playprint.acba.permutation_tests import compute_group_means
from playprint.acba.program_text import reading
from playprint.acba.programs import parse

Rows = Iterable[Sequence[object]]

_SOLUTION_COLUMNS = (
    "program", "length", "rmse", "heldout_rmse", "chance_fit", "shuffles", "proven_shortest",
    "solutions", "reading",
)  # fmt: skip


def build_tables(findings: AcbaFindings) -> dict[str, tuple[list[str], Rows]]:
    """Return the header and rows of every table of `findings` by file name, even if it is empty."""
    key, explanations = f"{findings.request.sequence_noun}_id", findings.explanations
    solutions = (
        (explanation.id, kind, program, solution.length, solution.rmse)
        for explanation in explanations
        for kind, solution in (("fittest", explanation.fittest), ("concise", explanation.concise))
        for program in solution.programs
    )
    tradeoffs = (
        (explanation.id, program, parse(program).length, rmse)
        for explanation in explanations
        for program, rmse in explanation.tradeoff
    )
    tests = (
        (c.grouping.name, d.kind, d.name, c.participant_count, d.r_squared, d.p, d.corrected_p)
        for c in findings.comparisons
        for d in c.differences
    )
    families = ((name, member) for name, family in findings.families.items() for member in family)
    repeats = (
        (row.participant, len(row.programs), row.similarity, row.within_rmse, row.between_rmse)
        for row in (findings.consistency.participants if findings.consistency else [])
    )
    test_columns = ["grouping", "kind", "pattern", "people", "explained", "p", "corrected_p"]
    repeat_columns = [
        "person_id",
        f"{findings.request.sequence_noun}s",
        "similarity",
        "own_rmse",
        "others_rmse",
    ]
    return {
        **_build_strategy_tables(findings, key),
        "programs.csv": _build_program_table(findings, key),
        "solutions.csv": ([key, "choice", "program", "length", "rmse"], solutions),
        "tradeoffs.csv": ([key, "program", "length", "rmse"], tradeoffs),
        "fitted.csv": ([key, "round", "actual", "fittest", "concise"], _iter_fitted_rows(findings)),
        "set_aside.csv": ([key, "rounds"], findings.dataset.too_short.items()),
        "patterns.csv": (["kind", "pattern", "grouping", "group", "mean"], _iter_means(findings)),
        "tests.csv": (test_columns, tests),
        "families.csv": (["family", "program"], families),
        "clusters.csv": (["clustering", "member", "cluster"], _iter_cluster_rows(findings)),
        "repeats.csv": (repeat_columns, repeats),
    }


def _build_strategy_tables(findings: AcbaFindings, key: str) -> dict[str, tuple[list[str], Rows]]:
    shared = findings.strategies
    strategies = dict(enumerate(shared.strategies if shared else [], start=1))
    rows = [
        (
            n,
            s.fraction,
            s.program.text,
            s.template.text,
            s.noise,
            reading(s.program, findings.request.target),
        )
        for n, s in strategies.items()
    ]
    constants = [
        (n, name, *pair) for n, s in strategies.items() for name, pair in s.constants.items()
    ]
    counts = [(c.count, c.score, c.standard_error) for c in (shared.count_scores if shared else [])]
    assignments = [
        [
            s.id, s.participant, int(shared.probabilities[i].argmax()) + 1, shared.programs[i].text,
            shared.heldout_rmse[i], shared.repeat_rmse[i], *shared.probabilities[i],
        ]
        for i, s in enumerate(findings.dataset.sequences)
        if shared
    ]  # fmt: skip
    assignment_columns = [
        key, "person_id", "strategy", "program", "heldout_rmse", "repeat_heldout_rmse",
        *(f"probability_{number}" for number in strategies),
    ]  # fmt: skip
    return {
        "strategies.csv": (["strategy", "share", "program", "form", "noise", "reading"], rows),
        "strategy_constants.csv": (["strategy", "constant", "mean", "sd"], constants),
        "strategy_counts.csv": (["strategies", "heldout_log_likelihood", "standard_error"], counts),
        "assignments.csv": (assignment_columns, assignments),
    }


def _build_program_table(findings: AcbaFindings, key: str) -> tuple[list[str], Rows]:
    def list_cells(s: Solution) -> list[object]:
        return [
            s.programs[0], s.length, s.rmse, s.heldout_rmse, s.shuffle_fit_fraction, s.shuffles,
            s.proven_shortest, len(s.programs), reading(s.program, findings.request.target),
        ]  # fmt: skip

    groupings = findings.dataset.groupings
    columns = [
        key, *_SOLUTION_COLUMNS, "repeat_heldout_rmse", "exact", "fittest_up_to", "exact_up_to",
        *(f"concise_{name}" for name in _SOLUTION_COLUMNS), "rounds", "person_id",
        *(g.name if g.name.lower().startswith("group") else f"group_{g.name}" for g in groupings),
    ]  # fmt: skip
    pairs = zip(findings.explanations, findings.dataset.sequences, strict=True)
    rows = [
        [
            e.id, *list_cells(e.fittest), e.repeat_heldout_rmse, e.exact, e.fittest_up_to,
            e.exact_up_to, *list_cells(e.concise), len(sequence.target), sequence.participant,
            *((g.labels if g.scores is None else g.scores)[index] for g in groupings),
        ]
        for index, (e, sequence) in enumerate(pairs)
    ]  # fmt: skip
    return columns, rows


def _iter_fitted_rows(findings: AcbaFindings) -> Iterator[Sequence[object]]:
    for e, sequence in zip(findings.explanations, findings.dataset.sequences, strict=True):
        outputs = [s.program.evaluate(sequence.variables) for s in (e.fittest, e.concise)]
        for number, *values in zip(sequence.rounds, sequence.target, *outputs, strict=True):
            yield e.id, int(number), *values


def _iter_means(findings: AcbaFindings) -> Iterator[Sequence[object]]:
    for patterns in findings.patterns.values():
        means = {("", "all"): patterns.values.mean(axis=0)}
        for grouping in findings.dataset.groupings:
            for level, values in compute_group_means(patterns, grouping).items():
                means[grouping.name, level] = values
        for index, name in enumerate(patterns.names):
            for (grouping_name, group), values in means.items():
                yield patterns.kind, name, grouping_name, group, values[index]


def _iter_cluster_rows(findings: AcbaFindings) -> Iterator[Sequence[object]]:
    clusters = findings.participant_clusters
    by_participant = {"people": clusters.clustering} if clusters else {}
    for name, clustering in (findings.program_clusters | by_participant).items():
        for member, label in zip(clustering.names, clustering.labels, strict=True):
            yield name, member, label
