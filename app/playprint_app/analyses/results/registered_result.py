"""Extracts the registered result from a study's findings."""

from typing import NamedTuple

from playprint.population import Findings
from playprint.population.findings import AdjustedEstimates, Interval, PopulationEstimates
from playprint.population.schedules import format_change, label_group
from playprint_app.analyses.results.attrition import omits_flagged
from playprint_app.analyses.results.settings import ResultsSettings
from playprint_app.analyses.results.snapshot import ResultsScope
from playprint_app.preregistration.document import ExclusionRules, PrimaryEstimand, ProtocolDocument
from playprint_app.web.formatting import format_count


class RegisteredResult(NamedTuple):
    """The estimate of a protocol's primary estimand.

    Attributes:
        intervals: The means or ICCs by condition, or a single interval under the key "". Empty
            if the analysis does not contain the estimand.
        participant_count: The number of participants behind the estimate.
        deviations: A sentence for each difference between the analysis and the protocol.
    """

    intervals: dict[str, Interval]
    participant_count: int
    deviations: list[str]


def find_registered_result(
    document: ProtocolDocument, findings: Findings, scope: ResultsScope
) -> RegisteredResult:
    """Return the result that `document` registers, from an analysis's `findings` and `scope`."""
    primary, rules, settings = document.primary, document.exclusions, scope.choices
    if mismatch := _find_mismatch(primary, settings):
        return RegisteredResult({}, 0, [mismatch])
    deviations = []
    if rules.clauses != (scope.rules or ExclusionRules()).clauses:
        deviations.append("This analysis applied other exclusion rules than the protocol now has.")
    if rules.unfinished != settings.only_finishers:
        verb = "keeps" if rules.unfinished else "leaves out"
        deviations.append(f"This analysis {verb} unfinished games, against the protocol.")
    excluded_count = sum(counts.get("excluded", 0) for counts in scope.omitted.values())
    if not scope.omitted:  # stored by version 0.1.0, or nobody was omitted
        excluded_count = len(settings.left_out)
    if excluded_count and not rules.other:
        excluded = format_count(excluded_count, "participant")
        deviations.append(f"This analysis excludes {excluded}, for which the protocol has no rule.")
    is_same_rule = scope.rules is not None and scope.rules.other == rules.other
    if rules.other and not (settings.rule_applied and is_same_rule):
        deviations.append("The protocol's written exclusion rule is not confirmed as applied.")
    if omits_flagged(findings, scope):
        findings = findings.select_unflagged()
        if not rules.flagged:
            deviations.append("This analysis leaves out flagged players, against the protocol.")
    elif rules.flagged and findings.flagged:
        cause = "it predates that rule" if findings.unflagged else "too few remain without them"
        deviations.append(f"This analysis keeps flagged players, against the protocol: {cause}.")
    estimates: PopulationEstimates | AdjustedEstimates = findings.everyone
    associations = findings.associations
    if primary.adjusted_for:
        adjusted = findings.everyone.adjusted
        if not adjusted or {*adjusted.covariates} != {primary.score, *primary.adjusted_for} - {
            None
        }:
            deviations.append("This analysis is not adjusted for exactly the registered scores.")
            return RegisteredResult({}, 0, deviations)
        estimates, associations = adjusted, adjusted.associations
    if primary.score:
        for row in associations:
            if (row.trait, row.covariate) == (primary.trait, primary.score):
                return RegisteredResult({"": row.correlation}, row.people, deviations)
        return RegisteredResult({}, 0, deviations)
    if primary.is_tested:
        return RegisteredResult(_find_contrast(primary, estimates), estimates.people, deviations)
    return RegisteredResult(_find_levels(primary, findings.everyone), estimates.people, deviations)


def _find_mismatch(primary: PrimaryEstimand, settings: ResultsSettings) -> str | None:
    """Return why an analysis with `settings` cannot contain `primary`, if it cannot."""
    is_same_design = primary.game.rpartition(":")[0] == settings.game.rpartition(":")[0]
    if is_same_design and bool(primary.occasions) != settings.repeated:
        verb = "treats" if settings.repeated else "does not treat"
        return f"This analysis {verb} the plays as repeated measures, against the protocol."
    if primary.game == settings.game or (is_same_design and settings.repeated):
        return None
    return "This analysis is of another game than the registered one."


def _find_levels(primary: PrimaryEstimand, fit: PopulationEstimates) -> dict[str, Interval]:
    """Return the registered trait's ICC or mean in each condition."""
    trait = primary.trait
    intervals = {row.condition: row.mean for row in fit.distributions if row.trait == trait}
    if primary.retest:
        intervals = {row.condition: row.icc for row in fit.reliabilities if row.trait == trait}
    return {name if len(intervals) > 1 else "": value for name, value in intervals.items()}


def _find_contrast(
    primary: PrimaryEstimand, fit: PopulationEstimates | AdjustedEstimates
) -> dict[str, Interval]:
    names = primary.condition, primary.baseline
    if primary.change:
        first, second = primary.change
        if primary.condition and primary.baseline:
            change = format_change(first, second)
            names = label_group(primary.condition, change), label_group(primary.baseline, change)
        elif primary.condition:
            names = label_group(primary.condition, second), label_group(primary.condition, first)
        else:
            names = second, first
    for row in fit.contrasts:
        difference, key = row.difference, (row.condition, row.baseline)
        if row.trait == primary.trait and key == names:
            return {"": difference}
        if row.trait == primary.trait and key == names[::-1]:
            low, high = -difference.high, -difference.low
            return {"": Interval(estimate=-difference.estimate, low=low, high=high)}
    return {}
