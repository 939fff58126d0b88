"""The consent step."""

import random
from collections.abc import Sequence
from hashlib import sha256
from typing import Literal

from pydantic import Field

from playprint_app.studies.fields import Line, Prose, format_iso_time
from playprint_app.studies.steps.base import Cells, Columns, ExportRows, Step
from playprint_app.studies.steps.context import AnswerError, Entry, Form, StepContext, StepResult
from playprint_app.studies.steps.reading import TEXT_HELP

DEFAULT_TEXT = """\
We invite you to a study of how people make choices. You will play a game for points and may be \
asked some questions. It takes about $minutes [minute|minutes].

$payment

We store your choices and answers, how long they took, whether you left the window meanwhile, and \
any id that you were invited with. We store no network address and set no cookie. Data without \
that id may be shared with other researchers.

Taking part is voluntary. You can stop at any time, and erase your data with the link at the \
bottom of each page."""


class ConsentStep(Step):
    """Stores the decision with a hash of the displayed wording. Declining ends the study."""

    label = "Consent"
    exit_statuses = ("no_consent",)
    purpose = "Asks for consent, and records the wording's version and the time."
    template = "studies/steps/consent.html"
    is_default = True
    placement = "first"
    has_scores = False
    is_task = False

    kind: Literal["consent"] = "consent"
    heading: Line = "Before you start"
    text: Prose = Field(
        default=DEFAULT_TEXT, description=f"Add your contact and your ethics approval. {TEXT_HELP}"
    )
    agree: Line = Field(default="I am 18 or older and agree to take part", title="Button to agree")
    decline: Line = Field(default="I do not agree", title="Button to decline")

    def validate_submission(self, context: StepContext, form: Form) -> StepResult:
        if form.get("agrees") not in ("yes", "no"):
            raise AnswerError({"agrees": context.texts.required})
        agrees = form["agrees"] == "yes"
        wording = "\n".join([self.heading, context.format_text(self.text), self.agree])
        data = {"agrees": agrees, "version": f"v{sha256(wording.encode()).hexdigest()[:8]}"}
        return StepResult(data, "next" if agrees else "no_consent")

    def simulate_submission(self, context: StepContext, rng: random.Random) -> Form:
        return {"agrees": "yes"}

    def get_export_rows(self, entries: Sequence[Entry]) -> ExportRows:
        for entry in entries:
            agrees = entry.data["agrees"]
            answer = self.agree if agrees else self.decline
            row = {"item": self.name, "question": self.heading, "answer": answer}
            yield entry, {**row, "score": int(agrees)}

    def get_summary_columns(self) -> Columns:
        return {
            f"{self.name}_version": "A hash of the exact wording that the participant agreed to",
            f"{self.name}_time": "When the participant agreed (UTC)",
        }

    def compute_summary(self, entries: Sequence[Entry]) -> Cells:
        entry = entries[-1]
        values = entry.data["version"], format_iso_time(entry.created_at)
        summary = dict(zip(self.get_summary_columns(), values, strict=True))
        return summary if entry.data["agrees"] else {}
