"""The one check of whether a study is fit for participants, for the pages and the API."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Literal, NamedTuple

from pydantic import BaseModel

from playprint.core.errors import InputError
from playprint.designs.conversion import find_outcome_dependent_model
from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.studies.branching import find_rule_problems
from playprint_app.studies.media.service import find_media_problems
from playprint_app.studies.placeholders import find_placeholder_problems
from playprint_app.studies.protocol import Protocol, estimate_duration
from playprint_app.studies.queries import StudyState
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.repository import Study, get_used_versions, has_participants
from playprint_app.studies.scores import list_shared_scores
from playprint_app.studies.sessions.terms import get_session_fee, get_session_minutes
from playprint_app.studies.steps.base import Step, get_games
from playprint_app.studies.steps.check import CheckStep
from playprint_app.studies.steps.consent import ConsentStep
from playprint_app.web.formatting import format_count

# The stated duration is questioned if it differs from the estimate by more than both of these.
MAX_DURATION_RATIO = 1.5
MAX_DURATION_DIFFERENCE_MINUTES = 3
# A lower hourly fee is questioned. Other currencies are not checked.
MIN_HOURLY_FEES = {"£": 6, "€": 7, "$": 8}
PROLIFIC_MIN_TRIES = 2


class Problem(BaseModel, frozen=True):
    """A failed check. An error keeps the study from opening; a warning does not."""

    severity: Literal["error", "warning"]
    message: str


class ChecklistItem(NamedTuple):
    """A requirement, the study's page on which to meet it, and its problems."""

    requirement: str
    page: str
    problems: list[Problem]


type Check = Callable[[Database, Protocol, Recruitment], Iterator[Problem]]


def _describe_conditions(
    protocol: Protocol, is_affected: Callable[[list[Step]], bool]
) -> Iterator[str]:
    """Yields a sentence's subject for each condition whose steps `is_affected` accepts."""
    for condition in protocol.arms:
        if is_affected(protocol.get_steps(condition)):
            yield f"The condition {condition}" if condition else "The study"


def _has_task(steps: list[Step]) -> bool:
    return any(step.is_task for step in steps)


def _allows_task_before_consent(steps: list[Step]) -> bool:
    consents = ConsentStep.filter_steps(steps)
    if not consents:
        return False
    indexes = [i for i, step in enumerate(steps) if step.shuffled and consents[0].shuffled]
    earlier_steps = steps[: max([steps.index(consents[0]), *indexes]) + 1]
    return _has_task(earlier_steps)


def _check_consent(_db: Database, protocol: Protocol, _: Recruitment) -> Iterator[Problem]:
    if protocol.external_consent:
        return
    for subject in _describe_conditions(protocol, lambda s: not ConsentStep.filter_steps(s)):
        yield Problem(severity="error", message=f"{subject} has no consent step.")
    for subject in _describe_conditions(protocol, _allows_task_before_consent):
        yield Problem(severity="warning", message=f"{subject} can collect data before consent.")


def _check_tasks(_db: Database, protocol: Protocol, _: Recruitment) -> Iterator[Problem]:
    for subject in _describe_conditions(protocol, lambda steps: not _has_task(steps)):
        yield Problem(severity="error", message=f"{subject} has no game or other task.")
    if protocol.games:
        for subject in _describe_conditions(protocol, lambda s: _has_task(s) and not get_games(s)):
            yield Problem(severity="warning", message=f"{subject} has no game, but others do.")
    later_sessions = (steps for arm in protocol.arms for steps in protocol.split_sessions(arm)[1:])
    for name in dict.fromkeys(steps[0].name for steps in later_sessions if not _has_task(steps)):
        yield Problem(severity="warning", message=f"The later session {name} has no task.")
    for step in protocol.steps:
        for warning in step.list_warnings():
            yield Problem(severity="warning", message=f"Step {step.qualified_name}: {warning}")


def _check_models(db: Database, protocol: Protocol, _: Recruitment) -> Iterator[Problem]:
    for game in protocol.games if protocol.hide_outcomes else ():
        if name := find_outcome_dependent_model(get_design(db, game.design)):
            yield Problem(
                severity="error",
                message=f"Step {game.name}: players of the model {name} react to the results of "
                "lotteries, which this study hides. Show them, or use a design of another model.",
            )


def _check_exits(db: Database, protocol: Protocol, recruitment: Recruitment) -> Iterator[Problem]:
    if message := recruitment.get_configuration_error():
        yield Problem(severity="error", message=message)
    for message in recruitment.find_exit_problems(list_shared_scores(db, protocol)):
        yield Problem(severity="error", message=message)
    yield from _check_session_exits(protocol, recruitment)
    if recruitment.way == "prolific":
        yield from dict.fromkeys(_check_prolific_screening(protocol))


def _check_prolific_screening(protocol: Protocol) -> Iterator[Problem]:
    for steps in chain.from_iterable(map(protocol.split_sessions, protocol.arms)):
        for check in CheckStep.filter_steps(steps):
            if check.tries < PROLIFIC_MIN_TRIES:
                message = (
                    f"Step {check.name}: Prolific requires {PROLIFIC_MIN_TRIES} tries or more."
                )
                yield Problem(severity="error", message=message)
            if _has_task(steps[: steps.index(check)]):
                yield Problem(
                    severity="warning",
                    message=f"Step {check.name} follows a task. Prolific wants comprehension "
                    "checks at the start, so that nobody is sent away after putting in time.",
                )


def _check_session_exits(protocol: Protocol, recruitment: Recruitment) -> Iterator[Problem]:
    """These are warnings, because a follow-up listing is often created after the first opens."""
    for session in range(2, protocol.session_count + 1):
        if recruitment.select_session(session).get_configuration_error():
            message = f"Nobody can start session {session} until it has an exit under Sessions."
            yield Problem(severity="warning", message=message)


def _check_placeholders(_db: Database, protocol: Protocol, _: Recruitment) -> Iterator[Problem]:
    for message in find_placeholder_problems(protocol):
        yield Problem(severity="error", message=message)


def _check_duration(db: Database, protocol: Protocol, _: Recruitment) -> Iterator[Problem]:
    estimate = protocol.estimate_minutes(partial(get_design, db))
    low, high = sorted((protocol.minutes, estimate))
    if high > max(low * MAX_DURATION_RATIO, low + MAX_DURATION_DIFFERENCE_MINUTES):
        yield Problem(
            severity="warning",
            message=f"Participants are told {format_count(protocol.minutes, 'minute')}, but the "
            f"steps take about {estimate}.",
        )


def _get_lowest_paid_sessions(db: Database, protocol: Protocol) -> dict[int, tuple[int, float]]:
    """Returns each session's minutes and fee, in the condition with the lowest hourly fee."""
    candidates: dict[int, list[tuple[int, float]]] = defaultdict(list)
    for arm in protocol.arms:
        for session, steps in enumerate(protocol.split_sessions(arm), 1):
            stated = get_session_minutes(db, protocol, arm, session)
            minutes = max(stated, estimate_duration(steps, partial(get_design, db)))
            candidates[session].append((minutes, get_session_fee(protocol, arm, session)))
    return {n: min(pairs, key=lambda pair: pair[1] / pair[0]) for n, pairs in candidates.items()}


def _check_pay(db: Database, protocol: Protocol, recruitment: Recruitment) -> Iterator[Problem]:
    payment = protocol.payment
    minimum = MIN_HOURLY_FEES.get(payment.currency, 0)
    for session, (minutes, fee) in _get_lowest_paid_sessions(db, protocol).items():
        hourly_fee, suffix = fee * 60 / minutes, f" in session {session}" * (session > 1)
        if not recruitment.gives_credit and 0 < round(hourly_fee, 2) < minimum:
            yield Problem(
                severity="warning",
                message=f"For {format_count(minutes, 'minute')}{suffix}, the fee is "
                f"{payment.currency}{hourly_fee:.2f} an hour, which is below "
                f"{payment.currency}{minimum}.",
            )

    def has_only_unpaid_tasks(steps: list[Step]) -> bool:
        return _has_task(steps) and not any(step.get_payoff_bounds(db) for step in steps)

    if payment.bonus != "none":
        for subject in _describe_conditions(protocol, has_only_unpaid_tasks):
            message = f"{subject} promises a bonus for points, but no step gives any."
            yield Problem(severity="warning", message=message)


_CHECKS: tuple[tuple[str, str, Check], ...] = (
    ("Everyone is asked for consent", "", _check_consent),
    ("Everyone has a task", "", _check_tasks),
    ("Participants see what the player models assume", "/settings", _check_models),
    ("Exits work", "/recruit", _check_exits),
    ("Placeholders are filled in", "/wording", _check_placeholders),
    ("The stated time matches the steps", "/settings", _check_duration),
    ("The pay matches the steps", "/pay", _check_pay),
)


def build_checklist(db: Database, study: Study) -> list[ChecklistItem]:
    """Returns every requirement of `study`, whether it is met or not."""
    items = [
        ChecklistItem(requirement, page, list(check(db, study.protocol, study.recruitment)))
        for requirement, page, check in _CHECKS
    ]
    steps = study.protocol.steps
    if any(any(step.iter_display_rules()) for step in steps):
        messages = find_rule_problems(study.protocol)
        items.append(ChecklistItem("Display rules can be met", "", _create_errors(messages)))
    if any(step.media_references for step in steps):
        errors = _create_errors(find_media_problems(db, study))
        items.append(ChecklistItem("Media are uploaded and described", "/media", errors))
    return items


def _create_errors(messages: Iterable[str]) -> list[Problem]:
    return [Problem(severity="error", message=message) for message in dict.fromkeys(messages)]


def list_problems(db: Database, study: Study) -> list[Problem]:
    """Returns the problems of the checklist of `study`."""
    return [problem for item in build_checklist(db, study) for problem in item.problems]


def apply_changes(
    study: Study, protocol: Protocol | None = None, recruitment: Recruitment | None = None
) -> Study:
    """Returns `study` as it would be with `protocol` and `recruitment`, without storing it."""
    version = replace(study.version, protocol=protocol or study.protocol)
    return replace(study, version=version, recruitment=recruitment or study.recruitment)


def list_new_problems(db: Database, study: Study, changed: Study) -> list[Problem]:
    """Lists the problems of `changed` that participants of `study` have not met already.

    An earlier release may have opened a study that fails a check. It can still be edited, paused
    and opened again, but it cannot get worse.

    Args:
        db: The database.
        study: The stored study.
        changed: A result of `apply_changes`.

    Returns:
        The problems, in the checklist's order.
    """
    known: list[Problem] = []
    if study.state == "open":
        known = list_problems(db, study)
    elif has_participants(db, study):
        last_used = get_used_versions(db, study)[-1].protocol
        known = list_problems(db, apply_changes(study, last_used, Recruitment()))
    return [problem for problem in list_problems(db, changed) if problem not in known]


def validate_readiness(
    db: Database,
    study: Study,
    state: StudyState | None = None,
    protocol: Protocol | None = None,
    recruitment: Recruitment | None = None,
) -> None:
    """Checks a change that opens `study` or leaves it open. None keeps the current value.

    Raises:
        InputError: With every new problem whose severity is "error".
    """
    if (state or study.state) != "open":
        return
    problems = list_new_problems(db, study, apply_changes(study, protocol, recruitment))
    if errors := " ".join(problem.message for problem in problems if problem.severity == "error"):
        if study.state == "open":
            raise InputError(
                f"This would break the open study. {errors} Pause the study to make a change that "
                "takes several edits."
            )
        raise InputError(f"The study cannot open yet. {errors}")
