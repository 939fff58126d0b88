"""Validates a protocol's exclusion rules, and applies them to participants."""

import math

from playprint.core.errors import InputError
from playprint_app.preregistration.document import ExclusionRules
from playprint_app.studies.answer_rules import AnswerRule
from playprint_app.studies.branching import collect_answers, list_answer_domains
from playprint_app.studies.monitoring.records import ParticipantRecord
from playprint_app.studies.protocol import Protocol


def list_answers(protocol: Protocol) -> dict[str, tuple[str, ...]]:
    """Return the options, if any, of each item and column of `protocol` that a rule can name."""
    return {name: domain.options for name, domain in list_answer_domains(protocol.steps).items()}


def validate_answer_rule(protocol: Protocol, rule: AnswerRule) -> None:
    """Raise `InputError` if `rule` names a question or an option that `protocol` does not have."""
    domain = list_answer_domains(protocol.steps).get(rule.question)
    if domain is None:
        raise InputError(f"This study has no question named {rule.question}.")
    if problem := rule.find_problem(domain):
        raise InputError(problem)


def find_violation(record: ParticipantRecord, rules: ExclusionRules) -> str | None:
    """Return the first kind of rule that excludes `record`: "answer", "duration" or "timing".

    A question that was never shown or submitted matches no rule.
    The duration is known only for real participants who completed the study.
    """
    answers = collect_answers(record.steps, record.entries) if rules.answers else {}
    if any(r.question in answers and r.matches_answer(answers[r.question]) for r in rules.answers):
        return "answer"
    if record.status == "completed" and record.row.kind != "bot" and record.seconds is not None:
        low, high = rules.min_minutes or 0, rules.max_minutes or math.inf
        if not low <= record.seconds / 60 <= high:
            return "duration"
    flags = {flag for game in record.games.values() for flag in game.flags}
    return None if flags.isdisjoint(rules.timing_flags) else "timing"
