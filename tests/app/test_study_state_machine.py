"""Random sequences of participants', researchers' and administrators' actions on one study.

The model knows only what those people see: pages, the API and downloaded bonus files.
"""

import re
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from tests.app.erasure_helpers import find_values, read_database_bytes
from tests.app.lifecycle_helpers import (
    LISTING_IDS,
    build_query,
    create_paid_study,
    download_bonus_lines,
    edit_protocol,
    request_purge,
    restore_file,
    set_marks,
    set_paid,
    set_state,
)
from tests.app.session_helpers import (
    FOLLOW_UP,
    RETEST,
    TWO_LISTINGS,
    build_follow_up_query,
    start_follow_up,
)
from tests.app.study_helpers import SURVEY, fill_next_form, sqlite_only

from playprint_app.accounts.throttle import Throttle
from playprint_app.db.backups import create_backup
from playprint_app.erasure.compaction import compact_database
from playprint_app.studies.payment import repository
from playprint_app.studies.repository import get_version
from playprint_app.studies.tables import participants

PERSON_COUNT = 5
MAX_FILE_LINES = 2
SUBMISSIONS_TO_FINISH = 4
INDICES = st.integers(0, PERSON_COUNT - 1)
SUBMISSION_COUNTS = st.sampled_from([SUBMISSIONS_TO_FINISH, 2, 0])


@dataclass(eq=False)
class Person:
    """One session of a person. `bonus` is the currency and amount that its last page promised."""

    query: dict[str, str]
    first: Person | None = None
    url: str | None = None
    number: int | None = None
    bonus: tuple[str, str] | None = None
    has_withdrawn: bool = False
    marks: dict = field(default_factory=dict)
    payments: list[str] = field(default_factory=list)

    @property
    def is_owed(self):
        return self.bonus is not None and not self.marks.get("is_test") and not self.payments

    @property
    def survives_restore(self):
        return bool(self.bonus or self.has_withdrawn or (self.marks and not self.first))


def parse_bonus(page):
    match = re.search(r"Your bonus is (\D)(\d+\.\d\d)", page.text)
    return match and match.groups()


def dump_tables(db):
    with closing(sqlite3.connect(db.file)) as connection:
        names = connection.execute("SELECT name FROM sqlite_schema WHERE type = 'table'").fetchall()
        return repr([connection.execute(f'SELECT * FROM "{name}"').fetchall() for (name,) in names])


class StudyMachine(RuleBasedStateMachine):
    def __init__(self, db, study, client, directory):
        super().__init__()
        self.db, self.study, self.client, self.directory = db, study, client, directory
        self.people = [Person(build_query(i, LISTING_IDS[i == 1])) for i in range(PERSON_COUNT)]
        self.follow_ups = [
            Person(build_follow_up_query(index), first, marks=first.marks)
            for index, first in enumerate(self.people)
        ]
        self.sessions = [*self.people, *self.follow_ups]
        self.backups, self.is_purged = [], False
        self.erased_values = set()

    @initialize(submission_counts=st.lists(SUBMISSION_COUNTS, min_size=3, max_size=3))
    def enrol_around_backup(self, submission_counts):
        for index, submission_count in enumerate(submission_counts):
            self.start(index, submission_count)
            if index == 1:
                self.start_follow_up(0, submission_counts[2])
                self.save_backup()

    def select_enrolled(self, index):
        enrolled = [person for person in self.sessions if person.url]
        return enrolled[index % len(enrolled)]

    def observe_page(self, person, page):
        assert page.status_code == 200, page.text
        if person.bonus or parse_bonus(page):
            assert person.bonus or not (self.is_purged or person.has_withdrawn)
            person.bonus = person.bonus or parse_bonus(page)
            assert parse_bonus(page) == person.bonus, "a promised bonus changed"

    def submit_forms(self, person, submission_count):
        page = self.client.get(person.url)
        self.observe_page(person, page)
        for _ in range(submission_count):
            answers = dict.fromkeys(("answer.remark", "answer.note"), f"answer at {person.url}")
            if form := fill_next_form(page, **answers):
                page = self.client.post(form[0], data=form[1])
                self.observe_page(person, page)

    @rule(index=INDICES, submission_count=SUBMISSION_COUNTS)
    def start(self, index, submission_count):
        person = self.people[index]
        self.client.cookies.clear()
        page = self.study.enrol(self.client, **person.query)
        assert page.status_code == 200
        if page.url.path.startswith("/part/"):
            assert not self.is_purged
            assert person.url == page.url.path or not person.survives_restore, "enrolled twice"
            person.url = page.url.path
            query = participants.select().filter_by(token=person.url.removeprefix("/part/"))
            person.number = self.db.fetch_row(query).id
            self.submit_forms(person, submission_count)

    @rule(index=INDICES, submission_count=SUBMISSION_COUNTS)
    def start_follow_up(self, index, submission_count):
        session = self.follow_ups[index]
        page = start_follow_up(self.study, self.client, index)
        assert page.status_code == 200
        if page.url.path.startswith("/part/"):
            assert session.first.bonus, "started without finishing the first session"
            assert not (self.is_purged or session.first.has_withdrawn)
            assert session.url == page.url.path or not session.survives_restore, "started twice"
            session.url, session.number = page.url.path, session.first.number
            self.submit_forms(session, submission_count)

    @rule(index=INDICES, is_resuming=st.booleans())
    def reload(self, index, is_resuming):
        person = self.select_enrolled(index)
        self.observe_page(person, self.client.request("POST" if is_resuming else "GET", person.url))

    @rule(index=INDICES, submission_count=st.sampled_from([SUBMISSIONS_TO_FINISH, 1]))
    def submit(self, index, submission_count):
        self.submit_forms(self.select_enrolled(index), submission_count)

    @rule(index=INDICES)
    def withdraw(self, index):
        person = self.select_enrolled(index)
        self.observe_page(person, self.client.post(f"{person.url}/withdraw"))
        # A follow-up starts from the recruiter id alone, so it cannot erase the first session.
        for session in self.sessions:
            if session.url and person in (session, session.first):
                self.record_withdrawal(session)

    def record_withdrawal(self, person):
        person.has_withdrawn = True
        self.erased_values |= {f"answer at {person.url}", f"reason for {person.url}"}
        self.erased_values.add(person.query["SESSION_ID"])
        if not (person.first or person).bonus:
            self.erased_values.add(person.query["PROLIFIC_PID"])
        if not person.first:
            person.marks.pop("exclusion_reason", None)

    @rule(index=INDICES, is_exclusion=st.booleans())
    def toggle_mark(self, index, is_exclusion):
        person = self.select_enrolled(index)
        person = person.first or person
        if is_exclusion and not person.has_withdrawn:
            reason = None if person.marks.get("exclusion_reason") else f"reason for {person.url}"
            marks = {"exclusion_reason": reason}
        else:
            marks = {"is_test": not person.marks.get("is_test")}
        set_marks(self.study, person.number, **marks)
        person.marks |= marks

    @rule(endowment=st.integers(2, 9), currency=st.sampled_from("£€"))
    def edit(self, endowment, currency):
        response = edit_protocol(self.study, "payment", endowment=endowment, currency=currency)
        assert response.status_code == 200 or "currency cannot change" in response.text

    @rule(state=st.sampled_from(["open", "paused", "closed"]), stop_active=st.booleans())
    def update_state(self, state, stop_active):
        response = set_state(self.study, state, stop_active=stop_active and state == "closed")
        assert response.status_code == (422 if self.is_purged and state != "closed" else 200)

    @rule()
    def create_bonus_files(self):
        assert self.study.call_api("POST", "/bonuses").status_code in (201, 422)

    @rule(is_partial=st.booleans())
    def pay(self, is_partial=False):
        self.create_bonus_files()
        files = self.study.call_api("GET", "/bonuses").json()
        unpaid_files = [file for file in files if file["people"] and not file["paid_at"]]
        for file in unpaid_files[: 1 if is_partial else None]:
            payees = self.record_payments(file)
            assert len({person.bonus[0] for person in payees}) == 1, "mixed currencies"
            assert set_paid(self.study, file["number"]).status_code == 204
        assert is_partial or not any(person.is_owed for person in self.sessions), "a bonus was lost"

    def record_payments(self, file):
        lines = [line.split(",") for line in download_bonus_lines(self.study, file["number"])]
        assert len(lines) == file["people"] <= MAX_FILE_LINES
        sessions = self.people if file["session"] == 1 else self.follow_ups
        people = {str(p.number) if self.is_purged else p.query["PROLIFIC_PID"]: p for p in sessions}
        for payee_id, amount in lines:
            person = people[payee_id]
            assert not person.payments, "paid twice"
            assert person.is_owed
            assert amount == person.bonus[1]
            assert self.is_purged or file["listing_id"] == person.query["STUDY_ID"]
            person.payments.append(amount)
        return [people[payee_id] for payee_id, _ in lines]

    @rule(is_prepared=st.booleans())
    def purge(self, is_prepared):
        if is_prepared:
            self.update_state("closed", stop_active=True)
            self.pay()
        if request_purge(self.study).status_code != 200:
            assert not is_prepared
            return
        assert not any(person.is_owed for person in self.sessions), "an unpaid id was purged"
        self.is_purged = True
        for person in self.sessions:
            self.erased_values |= set(person.query.values())

    @rule()
    def save_backup(self):
        self.backups.append(self.directory / f"backup-{len(self.backups)}")
        create_backup(self.db, self.backups[-1])

    @rule(index=st.integers(0, 2))
    def restore(self, index):
        restore_file(self.db, self.backups[-1 - index % len(self.backups)])
        self.client.app.state.session_cache.invalidate()
        for person in self.sessions:
            if person.url and self.client.get(person.url).status_code == 404:
                assert not person.survives_restore, "a restore removed a participant"
                person.url = person.number = None

    @invariant()
    def check_counts(self):
        rows = {row["number"]: row for row in self.study.call_api("GET", "/participants").json()}
        for person in filter(lambda person: person.url, self.people):
            row = rows[person.number]
            assert (row["status"] == "withdrawn") == person.has_withdrawn
            assert (row["status"] == "completed") == bool(person.bonus and not person.has_withdrawn)
            assert row["is_test"] == person.marks.get("is_test", False)
            assert row["exclusion_reason"] == person.marks.get("exclusion_reason")
        overview = self.study.call_api("GET", "/monitor").json()
        statuses = Counter(row["status"] for row in rows.values() if not row["is_test"])
        assert overview["statuses"] == statuses
        assert sum(map(Counter, overview["by_condition"].values()), Counter()) == statuses
        assert overview["tests"] == len(rows) - statuses.total()
        finishers = [p for p in self.people if p.bonus and not p.marks.get("is_test")]
        assert overview["occupied_slots"] == len(finishers) + statuses["active"]
        returned = [
            p
            for p in self.follow_ups
            if p.bonus and not (p.has_withdrawn or p.marks.get("is_test"))
        ]
        counts = overview["later_sessions"].get("2", {}).values()
        assert sum(by_status.get("completed", 0) for by_status in counts) == len(returned)

    @invariant()
    def check_erasure(self):
        assert compact_database(self.db)
        assert find_values(dump_tables(self.db).encode(), self.erased_values) == []
        assert find_values(read_database_bytes(self.db), self.erased_values) == []

    def teardown(self):
        self.pay()


def copy_sqlite_contents(source_file, target_file):
    with (
        closing(sqlite3.connect(source_file)) as source,
        closing(sqlite3.connect(target_file)) as target,
    ):
        source.backup(target)


@pytest.mark.hypothesis
@sqlite_only
def test_random_histories_pay_once_count_exactly_and_erase(
    db, owner, anonymous_client, tmp_path, monkeypatch
):
    monkeypatch.setattr(repository, "MAX_PROLIFIC_LINES", MAX_FILE_LINES)
    payment = {"per_point": 0.1, "endowment": 1}
    later_survey = SURVEY | {
        "name": "later",
        "questions": [SURVEY["questions"][-1] | {"name": "note"}],
    }
    steps = "consent", SURVEY, "game", FOLLOW_UP | {"opens_after_days": 0}, later_survey, RETEST
    study = create_paid_study(owner, steps, TWO_LISTINGS, conditions=["a", "b"], payment=payment)
    copy_sqlite_contents(db.file, tmp_path / "initial")

    def create_machine():
        copy_sqlite_contents(tmp_path / "initial", db.file)
        get_version.cache_clear()
        anonymous_client.app.state.session_cache.invalidate()
        anonymous_client.app.state.throttle = Throttle()
        return StudyMachine(db, study, anonymous_client, tmp_path)

    machine_settings = settings(
        max_examples=settings().max_examples // 20,
        stateful_step_count=20,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(create_machine, settings=machine_settings)
