"""The interface of a step kind."""

import random
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Protocol, Self

from pydantic import Field

from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.designs import Design
from playprint_app.db.database import Database
from playprint_app.i18n.texts import Texts
from playprint_app.play.state import Play
from playprint_app.studies.answer_rules import (
    Answer,
    AnswerDomain,
    DisplayRule,
    DisplayRules,
    format_rules,
    is_ruled_out,
)
from playprint_app.studies.fields import Condition, Name, use_widget
from playprint_app.studies.media.markup import MediaReference, find_references
from playprint_app.studies.payment.terms import PayoffBounds
from playprint_app.studies.steps.context import Entry, Form, StepContext, StepResult
from playprint_app.studies.steps.timing import PageTimer
from playprint_app.web.forms import get_schema

type Cell = str | int | float | None
type Cells = dict[str, Cell]
type Columns = dict[str, str]
type ExportRows = Iterator[tuple[Entry, Cells]]
type DesignLoader = Callable[[str], Design]

SECONDS_PER_WORD = 0.3
ATTENTION_COLUMN = "attention_failures"
# Chinese and Japanese have no spaces, so two of their characters count as a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")
ANSWER_COLUMNS = {
    "item": "The question's name",
    "question": "The question as it was asked",
    "answer": "The answer as it was shown or typed; empty if skipped",
    "score": "The answer as a number, after any reverse key; for a check, 1 if it was right",
}


class GameSpec(NamedTuple):
    """A step's request for one play of a design, which enrolment creates for each participant."""

    name: str
    conditions: tuple[str, ...]
    design: str
    shuffle_boards: bool


class ParticipantSummary(Protocol):
    """A participant's id, and the merged results of `Step.compute_summary` for their steps."""

    @property
    def id(self) -> int: ...
    @property
    def summary_cells(self) -> Cells: ...


class EntryTable:
    """An export table for the rows of `Step.get_export_rows`. Subclass it to add a table."""

    name = "answers"
    description = "The answers that participants gave, one per row."

    def extend_columns(self, columns: Columns, steps: Sequence[Step]) -> Columns:
        """Adds the columns that `get_extra_cells` fills.

        Args:
            columns: The standard columns and those of `Step.get_export_columns`.
            steps: The steps of every exported version of the study.

        Returns:
            The codebook description of every column, in file order.
        """
        return columns

    def get_extra_cells(self, participant: ParticipantSummary, step: Step) -> Cells:
        """Computes the cells that are constant over a participant's rows of one step.

        Args:
            participant: The participant who submitted the rows.
            step: The step that produced the rows.

        Returns:
            Values by column name. Names that are not columns are ignored.
        """
        return {}


class Step(FrozenModel):
    """The base class of step kinds. `composition.get_step_kinds` lists the subclasses.

    The fields are the step's settings: the editor generates its form from them, and the protocol
    stores them. A subclass narrows `kind` to a `Literal` and declares a `heading` field. Its state
    is the list of entries that a participant has submitted.

    Attributes:
        label: The kind's name in the editor and the ethics pack.
        purpose: The kind's description in the editor.
        template: The template of the participant's screen. Its form posts to `context.url`.
        wording: The kind's messages, as pairs of a Wording page section and a `Texts` class.
        is_default: Whether a study created from a design includes the kind.
        placement: "first" is inserted at index 0; other new steps go before a final "last" step.
        tabs: The tabs of a study that includes the kind, as pairs of a URL segment and a label.
        starter_template: A template to include in the list of studies.
        ethics_note: A sentence below the kind's screens in the ethics pack.
        exit_statuses: The statuses with which the kind can end a participation early.
        table: The export table that receives the kind's rows.
        nowrap_columns: Export columns that are displayed without line wrapping.
        has_scores: Whether the summary columns are measurements, rather than procedural records.
        grouping_title: The heading under which analyses offer the summary columns as groupings.
        is_task: Whether the kind collects data for analysis. Every condition needs such a step.
        min_seconds: The least time that `estimate_seconds` allows for reading the step.
    """

    label: ClassVar[str]
    purpose: ClassVar[str]
    template: ClassVar[str]
    wording: ClassVar[Sequence[tuple[str, type[Texts]]]] = ()
    is_default: ClassVar[bool] = False
    placement: ClassVar[Literal["first", "middle", "last"]] = "middle"
    tabs: ClassVar[tuple[tuple[str, str], ...]] = ()
    starter_template: ClassVar[str] = ""
    ethics_note: ClassVar[str] = ""
    exit_statuses: ClassVar[tuple[str, ...]] = ()
    table: ClassVar[EntryTable] = EntryTable()
    nowrap_columns: ClassVar[tuple[str, ...]] = ()
    has_scores: ClassVar[bool] = True
    grouping_title: ClassVar[str] = ""
    is_task: ClassVar[bool] = True
    min_seconds: ClassVar[int] = 60

    kind: Annotated[str, use_widget("none")]
    name: Annotated[Name, use_widget("placing")] = Field(
        title="Name in the data",
        description="Steps for different conditions may share a name, and then share columns.",
    )
    conditions: Annotated[tuple[Condition, ...], use_widget("conditions")] = Field(
        default=(), title="Only for these conditions", description="Tick none for everyone."
    )
    shuffled: Annotated[bool, use_widget("placing")] = Field(
        default=False,
        title="Shuffle this step",
        description="Shuffled steps trade places at random. Each person's order is recorded.",
    )
    display_rules: Annotated[DisplayRules, use_widget("placing")] = create_omittable_field(())

    @classmethod
    def create_default(cls, name: str, design_id: str, steps: Sequence[Step]) -> Self:
        """Creates the step that the editor adds.

        Args:
            name: An unused step name.
            design_id: The design to use, if the kind needs one.
            steps: The existing steps of the study.

        Returns:
            A step with default settings.
        """
        return cls.model_validate({"name": name})

    @classmethod
    def filter_steps(cls, steps: Iterable[Step]) -> list[Self]:
        """Lets a feature find its own steps.

        Args:
            steps: Steps of any kind.

        Returns:
            The instances of this class, in their original order.
        """
        return [step for step in steps if isinstance(step, cls)]

    @property
    def qualified_name(self) -> str:
        """The name with any conditions, which is unique within a study."""
        return f"{self.name} for {', '.join(self.conditions)}" if self.conditions else self.name

    @property
    def game(self) -> GameSpec | None:
        """The design that the step plays, if any. Its moves go to the move log."""
        return None

    @property
    def instructions(self) -> str:
        """Markdown that a later comprehension check lets the participant read again."""
        return ""

    @property
    def timer(self) -> PageTimer | None:
        """The time limits of the step's page, if it has any."""
        return None

    @property
    def media_references(self) -> list[MediaReference]:
        """The uploaded files that the step's Markdown fields embed, in order."""
        nodes = get_schema(type(self))["properties"]
        texts = (getattr(self, key) for key, node in nodes.items() if node.get("widget") == "prose")
        return [reference for text in texts for reference in find_references(text)]

    @property
    def playable_media(self) -> list[str]:
        """The distinct names of the audio and video files among `media_references`."""
        return list(dict.fromkeys(item.name for item in self.media_references if item.is_playable))

    @property
    def is_conditional(self) -> bool:
        """Whether `is_hidden` can be true."""
        return bool(self.display_rules)

    def is_hidden(self, answers: Mapping[str, Answer], pending: Container[str] = ()) -> bool:
        """Returns whether `answers` skip the step, whatever the `pending` answers will be."""
        return is_ruled_out(self.display_rules, answers, pending)

    def iter_display_rules(self) -> Iterator[tuple[DisplayRule, dict[str, AnswerDomain]]]:
        """Yields each rule in the step, with the answers of the step itself that it can test."""
        return ((rule, {}) for rule in self.display_rules)

    def describe_procedure(self) -> list[str]:
        """Returns a phrase for each rule, time limit and random order that no screen shows."""
        return [f"shown {format_rules(self.display_rules)}"] if self.display_rules else []

    def estimate_seconds(self, load_design: DesignLoader) -> float:
        """Estimates how long a participant needs, by default from the words in the settings.

        Args:
            load_design: Returns the design with a given id.

        Returns:
            The duration in seconds.
        """
        word_count = len(_WORD.findall(self.model_dump_json()))
        return max(self.min_seconds, word_count * SECONDS_PER_WORD)

    def list_warnings(self) -> list[str]:
        """Returns a sentence for the checklist about each valid but doubtful setting."""
        return []

    def get_template_values(self, context: StepContext) -> dict[str, Any]:
        """Computes the kind's own template variables.

        Args:
            context: The participant's state.

        Returns:
            Variables in addition to `step`, `context`, `texts`, `form`, `errors` and `is_last`.
        """
        return {}

    def validate_submission(self, context: StepContext, form: Form) -> StepResult:
        """Validates a submission. It must have no side effects, because a retry calls it again.

        Args:
            context: The participant's state before the submission.
            form: The posted fields.

        Returns:
            The data to store and the transition to make.

        Raises:
            AnswerError: If a field of `form` is missing or invalid.
        """
        return StepResult({})

    def simulate_submission(self, context: StepContext, rng: random.Random) -> Form:
        """Simulates a participant without side effects, for bots and the ethics pack's screens.

        Args:
            context: The simulated participant's state.
            rng: The source of all random draws.

        Returns:
            A form that `validate_submission` accepts.
        """
        return {}

    def simulate_moves(self, context: StepContext, rng: random.Random) -> None:
        """Stores a bot's remaining moves in `context.play`, before `simulate_submission`.

        Args:
            context: The bot's state.
            rng: The source of all random draws.
        """

    def get_export_columns(self) -> Columns:
        """Returns the codebook description of each column of `get_export_rows`."""
        return ANSWER_COLUMNS

    def get_export_rows(self, entries: Sequence[Entry]) -> ExportRows:
        """Converts submissions to rows of `table`.

        Args:
            entries: One participant's entries, possibly none.

        Returns:
            The cells of each row, with the entry that supplies its sequence number and timing.
        """
        return iter(())

    def get_summary_columns(self) -> Columns:
        """Returns the codebook description of each column of `compute_summary`."""
        return {}

    def compute_summary(self, entries: Sequence[Entry]) -> Cells:
        """Computes the step's cells in the participants table, such as a sum score.

        Args:
            entries: One participant's entries, at least one.

        Returns:
            Values by column name.
        """
        return {}

    def get_paradata_columns(self) -> Columns:
        """Returns the codebook description of each column of `compute_paradata`."""
        count = len(self.playable_media)
        return {
            f"{self.name}_played{f'_{number}' * (count > 1)}": f"1 if audio or video {number} of "
            f"step {self.name} was played in full; empty if the browser ran no JavaScript"
            for number in range(1, count + 1)
        }

    def compute_paradata(self, entries: Sequence[Entry]) -> Cells:
        """Computes the cells of the participants table that record how the step was taken.

        Args:
            entries: One participant's entries, at least one.

        Returns:
            Values by column name.
        """
        played = entries[0].paradata.get("played")
        return dict(zip(Step.get_paradata_columns(self), played, strict=True)) if played else {}

    def get_answer_domains(self) -> dict[str, AnswerDomain]:
        """Returns the domain of each item and column of the step that a rule can test."""
        scores = self.get_summary_columns() if self.has_scores else {}
        return dict.fromkeys(scores | self.get_paradata_columns(), AnswerDomain())

    def get_item_answers(self, entries: Sequence[Entry]) -> dict[str, Answer]:
        """Returns the answers in the non-empty `entries` that rules can test, besides columns."""
        return {}

    def format_progress(self, entries: Sequence[Entry]) -> str:
        """Describes an unfinished step on the monitor.

        Args:
            entries: One participant's entries, possibly none.

        Returns:
            A phrase such as "2 offers", or an empty string.
        """
        return ""

    def get_monitor_card(self, entries: Sequence[Entry]) -> tuple[str, str] | None:
        """Describes the step's result on the monitor.

        Args:
            entries: One participant's entries, possibly none.

        Returns:
            A headline and a detail, or None if there is no result.
        """
        return None

    def get_payoff_bounds(self, db: Database) -> PayoffBounds | None:
        """Computes the bounds that determine the endowment and the maximum cost.

        Args:
            db: The database, for loading designs.

        Returns:
            The payoff bounds in points, or None if the step does not affect the bonus.
        """
        return None

    def get_payoffs(self, entries: Sequence[Entry], play: Play | None) -> list[float]:
        """Lists the payoffs that the bonus is drawn from.

        Args:
            entries: The entries of a participant who has finished the study.
            play: The participant's play of `game`, if any.

        Returns:
            The points of each paid choice.
        """
        return []

    def estimate_payoffs(self, db: Database) -> list[float]:
        """Estimates `get_payoffs` for the expected cost.

        Args:
            db: The database, for loading designs.

        Returns:
            The points of each paid choice of an average participant.
        """
        return []


def get_games(steps: Iterable[Step]) -> list[GameSpec]:
    """Collects the games that steps request.

    Args:
        steps: Steps of any kind.

    Returns:
        The `game` of each step that has one, in order.
    """
    return [game for step in steps if (game := step.game)]


def get_unused_name(name: str, used_names: Sequence[str]) -> str:
    """Makes a default step or column name unique.

    Args:
        name: The preferred name.
        used_names: The names that exist.

    Returns:
        The first of `name`, `name2`, `name3` and so on that is not in `used_names`.
    """
    candidates = (f"{name}{number if number > 1 else ''}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in used_names)
