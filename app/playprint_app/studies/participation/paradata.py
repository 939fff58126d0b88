"""Enforces a page's time limits, and records its timing and playback with the submission."""

from dataclasses import replace
from typing import Any

from playprint_app.studies.steps.base import Step
from playprint_app.studies.steps.context import (
    PARADATA_KEY,
    AnswerError,
    Form,
    StepContext,
    StepResult,
)


def validate_page(step: Step, context: StepContext, form: Form) -> StepResult:
    """Validates the submission `form` of `step`, and adds its paradata to the result.

    A submission that arrives after the deadline is kept and marked as a timeout, because the
    server cannot tell a late answer from a lost connection.

    Raises:
        AnswerError: If the submission is early, or `step` rejects it.
    """
    paradata: dict[str, Any] = {}
    if timer := context.timer:
        is_automatic = "timed_out" in form
        if timer.remaining_wait or (is_automatic and not timer.is_expired):
            raise AnswerError({"_timer": context.texts.too_early})
        context = replace(context, is_timed_out=timer.is_timeout(is_automatic))
        paradata["timing"] = {"seconds": round(timer.elapsed_seconds, 1)}
        if timer.timeout_seconds:
            paradata["timing"]["timed_out"] = int(context.is_timed_out)
    if context.playable_media and "playback_tracked" in form:
        paradata["played"] = [int(f"played.{name}" in form) for name in context.playable_media]
    result = step.validate_submission(context, form)
    return result._replace(data=result.data | {PARADATA_KEY: paradata}) if paradata else result


def simulate_page(context: StepContext, form: Form) -> tuple[StepContext, Form]:
    """Returns a bot's `context` and `form` after the minimum time, with all media played."""
    timer = context.timer and context.timer._replace(elapsed_seconds=context.timer.wait_seconds)
    fields = ("playback_tracked", *(f"played.{name}" for name in context.playable_media))
    return replace(context, timer=timer), {**form, **dict.fromkeys(fields, "on")}
