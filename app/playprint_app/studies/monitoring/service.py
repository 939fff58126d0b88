"""Summary statistics of a study's progress."""

from collections import Counter
from dataclasses import dataclass

from playprint_app.db.database import Database
from playprint_app.studies.monitoring import repository
from playprint_app.studies.payment.terms import to_cents
from playprint_app.studies.queries import ParticipantKind
from playprint_app.studies.repository import Study
from playprint_app.studies.sessions.repository import SessionCounts, count_statuses, list_schedules

DROPOUT_STATUSES = ("expired", "no_consent", "failed_check")


@dataclass(frozen=True)
class StudyOverview:
    """The monitor's statistics. The field names are keys in the API.

    Attributes:
        statuses: Participant counts by status.
        by_condition: Participant counts by condition and status.
        reached: The number of participants who reached each step, by step name.
        dropped: The number of participants who dropped out at each step, by step name.
        median_seconds: The median duration of completed real participants.
        hourly_cents: Their mean pay per hour, at the median duration.
        withdrawn_after_finishing: The withdrawn participants who are paid and occupy a slot.
        occupied_slots: Those, and the active and the completed participants.
        excluded: The number of participants, among those counted, who are not analysed.
        tests: The number of participants marked as tests. No other field counts them.
        later_sessions: Counts by session number, condition and status. Apart from `reached` and
            `dropped`, the other fields are about the first session.
    """

    statuses: Counter[str]
    by_condition: dict[str, Counter[str]]
    reached: dict[str, int]
    dropped: dict[str, int]
    median_seconds: float | None
    hourly_cents: int | None
    withdrawn_after_finishing: int
    occupied_slots: int
    excluded: int
    tests: int
    later_sessions: SessionCounts


def compute_overview(db: Database, study: Study, kind: ParticipantKind) -> StudyOverview:
    """Computes the statistics of the participants of `kind` in `study`."""
    with db.open_snapshot() as snapshot:  # so that the counts of separate queries add up
        return _compute_overview(snapshot, study, kind)


def _compute_overview(db: Database, study: Study, kind: ParticipantKind) -> StudyOverview:
    statuses = Counter[str]()
    by_condition = {arm: Counter[str]() for arm in study.protocol.arms}
    reached = Counter({step.name: 0 for step in study.protocol.steps})
    dropped = Counter[str]()
    total_cents, withdrawn_after_finishing = 0.0, 0
    for cohort in repository.list_cohorts(db, study, kind):
        status, count = cohort.status, cohort.participant_count
        if status != "withdrawn":
            reached.update({step.name: count for step in cohort.steps[: cohort.position + 1]})
        if status in DROPOUT_STATUSES:
            dropped[cohort.steps[cohort.position].name] += count
        if cohort.session > 1:
            continue
        statuses[status] += count
        if status == "withdrawn":
            withdrawn_after_finishing += cohort.finished_count
            continue
        by_condition.setdefault(cohort.condition, Counter())[status] += count
        if status == "completed" and kind == "participant":
            fee = cohort.version.apply_recruitment(study.recruitment).terms.fee
            total_cents += (cohort.bonus_cents or 0) + count * float(to_cents(fee))
    for condition, count in repository.count_withdrawals(db, study, kind).items():
        by_condition.setdefault(condition, Counter())["withdrawn"] = count
    completed_count = statuses["completed"] if kind == "participant" else 0
    median = repository.get_median_seconds(db, study, completed_count) if completed_count else None
    hourly = round(total_cents / completed_count * 3600 / median) if median else None
    test_count, excluded_count = repository.count_marks(db, study, kind)
    return StudyOverview(
        *(statuses, by_condition, dict(reached), dict(dropped), median, hourly),
        withdrawn_after_finishing=withdrawn_after_finishing,
        occupied_slots=statuses["active"] + statuses["completed"] + withdrawn_after_finishing,
        excluded=excluded_count,
        tests=test_count,
        later_sessions=count_statuses(list_schedules(db, study, kind)),
    )
