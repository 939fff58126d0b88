"""Accounts for every participant who started a study, as a table and as sentences."""

from collections import Counter

from playprint.population import Findings
from playprint.population.result_tables import FindingsTable
from playprint_app.analyses.results.selection import OMISSION_REASONS
from playprint_app.analyses.results.snapshot import ResultsScope
from playprint_app.web.formatting import format_count

STATUS_PHRASES = {
    "no_consent": "declined consent",
    "failed_check": "failed the comprehension check",
    "expired": "abandoned it",
    "withdrawn": "withdrew and had their data erased",
    "active": "had not yet finished",
    "completed": "completed it",
}
_SESSION_PHRASES = STATUS_PHRASES | {
    "waiting": "were not yet due",
    "due": "were due but had not started",
    "missed": "did not return in time",
    "stopped": "were stopped before it",
    "ineligible": "had been sent away in an earlier session",
}
# An analysis by an earlier version recorded no reasons.
_REASONS = OMISSION_REASONS | {"other": ("Not analysed", "for other reasons")}


def omits_flagged(findings: Findings, scope: ResultsScope) -> bool:
    """Return whether the primary sample of `findings` is the one without flagged players."""
    return bool(scope.rules and scope.rules.flagged and findings.unflagged)


def count_outcomes(findings: Findings, scope: ResultsScope) -> dict[str, Counter[str]]:
    """Return, by condition, how many were "analysed" and how many were omitted for each reason.

    A condition's counts add up to the number of its participants who started.
    """
    attendance = {row.condition: row for row in (findings.repeated or findings).attendance}
    outcomes = {}
    for condition in attendance | scope.statuses:
        counts = outcomes[condition] = Counter(scope.omitted.get(condition))
        if row := attendance.get(condition):
            counts["flagged"] = row.flagged * omits_flagged(findings, scope)
            counts["analysed"] = row.played - counts["flagged"]
        counts["other"] = sum(scope.statuses[condition].values()) - counts.total()
    return outcomes


def summarize_attrition(findings: Findings, scope: ResultsScope) -> FindingsTable:
    """Return the table for the page, with a column for each reason that occurs."""
    outcomes = count_outcomes(findings, scope)
    reasons = [name for name in _REASONS if any(counts[name] for counts in outcomes.values())]
    return FindingsTable(
        ["Condition", "Started", *(_REASONS[name][0] for name in reasons), "Analysed"],
        [
            [condition, counts.total(), *(counts[name] for name in (*reasons, "analysed"))]
            for condition, counts in outcomes.items()
        ],
    )


def build_attrition_table(findings: Findings, scope: ResultsScope) -> FindingsTable:
    """Return the table to download, with the counts by status and by reason for omission."""
    played = {
        row.condition: (row.finished, row.flagged)
        for row in (findings.repeated or findings).attendance
    }
    rows: list[list[object]] = [
        [
            *(condition, counts.total()),
            *(scope.statuses[condition].get(status, 0) for status in STATUS_PHRASES),
            *(counts["analysed"], *played.get(condition, (0, 0))),
            *(counts[reason] for reason in _REASONS),
        ]
        for condition, counts in count_outcomes(findings, scope).items()
    ]
    columns = ["condition", "started", *STATUS_PHRASES, "analysed", "finished_game", "flagged"]
    return FindingsTable([*columns, *(f"omitted_{reason}" for reason in _REASONS)], rows)


def describe_later_sessions(scope: ResultsScope) -> list[str]:
    """Return a sentence for each later session, on how many of each condition came back."""
    sentences = []
    for number, by_condition in scope.later_sessions.items():
        totals = sum(map(Counter, by_condition.values()), Counter[str]())
        parts = [f"{totals[key]} {text}" for key, text in _SESSION_PHRASES.items() if totals[key]]
        rates = "; ".join(
            f"{name} {counts.get('completed', 0)} of {sum(counts.values())}"
            for name, counts in sorted(by_condition.items())
        )
        suffix = f" (completed: {rates})" * (len(by_condition) > 1)
        sentences.append(
            f"Of {totals.total()} invited to session {number}, {', '.join(parts)}{suffix}."
        )
    return sentences


def describe_attrition(findings: Findings, scope: ResultsScope) -> str:
    """Return the sentences of the methods paragraph that lead from enrolment to the sample."""
    statuses = sum(map(Counter, scope.statuses.values()), Counter[str]())
    parts = [f"{statuses[key]} {text}" for key, text in STATUS_PHRASES.items() if statuses[key]]
    started = format_count(statuses.total(), "participant")
    sentence = f"Of {started} who started the study, {', '.join(parts)}."
    sentence = " ".join([sentence, *describe_later_sessions(scope)])
    counts = sum(count_outcomes(findings, scope).values(), Counter[str]())
    details = {"excluded": scope.exclusion_reasons, **(scope.rules.clauses if scope.rules else {})}
    notes = {name: f" ({'; '.join(clauses)})" for name, clauses in details.items()}
    parts = [
        f"{counts[name]} {clause}{notes.get(name, '')}"
        for name, (_, clause) in _REASONS.items()
        if counts[name]
    ]
    omitted_count = counts.total() - counts["analysed"]
    whole = "those who started" if scope.later_sessions else "them"
    omissions = f" The analysis omits {omitted_count} of {whole}: {', '.join(parts)}."
    return sentence + omissions * bool(parts)
