"""The step that begins a later session."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from playprint_app.i18n.texts import Texts
from playprint_app.studies.fields import Line, Money, Prose
from playprint_app.studies.steps.base import Step
from playprint_app.studies.steps.reading import TEXT_HELP

MAX_DAYS = 3650
MAX_MINUTES = 600

DEFAULT_TEXT = """\
Thank you for coming back. This session takes about $minutes [minute|minutes].

$rules

$payment"""


class SessionTexts(Texts, frozen=True):
    """The messages that announce a later session, and those of its entry page."""

    session_plan: str = (
        "Session $number opens $days [day|days] after you finish the first session, and stays open "
        "for $window [day|days]. It takes about $minutes [minute|minutes]."
    )
    session_fee: str = "You get $fee for finishing that session."
    session_count: str = "Session $number of $total"
    session_welcome: str = "This session takes about $minutes [minute|minutes]."
    session_earlier: str = "See your earlier session"
    session_opens: str = "Opens"
    session_closes: str = "Closes"
    session_early: str = "This session is not open yet. Please come back when it opens."
    session_missed: str = "Sorry, the time for this session has passed."
    session_ineligible: str = "This session is only for people who have finished the earlier ones."
    session_at_recruiter: str = "Please start this session from $recruiter."
    session_keep_link: str = "Save this link to come back, on any device. Do not share it."
    session_paste_link: str = (
        "If you took the first session in another browser, paste the link that you saved then."
    )
    session_unknown: str = (
        "We could not find your first session. Paste the link that you saved at its end, or ask "
        "the researchers for it."
    )
    session_withdraw_scope: str = (
        "This covers only this session. To erase your other sessions too, withdraw on the last "
        "page of your first session, or ask the researchers."
    )


class SessionStep(Step):
    """Ends a session and is the first page of the next, which has the steps that follow it."""

    label = "Later session"
    purpose = (
        "The steps after it are a new session for the same people, with its own pay and exits."
    )
    template = "studies/steps/reading.html"
    wording = (("Later sessions", SessionTexts),)
    tabs = (("sessions", "Sessions"),)
    is_task = False
    min_seconds = 30

    kind: Literal["session"] = "session"
    opens_after_days: Annotated[float, Field(ge=0, le=MAX_DAYS)] = Field(
        default=7,
        title="Opens after this many days",
        description="Counted from the moment that each person finishes the first session. "
        "0.5 is twelve hours.",
    )
    open_for_days: Annotated[float, Field(gt=0, le=MAX_DAYS)] = Field(
        default=3, title="Stays open for this many days"
    )
    fee: Money | None = Field(
        default=None,
        title="Fee for finishing this session",
        description="Leave it empty for the fee under Pay. Each session has its own bonus.",
    )
    minutes: Annotated[int, Field(ge=1, le=MAX_MINUTES)] | None = Field(
        default=None,
        title="Minutes that this session takes",
        description="Leave it empty to follow its steps.",
    )
    heading: Line = "Welcome back"
    text: Prose = Field(default=DEFAULT_TEXT, description=TEXT_HELP)

    @model_validator(mode="after")
    def _validate_position(self) -> Self:
        if self.shuffled:
            raise ValueError("A later session cannot be shuffled. Shuffle the steps within it.")
        if self.display_rules:
            raise ValueError("A later session cannot be skipped. Give its steps display rules.")
        return self

    @property
    def instructions(self) -> str:
        return self.text
