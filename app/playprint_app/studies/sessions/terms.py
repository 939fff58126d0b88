"""The duration and the payment terms of each session of a study."""

from dataclasses import replace
from functools import partial

from playprint_app.db.database import Database
from playprint_app.designs.repository import get_design
from playprint_app.studies.payment.terms import PaymentTerms, to_cents
from playprint_app.studies.protocol import Protocol, estimate_duration
from playprint_app.studies.repository import StudyVersion
from playprint_app.web.formatting import format_number


def get_session_minutes(
    db: Database, protocol: Protocol, condition: str | None, session: int
) -> int:
    """Returns the minutes that participants of `condition` are told for `session`."""
    step = protocol.get_session_steps(condition).get(session)
    if step is None:
        return protocol.minutes
    steps = protocol.split_sessions(condition)[session - 1]
    return step.minutes or estimate_duration(steps, partial(get_design, db))


def apply_session(
    db: Database, version: StudyVersion, condition: str | None, session: int
) -> StudyVersion:
    """Returns a copy of `version` whose terms are those of one `session` of `condition`.

    A session without a paid step has no bonus. The terms announce the sessions that follow.
    """
    protocol, terms = version.protocol, version.terms
    sessions = protocol.split_sessions(condition)
    if len(sessions) == 1 or session > len(sessions):  # a withdrawal erases the condition
        return version
    changes: dict[str, object] = {"fee": get_session_fee(protocol, condition, session)}
    if not any(step.get_payoff_bounds(db) for step in sessions[session - 1]):
        changes["bonus"], terms = "none", replace(terms, endowment_cents=0)
    announcements = tuple(
        _format_announcement(db, protocol, terms, condition, later)
        for later in range(session + 1, len(sessions) + 1)
    )
    payment = protocol.payment.model_copy(update=changes)
    return replace(version, terms=replace(terms, payment=payment, announcements=announcements))


def get_session_fee(protocol: Protocol, condition: str | None, session: int) -> float:
    """Returns the fee for finishing `session` in `condition`, in currency units."""
    step = protocol.get_session_steps(condition).get(session)
    return protocol.payment.fee if step is None or step.fee is None else step.fee


def _format_announcement(
    db: Database, protocol: Protocol, terms: PaymentTerms, condition: str | None, session: int
) -> str:
    step, texts = protocol.get_session_steps(condition)[session], protocol.texts
    plan = texts.format_message(
        "session_plan",
        number=session,
        days=format_number(step.opens_after_days),
        window=format_number(step.open_for_days),
        minutes=get_session_minutes(db, protocol, condition, session),
    )
    fee = get_session_fee(protocol, condition, session)
    if terms.gives_credit or not fee:
        return plan
    return f"{plan} {texts.format_message('session_fee', fee=terms.format_money(to_cents(fee)))}"
