"""Steps that display a text and collect no answer."""

from typing import Literal

from pydantic import Field

from playprint_app.studies.fields import Line, Prose
from playprint_app.studies.steps.timed_step import TimedStep

TEXT_HELP = (
    "Write **bold**, - lists and [links](https://example.org) like this. $rules, $payment and "
    "$minutes are filled in from the games and the study's settings."
)

INSTRUCTIONS = """\
You will play a short game for points. There are no right or wrong moves: choose as you prefer.

$rules

$payment"""

DEBRIEF = """\
This study looks at how people weigh gains against losses. The games were made so that people \
who weigh them differently tend to choose differently. Every chance was as shown, and nothing that \
we told you was untrue.

Press the button to finish."""


class InstructionsStep(TimedStep):
    """Displays a Markdown text."""

    label = "Instructions"
    purpose = "A page to read. By default, the rules of the games ahead and the payment."
    template = "studies/steps/reading.html"
    is_default = True
    is_task = False

    kind: Literal["instructions"] = "instructions"
    heading: Line = "How it works"
    text: Prose = Field(default=INSTRUCTIONS, description=TEXT_HELP)

    @property
    def instructions(self) -> str:
        return "" if self.timeout_seconds else self.text  # a check must not undo the limit


class DebriefStep(TimedStep):
    """Displays a Markdown text at the end of a study."""

    label = "Debrief"
    purpose = "Tells participants what the study was about."
    template = "studies/steps/reading.html"
    is_default = True
    placement = "last"
    is_task = False
    min_seconds = 30

    kind: Literal["debrief"] = "debrief"
    heading: Line = "About this study"
    text: Prose = Field(default=DEBRIEF, description=TEXT_HELP)
