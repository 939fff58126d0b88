"""Recruitment settings: link parameters, the participant cap and exit URLs."""

import re
from collections.abc import Container, Mapping, Sequence
from typing import Annotated, Literal, NamedTuple, Self, get_args
from urllib.parse import urljoin

from pydantic import Field, model_validator
from starlette.datastructures import QueryParams

from playprint.core.schema import FrozenModel, create_omittable_field
from playprint_app.studies.embedding.origins import Origin
from playprint_app.studies.exits import (
    Exit,
    ExitName,
    ResolvedExit,
    SessionExits,
    fill_url,
    find_unknown_placeholder,
)
from playprint_app.studies.fields import use_labels, use_widget

RecruitmentChannel = Literal["open", "personal", "prolific", "sona", "connect", "other"]

PROLIFIC_EXIT_URL = "https://app.prolific.com/submissions/complete?cc={code}"
# An unsubstituted parameter, as in a link that a researcher opens outside the recruiter's site.
_PLACEHOLDER = re.compile(r"%.*%|\{.*\}")
# SONA gives its completion URL with XXXX, another platform's placeholder or nothing as this value.
_SONA_ID_PARAMETER = re.compile(r"(?<=[?&])survey_code=[^&#]*")


class Recruiter(NamedTuple):
    """The link format of a recruitment platform.

    Attributes:
        parameters: The query parameter names. The first is the participant's id.
        link_query: The query string with the platform's placeholders.
        id_pattern: Matches real ids. Other ids are the platform's previews.
        secret: The parameter, if any, that third parties can neither know nor guess.
        preview_secret_pattern: Matches the secret of a preview that carries a real id.
        marketplace: The name and URL of a platform that counts and refills a study's slots, and
            on which a participant who does not finish must return their submission.
    """

    parameters: tuple[str, ...]
    link_query: str
    id_pattern: str = r".+"
    secret: str | None = None
    preview_secret_pattern: str | None = None
    marketplace: tuple[str, str] | None = None


RECRUITERS: dict[RecruitmentChannel, Recruiter] = {
    "prolific": Recruiter(
        ("PROLIFIC_PID", "STUDY_ID", "SESSION_ID"),
        "?PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}&SESSION_ID={{%SESSION_ID%}}",
        id_pattern=r"[0-9a-f]{24}",
        secret="SESSION_ID",
        # About 12 characters instead of 24. An unknown shape counts as real, because a participant
        # who is mistaken for a preview would lose the bonus, whereas a test can be marked later.
        preview_secret_pattern=r"[\w-]{8,20}",
        marketplace=("Prolific", "https://app.prolific.com/"),
    ),
    "sona": Recruiter(("survey_code",), "?survey_code=%SURVEY_CODE%"),
    "connect": Recruiter(
        ("participantId", "assignmentId", "projectId"),
        "",
        secret="assignmentId",
        marketplace=("Connect", "https://connect.cloudresearch.com/"),
    ),
}

_NAME_PATTERN = r"[A-Za-z]\w{0,39}"
_NAME_HINT = Field(
    json_schema_extra={"pattern_hint": "use up to 40 letters, digits and _, starting with a letter"}
)
ParameterName = Annotated[str, Field(pattern=f"^{_NAME_PATTERN}$"), _NAME_HINT]
OptionalParameterName = Annotated[str, Field(pattern=f"^({_NAME_PATTERN})?$"), _NAME_HINT]


class Recruitment(FrozenModel):
    way: Annotated[
        RecruitmentChannel,
        use_labels(
            open="An open link",
            personal="Personal links",
            prolific="Prolific",
            sona="SONA",
            connect="CloudResearch Connect",
            other="Qualtrics or another site",
        ),
    ] = Field(default="open", title="People come by")
    parameters: tuple[ParameterName, ...] = Field(
        default=("id",),
        min_length=1,
        max_length=10,
        title="Parameters in the link",
        description="One per line. The first is the person's id.",
    )
    cap: Annotated[int, Field(ge=1, le=1_000_000)] = Field(
        default=300, title="Places", description="Finishers and those under way take a place."
    )
    enforce_cap: bool = Field(
        default=False,
        title="Turn people away once the places are taken",
        description="For Prolific and Connect, which otherwise decide when the study is full. They "
        "refill a returned place at once, and the replacement would find it still held here.",
    )
    course_credit: bool = Field(
        default=True,
        title="Participants get course credit",
        description="For SONA. They are promised credit instead of the fee. Any bonus stays.",
    )
    shared_computer: bool = Field(
        default=False,
        title="People share a computer, as in a lab",
        description="For an open link. Each press of Start is then a new person. Otherwise a "
        "browser takes part once, and the link resumes where it left off.",
    )
    idle_minutes: Annotated[int, Field(ge=1, le=100_000)] = Field(
        default=30,
        title="Idle minutes",
        description="Without a move or an answer for this long, a person's place is freed.",
    )
    condition_parameter: OptionalParameterName = Field(
        default="",
        title="Parameter that sets the condition",
        description="With group here, a link with ?group=control puts a person in control. The "
        "data marks them as not randomised. Leave it empty to assign everyone at random.",
    )
    embed_origins: tuple[Origin, ...] = Field(
        default=(),
        max_length=20,
        title="Sites that may embed the study",
        description="One per line, such as https://lab.qualtrics.com. Save to get the snippets.",
    )
    share_scores: bool = Field(
        default=False,
        title="Give those sites each finisher's scores",
        description="They pass through the participant's browser, where they can be read or "
        "changed. The scores stored here cannot.",
    )
    completed: Exit = Field(default=Exit(), title="Exit: completed")
    no_consent: Exit = Field(default=Exit(), title="Exit: no consent")
    failed_check: Exit = Field(default=Exit(), title="Exit: failed the check")
    full: Exit = Field(default=Exit(), title="Exit: the study is full, paused or closed")
    later_exits: Annotated[tuple[SessionExits, ...], use_widget("none")] = create_omittable_field(
        (), max_length=100, description="The exits of sessions 2, 3 and so on."
    )

    def remove_exits(self) -> Recruitment:
        """Returns a copy without exits, whose codes and tokens are the secrets of one listing."""
        return Recruitment(**self.model_dump(exclude={*get_args(ExitName), "later_exits"}))

    def get_session_exits(self, session: int) -> SessionExits:
        """Returns the exits of the later `session`, which are empty until they are set."""
        return next(iter(self.later_exits[session - 2 :]), SessionExits())

    def select_session(self, session: int) -> Recruitment:
        """Returns these settings with the exits of `session`, counted from 1."""
        if session == 1:
            return self
        return self.model_copy(update={**dict(self.get_session_exits(session)), "later_exits": ()})

    @model_validator(mode="after")
    def _validate_condition_parameter(self) -> Self:
        if self.recruiter and self.condition_parameter == self.recruiter.parameters[0]:
            raise ValueError(f"{self.condition_parameter} cannot be both the id and the condition.")
        return self

    @property
    def recruiter(self) -> Recruiter | None:
        """The link format, or None for an open link and for personal links."""
        if self.way == "other":
            query = "&".join(f"{name}={{{name}}}" for name in self.parameters)
            return Recruiter(self.parameters, f"?{query}")
        return RECRUITERS.get(self.way)

    @property
    def is_capped(self) -> bool:
        """Whether `cap` rejects applicants. Otherwise it is only the planned sample size."""
        return self.enforce_cap or not (self.recruiter and self.recruiter.marketplace)

    @property
    def gives_credit(self) -> bool:
        """Whether finishers get course credit instead of the fee."""
        return self.way == "sona" and self.course_credit

    def parse_query(self, query: QueryParams) -> tuple[str, dict[str, str], bool] | None:
        """Reads the recruiter's parameters from a link.

        Args:
            query: The link's query. A parameter may occur twice, once as a placeholder.

        Returns:
            The participant's id, the other parameters, and whether the link is a preview; or
            None if there is no recruiter or no id.
        """
        recruiter = self.recruiter
        if recruiter is None:
            return None
        values = {
            name: value
            for name in recruiter.parameters
            for value in reversed([raw.strip() for raw in query.getlist(name)])
            if 0 < len(value) <= 200 and value.isprintable() and not _PLACEHOLDER.fullmatch(value)
        }
        if not (recruiter_id := values.pop(recruiter.parameters[0], None)):
            return None
        is_preview = not re.fullmatch(recruiter.id_pattern, recruiter_id)
        if recruiter.preview_secret_pattern and (secret := values.get(recruiter.secret or "")):
            is_preview |= bool(re.fullmatch(recruiter.preview_secret_pattern, secret))
        return recruiter_id, values, is_preview

    def parse_condition(self, query: QueryParams) -> str | None:
        """Returns the condition that a link's `query` asks for, if the study lets links set it."""
        condition = query.get(self.condition_parameter) if self.condition_parameter else None
        return condition and condition.strip()

    def has_secret(self, parameters: Container[str]) -> bool:
        """Returns whether `parameters` includes the recruiter's secret parameter."""
        return bool(self.recruiter and self.recruiter.secret in parameters)

    def resolve_exit(
        self,
        name: ExitName,
        recruiter_id: str | None,
        parameters: Mapping[str, str] | None,
        record: Mapping[str, str] = frozendict(),
    ) -> ResolvedExit:
        """Substitutes the placeholders in an exit's URL, or falls back to `get_default_exit`.

        Args:
            name: The exit to resolve.
            recruiter_id: The value of `{id}`, which defaults to that of `{participant}`.
            parameters: The value of each `{parameter}`.
            record: The values of `{participant}`, `{condition}`, `{bonus}` and scores, where known.

        Returns:
            An exit that has a code, a URL or advice.
        """
        exit: Exit = getattr(self, name)
        if exit.is_empty:
            is_finisher = name == "completed"
            return ResolvedExit(advice="may_close") if is_finisher else self.get_default_exit()
        names = self.recruiter.parameters if self.recruiter else ()
        values = dict(record) | {key: (parameters or {}).get(key, "") for key in names}
        own_id = recruiter_id or record.get("participant", "")
        values |= {"code": exit.code} | dict.fromkeys(("id", *names[:1]), own_id)
        url = fill_url(self._get_url_template(exit), values)
        return ResolvedExit(exit.code, url, redirect=exit.redirect)

    def get_default_exit(self) -> ResolvedExit:
        """Returns the exit of someone who does not finish, if the researcher has set none."""
        if self.recruiter and self.recruiter.marketplace:
            name, url = self.recruiter.marketplace
            return ResolvedExit(url=url, advice="return_submission", recruiter=name)
        if self.way == "sona" and self.completed.url:
            return ResolvedExit(url=urljoin(self.completed.url, "/"))  # the path grants credit
        return ResolvedExit(advice="may_close")

    def find_exit_problems(self, score_names: Sequence[str] = ()) -> list[str]:
        """Returns a message for each URL placeholder or code that would not work.

        This is not a model validator, because stored settings with such problems must still load.
        `score_names` are the scores that a finisher's URL can hold.
        """
        problems = []
        for name in get_args(ExitName):
            exit: Exit = getattr(self, name)
            title, names = type(self).model_fields[name].title, self._list_placeholders(name)
            if re.search(r"://|\w\.\w+/", exit.code):
                problems.append(
                    f"{title}: the code is an address. Give only the code there, and the address, "
                    "starting with https://, beside it."
                )
            template = self._get_url_template(exit)
            scores = score_names if name == "completed" else ()
            if exit.redirect and not template:
                problems.append(f"{title}: there is no address to go to without a click.")
            if placeholder := find_unknown_placeholder(template, [*names, *scores]):
                supported = ", ".join(f"{{{key}}}" for key in names)
                supported += f", or a score such as {{{scores[0]}}}" if scores else ""
                advice = f"Use {supported}." if names else "No value is known at this exit."
                problems.append(f"{title}: {placeholder} would not be filled in. {advice}")
        for session in range(2, len(self.later_exits) + 2):
            later_problems = self.select_session(session).find_exit_problems(score_names)
            problems += [f"Session {session}, {problem}" for problem in later_problems]
        return problems

    def _get_url_template(self, exit: Exit) -> str:
        if self.way == "prolific" and exit.code and not exit.url:
            return PROLIFIC_EXIT_URL
        if self.way != "sona":
            return exit.url
        url, count = _SONA_ID_PARAMETER.subn("survey_code={id}", exit.url)
        return f"{url}&survey_code={{id}}" if not count and "credit_token=" in url else url

    def _list_placeholders(self, name: ExitName) -> list[str]:
        is_enrolled = name != "full"
        availability = {
            "id": is_enrolled or self.way != "open",
            "code": bool(getattr(self, name).code),
            "participant": is_enrolled,
            "condition": is_enrolled,
            "bonus": name == "completed",
        } | dict.fromkeys(self.recruiter.parameters if self.recruiter else (), True)
        return [key for key, is_available in availability.items() if is_available]

    def get_configuration_error(self) -> str | None:
        """Returns a message if the recruiter could not credit completions, or else None."""
        if self.way == "sona" and not self.completed.url:
            return "Under Recruit, paste SONA's client-side completion URL as the finishers' exit."
        if self.way in ("prolific", "connect") and self.completed.is_empty:
            return "Under Recruit, give the recruiter's completion code as the finishers' exit."
        return None
