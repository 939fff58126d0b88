"""Predicates on a participant's answers, for display rules and for exclusion rules."""

import math
from collections.abc import Container, Iterable, Mapping
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from playprint.core.schema import FrozenModel

type AnswerValue = str | int | float | None

AnswerOperator = Literal["is not", "is", "is below", "is above"]

MAX_DISPLAY_RULES = 10


class Answer(NamedTuple):
    """The exported `value` of an item or a summary column, and its numeric `score`, if any."""

    value: AnswerValue
    score: AnswerValue


class AnswerDomain(NamedTuple):
    """The values of an answer: its `options`, if they are fixed, and whether it has a score."""

    options: tuple[str, ...] = ()
    has_score: bool = True


class AnswerRule(FrozenModel):
    """A test of the answer to `question`, which is an item or a summary column."""

    question: str
    operator: AnswerOperator
    value: Annotated[str, Field(min_length=1, max_length=500)]

    def __str__(self) -> str:
        return f"{self.question} {self.operator} “{self.value}”"

    def matches_answer(self, answer: Answer) -> bool:
        """Returns whether `answer` satisfies the rule. An empty answer "is not" any value."""
        number = _parse_number(self.value)
        if self.operator in ("is below", "is above"):
            if number is None or not isinstance(answer.score, int | float):
                return False
            return answer.score < number if self.operator == "is below" else answer.score > number
        if isinstance(answer.value, str):
            return (answer.value.casefold() == self.value.casefold()) == (self.operator == "is")
        return (answer.value is not None and answer.value == number) == (self.operator == "is")

    def find_problem(self, domain: AnswerDomain) -> str | None:
        """Returns why the rule cannot be applied to the answers in `domain`, or None."""
        if self.operator in ("is below", "is above"):
            if _parse_number(self.value) is None:
                return f"The rule on {self.question} needs a number, not “{self.value}”."
            if not domain.has_score:
                return f"{self.question} has no numeric score; use “is” or “is not”."
        elif domain.options and self.value.casefold() not in map(str.casefold, domain.options):
            return f"The answers to {self.question} are: {'; '.join(domain.options)}."
        return None


class DisplayRule(AnswerRule):
    """A requirement for showing a step or a question. An unanswered `question` never meets it."""

    question: str = Field(min_length=1, max_length=100, title="Show only if")
    operator: AnswerOperator = Field(default="is", title="Comparison")
    value: Annotated[str, Field(min_length=1, max_length=1000)] = Field(title="Answer or number")


DisplayRules = Annotated[tuple[DisplayRule, ...], Field(max_length=MAX_DISPLAY_RULES)]


def is_ruled_out(
    rules: Iterable[DisplayRule], answers: Mapping[str, Answer], pending: Container[str] = ()
) -> bool:
    """Evaluates display rules.

    Args:
        rules: The rules, all of which must hold.
        answers: The answers so far, by name.
        pending: The names of answers that are still to come. Their rules are not evaluated.

    Returns:
        Whether a rule fails.
    """
    for rule in (rule for rule in rules if rule.question not in pending):
        answer = answers.get(rule.question)
        if answer is None or answer.value is None or not rule.matches_answer(answer):
            return True
    return False


def format_rules(rules: Iterable[DisplayRule]) -> str:
    """Describes the conjunction of `rules`."""
    return f"only if {' and '.join(map(str, rules))}"


def _parse_number(text: str) -> float | None:
    try:
        return number if math.isfinite(number := float(text)) else None
    except ValueError:
        return None
