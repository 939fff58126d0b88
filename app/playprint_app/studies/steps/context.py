"""The values that a step receives and returns while a participant takes it."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from playprint.core.errors import InputError
from playprint.designs import Design
from playprint.players.catalog import Trait
from playprint_app.db.database import Database
from playprint_app.i18n.texts import substitute_placeholders
from playprint_app.play.move_view import Presentation
from playprint_app.play.state import Play
from playprint_app.studies.answer_rules import Answer
from playprint_app.studies.messages import StudyTexts
from playprint_app.studies.payment.terms import PaymentTerms
from playprint_app.studies.steps.timing import PageTimer

Form = Mapping[str, str]

TEXT_PLACEHOLDERS = ("rules", "payment", "minutes")
PARADATA_KEY = "_paradata"


class Entry(NamedTuple):
    """One stored submission. A participant's entries are the whole state of a step."""

    sequence: int
    data: dict[str, Any]
    response_ms: int | None
    lost_focus: bool | None
    created_at: datetime

    @property
    def paradata(self) -> dict[str, Any]:
        """What the step runner has added to `data`: the page's `timing` and the media `played`."""
        return dict(self.data.get(PARADATA_KEY, {}))


class StepResult(NamedTuple):
    """A valid submission.

    Attributes:
        data: The JSON value to store as `Entry.data`.
        transition: Stay at the step, advance, or end the study with this participant status.
    """

    data: dict[str, Any]
    transition: Literal["stay", "next", "no_consent", "failed_check"] = "next"


class AnswerError(InputError):
    """Rejects a submission, so that the step is rendered again with its error messages.

    Args:
        messages: A message in the participant's language for each invalid field name.
    """

    def __init__(self, messages: dict[str, str]) -> None:
        super().__init__(" ".join(messages.values()))
        self.messages = messages


@dataclass(frozen=True)
class StepContext:
    """The state of one participant at one step.

    Attributes:
        url: The URL that the step's form posts to.
        participant_seed: The participant's secret seed, which is the same at every step.
        is_last: Whether this is the participant's last step.
        instructions: The `Step.instructions` that the participant has read since the last game.
        upcoming_designs: The designs of this step and all later ones.
        entries: The participant's submissions to this step, oldest first.
        play: The participant's play of `Step.game`, or None if the step has no game.
        score_shifts: For a simulated participant, the planted shifts in the traits' scores.
        media_url: The URL under which the study's media files are served.
        playable_media: The `Step.playable_media` whose playback this page records.
        timer: The page's time limits and elapsed time, if it has limits.
        is_timed_out: Whether the submission is a timeout, which may be incomplete.
        answers: The answers of earlier steps, for display rules. None disables the rules.
    """

    db: Database
    url: str
    participant_seed: str
    step_name: str
    texts: StudyTexts
    terms: PaymentTerms
    minutes: int
    language: str
    is_last: bool
    instructions: Sequence[str]
    shows_estimates: bool
    upcoming_designs: Sequence[Design]
    entries: Sequence[Entry]
    play: Play | None
    presentation: Presentation
    score_shifts: Mapping[Trait, float] = field(default_factory=dict)
    media_url: str = ""
    playable_media: Sequence[str] = ()
    timer: PageTimer | None = None
    is_timed_out: bool = False
    answers: Mapping[str, Answer] | None = None

    @property
    def sequence(self) -> int:
        """The sequence number that the next submission must carry."""
        return len(self.entries) + 1

    def create_rng(self, stream: str) -> random.Random:
        """Creates a deterministic generator, so that reloading a page repeats its draws.

        Args:
            stream: A name that separates independent draws within the step.

        Returns:
            A generator seeded by the participant, the step and `stream`.
        """
        return random.Random(f"{self.participant_seed} {self.step_name} {stream}")

    def format_text(self, text: str) -> str:
        """Substitutes the placeholders `$rules`, `$payment` and `$minutes`.

        Args:
            text: Markdown written by the researcher.

        Returns:
            Markdown in which unknown placeholders are unchanged.
        """
        hides_outcomes = self.presentation.hides_outcomes
        lines = self.texts.format_rules(*self.upcoming_designs, hides_outcomes=hides_outcomes)
        rules = "\n".join(f"- {line}" for line in lines)
        values = rules, self.terms.format_explanation(), self.minutes
        values_by_name = dict(zip(TEXT_PLACEHOLDERS, values, strict=True))
        return substitute_placeholders(text, values_by_name, self.texts.locale)
