"""A complete step kind in one module: the participant guesses numbers."""

from typing import Literal

import jinja2

from playprint_app.i18n.texts import Texts
from playprint_app.studies.steps.base import EntryTable, Step
from playprint_app.studies.steps.context import AnswerError, StepResult

# Jinja accepts a compiled template wherever it accepts a file name.
TEMPLATE = jinja2.Template("""
<form method="post" action="{{ context.url }}" dir="auto">
  <input type="hidden" name="sequence" value="{{ context.sequence }}">
  <label>{{ texts.format_message("guess_prompt", number=remaining) }}<input name="guess"></label>
  {{ errors.get("guess", "") }}
</form>""")


class GuessTexts(Texts, frozen=True):
    guess_prompt: str = "Guesses left: $number"


class GuessTable(EntryTable):
    name = "guesses"
    description = "One row a guess."


class GuessStep(Step):
    label = "Guessing"
    purpose = "Asks for a few numbers."
    template = TEMPLATE
    wording = (("Guesses", GuessTexts),)
    table = GuessTable()

    kind: Literal["guess"] = "guess"
    heading: str = "Guess"
    guess_count: int = 1

    def get_template_values(self, context):
        return {"remaining": self.guess_count - len(context.entries)}

    def validate_submission(self, context, form):
        if not form.get("guess", "").isdecimal():
            raise AnswerError({"guess": context.texts.not_a_number})
        transition = "stay" if context.sequence < self.guess_count else "next"
        return StepResult({"guess": int(form["guess"])}, transition)

    def simulate_submission(self, context, rng):
        return {"guess": "50"}

    def get_export_columns(self):
        return {"guess": "The number guessed"}

    def get_export_rows(self, entries):
        return ((entry, entry.data) for entry in entries)

    def get_summary_columns(self):
        return {f"{self.name}_sum": "The sum of the guesses"}

    def compute_summary(self, entries):
        return {f"{self.name}_sum": sum(entry.data["guess"] for entry in entries)}

    def format_progress(self, entries):
        return f"{len(entries)} guessed"

    def get_monitor_card(self, entries):
        return (f"Guessed {entries[-1].data['guess']}", "most recently") if entries else None
