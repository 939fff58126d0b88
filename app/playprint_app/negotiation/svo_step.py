"""The SVO Slider (Murphy, Ackermann and Handgraaf 2011, CC BY)."""

import random
from collections.abc import Sequence
from typing import Any, Literal

from pydantic import Field

from playprint.negotiation.simulation import STRATEGIES
from playprint.negotiation.svo import ITEMS, score_choices
from playprint_app.negotiation.messages import WORDING
from playprint_app.studies.fields import Line, Prose
from playprint_app.studies.steps.base import Cells, Columns, ExportRows, Step
from playprint_app.studies.steps.context import AnswerError, Entry, Form, StepContext, StepResult

INTRODUCTION = """\
Imagine that you are paired with another person, and that neither of you will ever learn who the \
other is. In each of six choices, pick how you would like to divide points between the two of you.

There are no right or wrong answers, and these points do not change what you are paid."""

_OTHER_PAYOFF_WEIGHTS = {"prosocial": 0.9, "proself": 0.05}
_BOT_NOISE_SD = 2


class SvoStep(Step):
    """Stores one entry with the 0-based index of the option chosen for each item."""

    label = "SVO Slider"
    purpose = "Social value orientation, from six choices (Murphy, Ackermann and Handgraaf 2011)."
    template = "negotiation/svo_step.html"
    wording = WORDING
    min_seconds = 90

    kind: Literal["svo"] = "svo"
    heading: Line = "Dividing points"
    text: Prose = Field(default=INTRODUCTION, title="Introduction")

    def get_template_values(self, context: StepContext) -> dict[str, Any]:
        return {"items": ITEMS}

    def validate_submission(self, context: StepContext, form: Form) -> StepResult:
        indices = {str(index + 1): index for index in range(len(ITEMS[0]))}
        names = [str(number) for number in range(1, len(ITEMS) + 1)]
        chosen = {name: indices.get(form.get(f"answer.{name}", "")) for name in names}
        if errors := {name: context.texts.required for name in names if chosen[name] is None}:
            raise AnswerError(errors)
        return StepResult({"choices": list(chosen.values())})

    def simulate_submission(self, context: StepContext, rng: random.Random) -> Form:
        weight, form = _OTHER_PAYOFF_WEIGHTS[STRATEGIES[sample_bot_strategy(context)]], {}
        for number, item in enumerate(ITEMS, 1):
            utilities = [own + weight * other + rng.gauss(0, _BOT_NOISE_SD) for own, other in item]
            form[f"answer.{number}"] = str(utilities.index(max(utilities)) + 1)
        return form

    def get_export_rows(self, entries: Sequence[Entry]) -> ExportRows:
        for entry in entries:
            for index, choice in enumerate(entry.data["choices"]):
                own, other = ITEMS[index][choice]
                row = {"item": f"{self.name}_{index + 1}", "question": f"SVO item {index + 1}"}
                yield entry, {**row, "answer": f"self {own}, other {other}", "score": choice + 1}

    def get_summary_columns(self) -> Columns:
        return {
            f"{self.name}_angle": "The SVO angle in degrees (Murphy, Ackermann and Handgraaf "
            "2011): 0 weighs only one's own points, 45 weighs the other's alike",
            f"{self.name}_category": "altruistic, prosocial, individualistic or competitive",
            f"{self.name}_group": "prosocial (with altruistic), or proself (the other two)",
        }

    def compute_summary(self, entries: Sequence[Entry]) -> Cells:
        orientation = score_choices(entries[-1].data["choices"])
        values = round(orientation.angle, 4), orientation.category, orientation.group
        return dict(zip(self.get_summary_columns(), values, strict=True))


def sample_bot_strategy(context: StepContext) -> str:
    """Sample a key of `STRATEGIES` from the seed in `context`, so it is equal at every step."""
    return random.Random(f"{context.participant_seed} strategy").choice(list(STRATEGIES))
