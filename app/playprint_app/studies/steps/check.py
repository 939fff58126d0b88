"""A comprehension check with a limited number of attempts."""

import random
from collections.abc import Iterator, Sequence
from string import Template
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from playprint.core.schema import FrozenModel
from playprint_app.i18n.texts import Texts
from playprint_app.play.rules import RuleName, get_applicable_rules
from playprint_app.studies.fields import Line, Lines
from playprint_app.studies.steps.base import Cells, Columns, ExportRows, Step
from playprint_app.studies.steps.context import AnswerError, Entry, Form, StepContext, StepResult

# A question is asked if any of its rules applies.
RULES_BY_QUESTION: dict[str, set[RuleName]] = {
    "move": {"grid", "route", "graph"},
    "stay": {"moves", "path", "stay"},
    "blocked": {"blocked"},
    "transition": {"transitions"},
    "coin": {"coins", "gambles"},
    "lottery": {"lotteries", "cards"},
    "slip": {"slips"},
    "hidden": {"hidden"},
}


class CheckTexts(Texts, frozen=True):
    """The generated questions, as `ask_<question>` and `ask_<question>_<option>`."""

    ask_stay: str = "You are on a cell that shows +3, and you choose Stay. What do you get?"
    ask_stay_right: str = "3 points again"
    ask_stay_wrong: str = "Nothing: a cell pays only once"
    ask_stay_other: str = "6 points: staying pays double"
    ask_coin: str = "You choose a coin that shows +6 and −4. What do you get?"
    ask_coin_right: str = "Either +6 or −4, with equal chances"
    ask_coin_wrong: str = "Both, so +2"
    ask_coin_other: str = "Whichever of the two I pick"
    ask_slip: str = "You press Right on a slippery cell, and you slip. What do you get?"
    ask_slip_right: str = "The points of the cell that I am still on"
    ask_slip_wrong: str = "The points of the cell to the right"
    ask_slip_other: str = "Nothing"
    ask_bonus: str = "What decides your bonus?"
    ask_bonus_one_move: str = "One of my moves, drawn at random"
    ask_bonus_total: str = "The sum of all my moves"
    ask_bonus_best: str = "My best move"
    wrong: str = "That is not right."
    tries_left: str = "Read the rules again, then answer once more. Tries left: $number"
    ask_lottery: str = "You choose +6 with 30% and −4 with 70%. What do you get?"
    ask_lottery_right: str = "One of the two, and −4 is more likely"
    ask_lottery_wrong: str = "One of the two, with equal chances"
    ask_lottery_other: str = "Both, so +2"
    ask_move: str = "You move from +3 to −2. What do you get for that move?"
    ask_move_right: str = "−2, the points where I land"
    ask_move_wrong: str = "+3, the points where I was"
    ask_move_other: str = "Both, so +1"
    ask_transition: str = "You choose a move whose arrow to a place shows 50%. Where do you land?"
    ask_transition_right: str = "At that place half of the time, and otherwise elsewhere"
    ask_transition_wrong: str = "Always at that place, for half of its points"
    ask_transition_other: str = "Wherever I pick"
    ask_blocked: str = "You try to move into a wall or off the board. What happens?"
    ask_blocked_right: str = "I stay, and get my cell's points again"
    ask_blocked_wrong: str = "Nothing: it does not count as a move"
    ask_blocked_other: str = "I come out on the other side"
    ask_hidden: str = "Chance picks one of several numbers for you. When do you see which one?"
    ask_hidden_right: str = "Only at the very end"
    ask_hidden_wrong: str = "Straight away"
    ask_hidden_other: str = "Never, because it does not count"


class CheckQuestion(FrozenModel, title="Question"):
    """A multiple-choice question with one correct option."""

    question: Line
    right: Line = Field(title="Right answer")
    wrong: Lines = Field(title="Wrong answers", description="One per line.", min_length=1)

    @model_validator(mode="after")
    def _validate_answers(self) -> Self:
        if self.right in self.wrong:
            raise ValueError("the right answer is also among the wrong ones")
        return self


class CheckStep(Step):
    """Stores one entry per attempt, and ends the study after `tries` failed attempts."""

    label = "Comprehension check"
    exit_statuses = ("failed_check",)
    purpose = "Questions on the rules and the bonus. Failing every try ends the study."
    template = "studies/steps/check.html"
    wording = (("Practice and check", CheckTexts),)
    is_default = True
    has_scores = False
    is_task = False
    min_seconds = 45

    kind: Literal["check"] = "check"
    heading: Line = "A quick check"
    tries: Annotated[int, Field(ge=1, le=20)] = 3
    generated: bool = Field(
        default=True,
        title="Ask about the rules of the games ahead, and the bonus",
        description="Reword these questions under Wording.",
    )
    questions: tuple[CheckQuestion, ...] = Field(
        default=(), title="Your own questions", max_length=50
    )

    def get_template_values(self, context: StepContext) -> dict[str, Any]:
        previous_answers = context.entries[-1].data["answers"] if context.entries else {}
        questions = {
            name: (question.question, options, previous_answers.get(name))
            for name, question, options in self._get_questions(context)
        }
        return {
            "questions": questions,
            "tries_left": self.tries - len(context.entries),
            "instructions": _format_instructions(context),
        }

    def validate_submission(self, context: StepContext, form: Form) -> StepResult:
        answers, errors = {}, {}
        for name, question, options in self._get_questions(context):
            options_by_value = {str(number): text for number, text in enumerate(options, 1)}
            if answer := options_by_value.get(form.get(f"answer.{name}", "")):
                score = int(answer == question.right)
                answers[name] = {"question": question.question, "answer": answer, "score": score}
            else:
                errors[name] = context.texts.required
        if errors:
            raise AnswerError(errors)
        data = {"answers": answers}
        if all(answer["score"] for answer in answers.values()):
            return StepResult(data)
        return StepResult(data, "stay" if context.sequence < self.tries else "failed_check")

    def simulate_submission(self, context: StepContext, rng: random.Random) -> Form:
        return {
            f"answer.{name}": str(options.index(question.right) + 1)
            for name, question, options in self._get_questions(context)
        }

    def get_export_rows(self, entries: Sequence[Entry]) -> ExportRows:
        for entry in entries:
            for name, answer in entry.data["answers"].items():
                yield entry, {"item": name, **answer}

    def get_summary_columns(self) -> Columns:
        return {f"{self.name}_tries": "Tries at the comprehension check"}

    def compute_summary(self, entries: Sequence[Entry]) -> Cells:
        return dict.fromkeys(self.get_summary_columns(), len(entries))

    def _get_questions(
        self, context: StepContext
    ) -> Iterator[tuple[str, CheckQuestion, list[str]]]:
        """Yields the name of each question, the question, and its shuffled options."""
        questions = _generate_questions(context) if self.generated else {}
        questions |= {f"own_{n}": question for n, question in enumerate(self.questions, 1)}
        for name, question in questions.items():
            options = [question.right, *question.wrong]
            context.create_rng(name).shuffle(options)
            yield name, question, options


def _format_instructions(context: StepContext) -> str:
    """Returns the preceding instructions, with the rules and the payment if they lack them."""
    text = "\n\n".join(context.instructions)
    missing = [
        name for name in ("rules", "payment") if name not in Template(text).get_identifiers()
    ]
    return context.format_text("\n\n".join([text, *(f"${name}" for name in missing)]))


def _generate_questions(context: StepContext) -> dict[str, CheckQuestion]:
    hides_outcomes, bonus = context.presentation.hides_outcomes, context.terms.payment.bonus
    rules = get_applicable_rules(*context.upcoming_designs, hides_outcomes=hides_outcomes)
    names = (name for name, topics in RULES_BY_QUESTION.items() if not topics.isdisjoint(rules))
    answers = {name: ["right", "wrong", "other"] for name in names}
    if bonus != "none":
        answers["bonus"] = list(dict.fromkeys([bonus, "one_move", "total", "best"]))
    format_message = context.texts.format_message
    return {
        name: CheckQuestion.model_construct(
            question=format_message(f"ask_{name}"),
            right=format_message(f"ask_{name}_{right}"),
            wrong=tuple(format_message(f"ask_{name}_{other}") for other in wrong),
        )
        for name, (right, *wrong) in answers.items()
    }
