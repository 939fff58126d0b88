"""The protocol: the versioned part of a study, which determines what participants see."""

import math
import random
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from playprint.core.schema import FrozenModel, create_omittable_field
from playprint.designs import Design
from playprint.players.catalog import TRAITS
from playprint_app.designs.drawing import get_payoff_scale
from playprint_app.i18n.catalog_files import list_catalog_languages
from playprint_app.i18n.locales import get_locale
from playprint_app.play.move_view import Presentation
from playprint_app.studies.fields import Condition, Line, use_labels
from playprint_app.studies.messages import StudyTexts
from playprint_app.studies.payment.terms import Payment
from playprint_app.studies.steps.base import (
    ATTENTION_COLUMN,
    DesignLoader,
    GameSpec,
    Step,
    get_games,
)
from playprint_app.studies.steps.session import MAX_MINUTES, SessionStep

FEE_PER_MINUTE = 0.15

PARTICIPANT_COLUMNS = {
    "participant": "The participant's number",
    "condition": "The condition that the participant was assigned to",
    "status": "active, expired, completed, no_consent, failed_check or withdrawn",
    "version": "The version of the study that the participant got",
    "step_order": "The participant's steps, in the order shown",
    "started": "When the participant started (UTC)",
    "ended": "When the participant finished or was sent away (UTC)",
    "seconds": "Seconds from start to end",
    "bonus": "The bonus, in currency units",
    "bonus_move": "The move drawn for the bonus, counted over all games",
    "bonus_points": "The points that the bonus is based on",
}
# These are exported only if a version of the study has one of the options.
PRESENTATION_COLUMNS = {
    "hide_outcomes": "1 if the results of lotteries were hidden until the end",
    "neutral_style": "1 if boards had no colours for gains, losses and their size",
}
GAME_COLUMNS = {
    "design": "The id of the design played",
    "moves": "Moves made",
    "finished": "1 if the game was played to its end",
    "board_order": "The boards in the order played",
    "type": "The nearest player type. Unless the design has its own types, this goes by the two "
    "curvatures alone, not by loss aversion",
    "flags": "Reasons to doubt the estimates: random, one_key, at_edge:<trait>, "
    "uninformed:<trait>, hasty or distracted",
}


class GeneralSettings(FrozenModel):
    """The protocol fields of the Settings page."""

    title: Line = Field(default="A study of choices", title="Title that participants see")
    minutes: Annotated[int, Field(ge=1, le=MAX_MINUTES)] = Field(
        default=8,
        title="Minutes that it takes",
        description="Participants are told this. It follows the steps until you give another "
        "number. Leave it empty to follow them again.",
    )
    language: str = Field(
        default="en",
        pattern=r"^[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8}){0,2}$",
        json_schema_extra={"pattern_hint": "use a code such as en, de or pt-BR"},
        title="Language code",
        description=f"With {', '.join(list_catalog_languages())} or a regional code such as de-CH, "
        "every text that you have not edited is translated. A language model made these "
        "translations, so have a native speaker check them. For another language, translate the "
        "steps and the Wording yourself. Numbers and money follow the code.",
    )
    feedback: Annotated[
        Literal["never", "end", "live"],
        use_labels(never="Never (recommended)", end="At the end", live="After every move"),
    ] = Field(
        default="never",
        title="Show participants their estimates",
        description="Feedback changes how people play. You see the estimates either way.",
    )
    hide_outcomes: bool = create_omittable_field(
        False,
        title="Hide the results of lotteries until the end",
        description="Wins and losses then cannot sway later choices. The rules, the practice and "
        "the check say so. Participants still see where each move lands.",
    )
    neutral_style: bool = create_omittable_field(
        False,
        title="Draw boards in a neutral style",
        description="No colour shows whether a payoff is a gain or a loss, or how large it is.",
    )
    conditions: tuple[Condition, ...] = Field(
        default=(),
        max_length=50,
        description="One per line, such as control and treatment; they are filled evenly. Then "
        "limit any step to some of them. Changing a line renames that condition.",
    )
    external_consent: bool = create_omittable_field(
        False,
        title="Participants give consent before they come here",
        description="On paper or on another site. The study can then open without a consent step.",
    )


class Protocol(GeneralSettings):
    """A study's settings. `build_protocol_type` narrows `steps` and `texts` to the step kinds."""

    step_kinds: ClassVar[dict[str, type[Step]]]
    wording_groups: ClassVar[dict[str, list[str]]]

    steps: tuple[Step, ...]
    payment: Payment = Payment()
    texts: StudyTexts = StudyTexts()

    @property
    def arms(self) -> tuple[str, ...]:
        """The conditions, or a single empty name if the study has none."""
        return self.conditions or ("",)

    @property
    def presentation(self) -> Presentation:
        return Presentation(self.hide_outcomes, self.neutral_style)

    @property
    def games(self) -> list[GameSpec]:
        """The games of all conditions, in step order."""
        return get_games(self.steps)

    @property
    def score_names(self) -> list[str]:
        """The summary columns of all steps, except those that only record procedure."""
        steps = [step for step in self.steps if step.has_scores]
        return list(dict.fromkeys(name for step in steps for name in step.get_summary_columns()))

    def get_steps(self, condition: str | None) -> list[Step]:
        """Returns the steps that apply to `condition`, in the editor's order."""
        return [step for step in self.steps if condition in (step.conditions or (condition,))]

    def get_ordered_steps(self, condition: str | None, order: Sequence[str]) -> list[Step]:
        """Returns the steps of `condition` that `order` names, in that order."""
        by_name = {step.name: step for step in self.get_steps(condition)}
        return [by_name[name] for name in order]

    def split_sessions(self, condition: str | None) -> list[list[Step]]:
        """Returns the steps of `condition` by session. A later one starts with a `SessionStep`."""
        sessions: list[list[Step]] = [[]]
        for step in self.get_steps(condition):
            if isinstance(step, SessionStep):
                sessions.append([])
            sessions[-1].append(step)
        return sessions

    def get_session_steps(self, condition: str | None) -> dict[int, SessionStep]:
        """Returns the first step of each later session of `condition`, by session number from 2."""
        return dict(enumerate(SessionStep.filter_steps(self.get_steps(condition)), 2))

    def uses_earlier_answers(self, condition: str | None, session: int) -> bool:
        """Returns whether a display rule in `session` tests an answer of an earlier session."""
        *earlier, steps = self.split_sessions(condition)[:session]
        names = {name for part in earlier for step in part for name in step.get_answer_domains()}
        rules = (rule for step in steps for rule, _ in step.iter_display_rules())
        return any(rule.question in names for rule in rules)

    @property
    def session_count(self) -> int:
        """The number of sessions in the condition that has the most."""
        return max(len(self.split_sessions(arm)) for arm in self.arms)

    def estimate_minutes(self, load_design: DesignLoader) -> int:
        """Returns the estimated minutes of the first session, in the longest condition."""
        return max(estimate_duration(self.split_sessions(a)[0], load_design) for a in self.arms)

    def sample_step_order(self, condition: str, rng: random.Random, session: int = 1) -> list[str]:
        """Returns the step names of one `session` of `condition`, shuffled with `rng`."""
        steps = self.split_sessions(condition)[session - 1]
        shuffled = [step for step in steps if step.shuffled]
        rng.shuffle(shuffled)
        return [(shuffled.pop() if step.shuffled else step).name for step in steps]

    @field_validator("texts")
    @classmethod
    def _localize_texts(cls, texts: StudyTexts, info: ValidationInfo) -> StudyTexts:
        return texts.localize(get_locale(info.data.get("language", "en")))

    @model_validator(mode="after")
    def _validate_conditions(self) -> Self:
        if len(set(self.conditions)) < len(self.conditions):
            raise ValueError("Two conditions have the same name.")
        for step in self.steps:
            if unknown := set(step.conditions) - set(self.conditions):
                raise ValueError(
                    f"The step {step.name} is for {unknown.pop()}, which is not a condition. "
                    "Change that step first."
                )
        return self

    @model_validator(mode="after")
    def _validate_sessions(self) -> Self:
        for condition in self.arms:
            steps = list(self.get_session_steps(condition).values())
            if steps and not self.split_sessions(condition)[0]:
                raise ValueError(
                    f"The step {steps[0].name} must follow a step of the first session."
                )
            for earlier, later in pairwise(steps):
                if later.opens_after_days < earlier.opens_after_days:
                    raise ValueError(
                        f"The step {later.name} would open before {earlier.name}. Days are counted "
                        "from the first session."
                    )
        return self

    @model_validator(mode="after")
    def _validate_step_names(self) -> Self:
        games = "|".join(game.name for game in self.games)
        estimates = (f"(trained_)?{trait}_(mean|sd|low|high)" for trait in TRAITS)
        per_game = "|".join([*GAME_COLUMNS, *estimates])
        options = PRESENTATION_COLUMNS if any(self.presentation) else {}
        fixed = "|".join(PARTICIPANT_COLUMNS | options)
        reserved = re.compile(f"{fixed}|recruiter_.*|(({games})_)?({per_game})")
        for condition in self.arms:
            steps = self.get_steps(condition)
            if not steps:
                raise ValueError(f"The condition {condition} has no steps.")
            if name := _find_duplicate([step.name for step in steps]):
                raise ValueError(
                    f"Two steps are named {name}. Rename one, or give them different conditions."
                )
            columns = [column for step in steps for column in step.get_summary_columns()]
            paradata = [column for step in steps for column in step.get_paradata_columns()]
            columns += [column for column in paradata if column != ATTENTION_COLUMN]
            columns += [ATTENTION_COLUMN] * (ATTENTION_COLUMN in paradata)
            columns += [f"{step.name}_shown" for step in steps if step.is_conditional]
            if name := _find_duplicate(columns) or next(filter(reserved.fullmatch, columns), None):
                raise ValueError(f"The data already has a column named {name}. Pick another name.")
        return self


def estimate_duration(steps: Sequence[Step], load_design: DesignLoader) -> int:
    """Returns the estimated duration of `steps`, in whole minutes."""
    seconds = sum(_estimate_seconds(step, load_design) for step in steps)
    return min(max(round(seconds / 60), 1), MAX_MINUTES)


def _estimate_seconds(step: Step, load_design: DesignLoader) -> float:
    seconds = step.estimate_seconds(load_design)
    if timer := step.timer:
        return min(max(seconds, timer.wait_seconds), timer.timeout_seconds or math.inf)
    return seconds


def _find_duplicate(names: list[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


def create_default_protocol(
    protocol_type: type[Protocol], design_id: str, design: Design
) -> Protocol:
    """Creates a protocol that can run without edits.

    Args:
        protocol_type: A result of `build_protocol_type`.
        design_id: The id of `design`.
        design: The design of the game step, which determines the duration and the payment.

    Returns:
        A protocol in which the largest payoff is worth about one currency unit.
    """
    per_point = min(1, float(f"{1 / (get_payoff_scale(design) or 1):.1g}"))
    kinds = {name: kind for name, kind in protocol_type.step_kinds.items() if kind.is_default}
    steps = [kind.create_default(name, design_id, ()) for name, kind in kinds.items()]
    minutes = protocol_type(steps=tuple(steps)).estimate_minutes(lambda _: design)
    payment = {"fee": round(minutes * FEE_PER_MINUTE, 2), "per_point": per_point}
    return protocol_type.model_validate({"minutes": minutes, "payment": payment, "steps": steps})
