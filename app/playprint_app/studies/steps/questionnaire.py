"""The step that asks questions."""

import random
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from playprint_app.studies.answer_rules import Answer, AnswerDomain, DisplayRule, is_ruled_out
from playprint_app.studies.fields import Line, Prose
from playprint_app.studies.steps.base import (
    ATTENTION_COLUMN,
    Cells,
    Columns,
    DesignLoader,
    ExportRows,
    Step,
    get_unused_name,
)
from playprint_app.studies.steps.context import AnswerError, Entry, Form, StepContext, StepResult
from playprint_app.studies.steps.questions import QuestionItem, QuestionOrder, SurveyQuestion
from playprint_app.studies.steps.timed_step import TimedStep

MAX_ITEMS = 300
SECONDS_PER_ANSWER = 4
SECONDS_PER_TEXT_ANSWER = 40
BOT_ATTENTION_RATE = 0.9
# No item name starts with an underscore.
ORDERS_KEY = "_orders"
ORDER_COLUMNS = {
    "statement_position": "Where a shuffled statement was shown in its scale, from 1",
    "option_order": "Shuffled options in the order shown, by their number in the editor",
}

AGE_QUESTION = SurveyQuestion(
    type="number", name="age", text="How old are you?", low=18, high=120, required=False
)


class QuestionView(NamedTuple):
    """A question on a participant's page.

    Attributes:
        is_follow_up: Whether it has a display rule on another question of the same page.
        is_visible: Whether its display rules hold for the posted form.
        triggers: For each such rule, the name of a radio group and the values that satisfy the
            rule. It is None unless all can be stated so; the server then reveals the question.
    """

    question: SurveyQuestion
    order: QuestionOrder
    is_follow_up: bool
    is_visible: bool
    triggers: list[tuple[str, list[str]]] | None


class _ParsedForm(NamedTuple):
    values: Cells
    errors: dict[str, str]
    visible_names: set[str]


class QuestionnaireStep(TimedStep):
    """Stores one entry that maps the name of each item that was shown to its parsed answer."""

    label = "Questionnaire"
    purpose = "Choices, rating scales, numbers and free text."
    template = "studies/steps/questionnaire.html"
    grouping_title = "Questionnaires"
    min_seconds = 10

    kind: Literal["questionnaire"] = "questionnaire"
    heading: Line = "A few questions"
    text: Prose = Field(default="", title="Introduction")
    questions: tuple[SurveyQuestion, ...] = Field(
        default=(AGE_QUESTION,), min_length=1, max_length=60
    )

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        names = [item.name for _, item in self._get_items()]
        names += [question.name for question in self.questions if question.is_battery]
        if len(names) > MAX_ITEMS:
            raise ValueError(f"a questionnaire has at most {MAX_ITEMS} items; add a second one")
        if duplicate := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two questions are named {duplicate}")
        return self

    @classmethod
    def create_default(cls, name: str, design_id: str, steps: Sequence[Step]) -> Self:
        columns = [column for step in steps for column in step.get_summary_columns()]
        column = get_unused_name(AGE_QUESTION.name, columns)
        return cls(name=name, questions=(AGE_QUESTION.model_copy(update={"name": column}),))

    def estimate_seconds(self, load_design: DesignLoader) -> float:
        return super().estimate_seconds(load_design) + sum(
            SECONDS_PER_TEXT_ANSWER if question.type == "text" else SECONDS_PER_ANSWER
            for question, _ in self._get_items()
        )

    @property
    def is_conditional(self) -> bool:
        has_only_rules = not self.text and all(q.display_rules for q in self.questions)
        return super().is_conditional or has_only_rules

    def is_hidden(self, answers: Mapping[str, Answer], pending: Container[str] = ()) -> bool:
        is_empty = all(is_ruled_out(q.display_rules, answers, pending) for q in self.questions)
        return super().is_hidden(answers, pending) or (is_empty and not self.text)

    def iter_display_rules(self) -> Iterator[tuple[DisplayRule, dict[str, AnswerDomain]]]:
        yield from super().iter_display_rules()
        domains: dict[str, AnswerDomain] = {}
        for question in self.questions:
            yield from ((rule, domains) for rule in question.display_rules)
            domains = domains | question.get_answer_domains()

    def describe_procedure(self) -> list[str]:
        phrases = [phrase for q in self.questions for phrase in q.describe_procedure()]
        return super().describe_procedure() + phrases

    def list_views(self, context: StepContext, form: Form) -> Iterator[QuestionView]:
        """Yields the questions that earlier steps do not rule out, given the posted `form`."""
        visible_names, page_names = self._parse_form(context, form).visible_names, self._get_names()
        for question in self.questions:
            order, rules = _get_order(question, context), question.display_rules
            if context.answers is None:
                yield QuestionView(question, order, False, True, None)
            elif not is_ruled_out(rules, context.answers, page_names):
                page_rules = [rule for rule in rules if rule.question in page_names]
                is_visible, triggers = (
                    question.name in visible_names,
                    self._get_triggers(page_rules),
                )
                yield QuestionView(question, order, bool(page_rules), is_visible, triggers)

    def validate_submission(self, context: StepContext, form: Form) -> StepResult:
        values, errors, _ = self._parse_form(context, form)
        if errors and not context.is_timed_out:
            raise AnswerError(errors)
        shuffled = (q for q in self.questions if q.is_shuffled and q.is_shown(values))
        orders = {question.name: _get_order(question, context)._asdict() for question in shuffled}
        return StepResult({**values, ORDERS_KEY: orders} if orders else values)

    def simulate_submission(self, context: StepContext, rng: random.Random) -> Form:
        def sample_answer(question: SurveyQuestion, item: QuestionItem) -> object:
            if item == question.attention_item and rng.random() < BOT_ATTENTION_RATE:
                answer = question.attention_answer
                if question.type == "number":
                    return f"{float(answer):.17e}"
                return question.options.index(answer) + 1 if question.has_options else answer
            if question.type == "number":
                low = min(max(question.low, 0), question.high)
                return f"{min(low + rng.randint(0, 50), question.high):.17e}"
            if question.type == "text":
                return "Simulated answer"
            return rng.randint(1, len(question.options))

        return {f"answer.{item.name}": str(sample_answer(q, item)) for q, item in self._get_items()}

    def get_export_columns(self) -> Columns:
        is_shuffled = any(question.is_shuffled for question in self.questions)
        return super().get_export_columns() | (ORDER_COLUMNS if is_shuffled else {})

    def get_export_rows(self, entries: Sequence[Entry]) -> ExportRows:
        for entry in entries:
            for question in (q for q in self.questions if q.is_shown(entry.data)):
                order = entry.data.get(ORDERS_KEY, {}).get(question.name)
                for number, item in enumerate(question.items, 1):
                    answer, score = question.build_answer(item, entry.data[item.name])
                    row = {"item": item.name, "question": item.text, "answer": answer}
                    yield (
                        entry,
                        {**row, "score": score, **_get_order_cells(question, order, number)},
                    )

    def get_summary_columns(self) -> Columns:
        prefix = "Sum score, after reverse keys and empty unless all were answered, of: "
        return {q.name: prefix * q.is_battery + q.text for q in self.questions if q.type != "text"}

    def compute_summary(self, entries: Sequence[Entry]) -> Cells:
        values = entries[-1].data
        questions = (q for q in self.questions if q.type != "text" and q.is_shown(values))
        return {question.name: question.summarize_answers(values) for question in questions}

    def get_paradata_columns(self) -> Columns:
        columns = super().get_paradata_columns()
        for question in self.questions:
            if question.display_rules:
                columns[f"{question.name}_shown"] = (
                    f"1 if {question.name} was shown, 0 if a display rule hid it. If it was shown, "
                    "an empty answer means that none was given"
                )
            if item := question.attention_item:
                columns[f"{item.name}_passed"] = f"1 if they passed the attention item: {item.text}"
                columns[ATTENTION_COLUMN] = (
                    "Attention items that were answered wrongly or not at all"
                )
        return columns

    def compute_paradata(self, entries: Sequence[Entry]) -> Cells:
        values, cells = entries[-1].data, super().compute_paradata(entries)
        cells |= {
            f"{q.name}_shown": int(q.is_shown(values)) for q in self.questions if q.display_rules
        }
        passes = {
            f"{item.name}_passed": int(question.is_attentive(values[item.name]))
            for question in self.questions
            if (item := question.attention_item) and item.name in values
        }
        if passes:
            cells |= {**passes, ATTENTION_COLUMN: len(passes) - sum(passes.values())}
        return cells

    def get_answer_domains(self) -> dict[str, AnswerDomain]:
        domains = super().get_answer_domains()
        for question in self.questions:
            domains |= question.get_answer_domains()
        return domains

    def get_item_answers(self, entries: Sequence[Entry]) -> dict[str, Answer]:
        values = entries[-1].data
        return {name: a for q in self.questions for name, a in q.get_answers(values).items()}

    def _get_items(self) -> list[tuple[SurveyQuestion, QuestionItem]]:
        return [(question, item) for question in self.questions for item in question.items]

    def _get_names(self) -> set[str]:
        return {name for question in self.questions for name in question.get_answer_domains()}

    def _parse_form(self, context: StepContext, form: Form) -> _ParsedForm:
        """Parses the questions in order, so that each answer decides which later ones apply."""
        parsed, answers = _ParsedForm({}, {}, set()), dict(context.answers or {})
        page_names = self._get_names()
        for question in self.questions:
            rules = question.display_rules if context.answers is not None else ()
            if is_ruled_out(rules, answers):
                continue
            parsed.visible_names.add(question.name)
            fields = {item.name: f"answer.{item.name}" for item in question.items}
            was_displayed = any(key in form for key in (f"shown.{question.name}", *fields.values()))
            if not was_displayed and any(rule.question in page_names for rule in rules):
                parsed.errors[f"shown.{question.name}"] = context.texts.follow_up
                continue
            for name, field in fields.items():
                raw_value = form.get(field, "").replace("\r\n", "\n").strip()
                try:
                    value = question.parse_answer(raw_value, context.texts, context.language)
                except ValueError as error:
                    value, parsed.errors[name] = None, str(error)
                parsed.values[name] = value
            answers |= question.get_answers(parsed.values)
        return parsed

    def _get_triggers(self, rules: Sequence[DisplayRule]) -> list[tuple[str, list[str]]] | None:
        sources = {item.name: (q, item) for q, item in self._get_items() if q.has_options}
        triggers = []
        for rule in rules:
            if rule.question not in sources:
                return None
            question, item = sources[rule.question]
            numbers = range(1, len(question.options) + 1)
            values = [
                str(n) for n in numbers if rule.matches_answer(question.build_answer(item, n))
            ]
            triggers.append((f"answer.{item.name}", values))
        return triggers


def _get_order(question: SurveyQuestion, context: StepContext) -> QuestionOrder:
    return question.sample_order(context.create_rng(f"order {question.name}"))


def _get_order_cells(question: SurveyQuestion, order: dict[str, Any] | None, number: int) -> Cells:
    """Returns the cells of `ORDER_COLUMNS` for item `number`, given the stored `order`."""
    cells: Cells = {}
    if order and question.has_shuffled_statements:
        cells["statement_position"] = order["items"].index(number) + 1
    if order and question.has_shuffled_options:
        cells["option_order"] = " ".join(map(str, order["options"]))
    return cells
