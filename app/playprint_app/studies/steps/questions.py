"""Questions of four types, with reverse keys, sum scores, random orders and attention items."""

import random
import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from playprint.core.errors import InputError
from playprint.core.schema import FrozenModel, create_omittable_field
from playprint_app.studies.answer_rules import (
    Answer,
    AnswerDomain,
    DisplayRule,
    DisplayRules,
    format_rules,
)
from playprint_app.studies.fields import Line, Lines, Name, use_labels
from playprint_app.studies.messages import PageTexts
from playprint_app.studies.steps.base import Cell
from playprint_app.studies.steps.numbers import parse_number
from playprint_app.web.formatting import format_number

REVERSE_KEY_PATTERN = re.compile(r"\s*\(R\)$", re.IGNORECASE)
MAX_ANSWER_LENGTH = 5000
MAX_NUMBER = 1e12
_SCORED_TYPES = ("scale", "number")

type ItemValues = Mapping[str, Cell]
"""The results of `SurveyQuestion.parse_answer` by item name. It lacks items that were not shown."""


class QuestionOrder(NamedTuple):
    """The 1-based numbers of a question's items and options, in the order shown."""

    items: list[int]
    options: list[int]


class QuestionItem(NamedTuple):
    """One input of a question: the question itself, or one statement of a battery."""

    name: str
    text: str
    is_reversed: bool


class SurveyQuestion(FrozenModel, title="Question"):
    """A question of one of four types. A scale with `statements` is a battery."""

    type: Annotated[
        Literal["choice", "scale", "number", "text"],
        use_labels(choice="One choice", scale="Rating scale", number="A number", text="Free text"),
    ] = "choice"
    name: Name = Field(title="Name in the data")
    text: Line = Field(title="Question")
    options: Lines = Field(
        default=(), description="One per line. A scale's points are scored 1, 2, 3 and so on."
    )
    statements: Lines = Field(
        default=(),
        description="To rate several on this scale, give one a line. End a line with (R) to "
        "reverse its key. Their sum is exported under the question's name.",
    )
    low: float = Field(default=-MAX_NUMBER, ge=-MAX_NUMBER, title="Lowest allowed")
    high: float = Field(default=MAX_NUMBER, le=MAX_NUMBER, title="Highest allowed")
    required: bool = Field(default=True, title="An answer is required")
    shuffle_statements: bool = create_omittable_field(False, title="Shuffle the statements")
    option_order: Annotated[
        Literal["fixed", "shuffled", "shuffled_except_last"],
        use_labels(
            fixed="As listed", shuffled="Shuffled", shuffled_except_last="Shuffled, except the last"
        ),
    ] = create_omittable_field("fixed", title="Order of the options")
    attention_answer: str = create_omittable_field(
        "",
        max_length=1000,
        title="Attention item: the answer that passes",
        description="Failing is recorded and ends nothing. A protocol can exclude those who fail.",
    )
    attention_statement: Annotated[int, Field(ge=1)] | None = create_omittable_field(
        title="Attention item: its statement",
        description="The number of its line. It is left out of the sum.",
    )
    display_rules: DisplayRules = create_omittable_field(())

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.has_options and len(self.options) < 2:
            raise ValueError("give at least two options, one a line")
        if self.low > self.high:
            raise ValueError("the lowest allowed number is above the highest")
        return self

    @model_validator(mode="after")
    def _validate_attention_item(self) -> Self:
        if not self.attention_answer:
            if self.attention_statement and self.is_battery:
                raise InputError("fill this in for an attention item", ("attention_answer",))
            return self
        if self.is_battery and not 1 <= (self.attention_statement or 0) <= len(self.statements):
            raise InputError(f"enter 1 to {len(self.statements)}", ("attention_statement",))
        if self.has_options and self.attention_answer not in self.options:
            raise InputError("give one of the options", ("attention_answer",))
        if self.type == "number" and not re.fullmatch(r"-?\d+(\.\d+)?", self.attention_answer):
            raise InputError("enter a number", ("attention_answer",))
        return self

    @property
    def has_options(self) -> bool:
        return self.type in ("choice", "scale")

    @property
    def has_shuffled_statements(self) -> bool:
        return self.shuffle_statements and self.is_battery

    @property
    def has_shuffled_options(self) -> bool:
        return self.option_order != "fixed" and self.has_options

    @property
    def is_shuffled(self) -> bool:
        return self.has_shuffled_statements or self.has_shuffled_options

    @property
    def attention_item(self) -> QuestionItem | None:
        """The item that `attention_answer` applies to, if that is set."""
        number = self.attention_statement if self.is_battery else None
        return self.items[(number or 1) - 1] if self.attention_answer else None

    @property
    def items(self) -> list[QuestionItem]:
        texts = {self.name: self.text}
        if self.is_battery:
            texts = {f"{self.name}_{n}": text for n, text in enumerate(self.statements, 1)}
        if self.type != "scale":
            return [QuestionItem(self.name, self.text, False)]
        return [
            QuestionItem(n, REVERSE_KEY_PATTERN.sub("", t), bool(REVERSE_KEY_PATTERN.search(t)))
            for n, t in texts.items()
        ]

    @property
    def is_battery(self) -> bool:
        return self.type == "scale" and bool(self.statements)

    def parse_answer(self, raw_value: str, texts: PageTexts, language: str) -> Cell:
        """Validates the answer to one item.

        Args:
            raw_value: The posted value, stripped of whitespace.
            texts: The error messages in the participant's language.
            language: The code of that language.

        Returns:
            A 1-based option index, a number or a text; None for a skipped optional item.

        Raises:
            ValueError: If `raw_value` is invalid, with the message for the participant.
        """
        if not raw_value:
            if self.required:
                raise ValueError(texts.required)
            return None
        if self.type == "text":
            if len(raw_value) > MAX_ANSWER_LENGTH:
                raise ValueError(texts.format_message("too_long", number=MAX_ANSWER_LENGTH))
            return raw_value
        if self.type == "number":
            if not self.low <= (value := parse_number(raw_value, language, texts)) <= self.high:
                low, high = format_number(self.low), format_number(self.high)
                raise ValueError(texts.format_message("out_of_range", low=low, high=high))
            return value if value % 1 else int(value)
        if raw_value not in map(str, range(1, len(self.options) + 1)):
            raise ValueError(texts.required)
        return int(raw_value)

    def format_answer(self, value: Cell) -> Cell:
        """Converts an answer to its exported form.

        Args:
            value: A result of `parse_answer`.

        Returns:
            The option's text for an option index, and otherwise `value`.
        """
        return self.options[value - 1] if self.has_options and isinstance(value, int) else value

    def compute_score(self, item: QuestionItem, value: Cell) -> float | None:
        """Scores the answer to one item.

        Args:
            item: One of `items`.
            value: A result of `parse_answer`.

        Returns:
            The score after any reverse key; None for a choice, a text or a skipped item.
        """
        if self.type not in _SCORED_TYPES or not isinstance(value, int | float):
            return None
        return len(self.options) + 1 - value if item.is_reversed else value

    def summarize_answers(self, values: ItemValues) -> Cell:
        """Computes the question's cell in the participants table.

        Args:
            values: The values of at least this question's items.

        Returns:
            A choice's text, or the sum of the item scores; None if an item was skipped.
        """
        if self.type == "choice":
            return self.format_answer(values[self.name])
        omitted = self.attention_item if self.is_battery else None
        scores = [self.compute_score(i, values[i.name]) for i in self.items if i != omitted]
        return None if None in scores else sum(filter(None, scores))

    def is_shown(self, values: ItemValues) -> bool:
        """Returns whether the participant who submitted `values` was shown the question."""
        return (f"{self.name}_1" if self.is_battery else self.name) in values

    def get_answer_domains(self) -> dict[str, AnswerDomain]:
        """Returns the domain of each item, and that of a battery's sum."""
        domain = AnswerDomain(self.options if self.has_options else (), self.type in _SCORED_TYPES)
        return {self.name: AnswerDomain()} | {item.name: domain for item in self.items}

    def build_answer(self, item: QuestionItem, value: Cell) -> Answer:
        """Converts the `value` of `item`, a result of `parse_answer`, to what rules test."""
        return Answer(self.format_answer(value), self.compute_score(item, value))

    def get_answers(self, values: ItemValues) -> dict[str, Answer]:
        """Returns the answers for `get_answer_domains` in `values`, or {} if it was not shown."""
        if not self.is_shown(values):
            return {}
        total = self.summarize_answers(values)
        answers = {item.name: self.build_answer(item, values[item.name]) for item in self.items}
        return {self.name: Answer(total, total)} | answers

    def is_attentive(self, value: Cell) -> bool:
        """Returns whether `value`, a result of `parse_answer`, equals `attention_answer`."""
        rule = DisplayRule(question=self.name, value=self.attention_answer)
        return rule.matches_answer(Answer(self.format_answer(value), None))

    def sample_order(self, rng: random.Random) -> QuestionOrder:
        """Draws from `rng` the order in which one participant sees the items and options."""
        items = list(range(1, len(self.items) + 1))
        options = list(range(1, len(self.options) + 1))
        if self.shuffle_statements:
            rng.shuffle(items)
        if self.has_shuffled_options:
            count = len(options) - (self.option_order == "shuffled_except_last")
            options[:count] = rng.sample(options[:count], count)
        return QuestionOrder(items, options)

    def describe_procedure(self) -> list[str]:
        """Returns a phrase for each display rule, random order and attention item."""
        phrases = [f"{self.name} {format_rules(self.display_rules)}"] if self.display_rules else []
        if self.has_shuffled_statements:
            phrases.append(f"statements of {self.name} shuffled")
        if self.has_shuffled_options:
            phrases.append(f"options of {self.name} shuffled")
        if item := self.attention_item:
            phrases.append(f"attention item {item.name}, passed by “{self.attention_answer}”")
        return phrases
