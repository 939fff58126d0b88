"""A repeated form submission acts once, and an unsent form survives a sign-out or an outage."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event

import pytest
import sqlalchemy as sa
from tests.app.form_helpers import parse_forms, press_button
from tests.app.helpers import PASSWORD, PATH, TINY_SEARCH, import_design, read_rows
from tests.app.study_helpers import StudyClient, sqlite_only

from playprint_app.accounts.service import invite_first_user
from playprint_app.accounts.tables import api_tokens, invitations, sign_ins, users
from playprint_app.db.database import get_utc_now
from playprint_app.designs.tables import designs
from playprint_app.jobs.tables import jobs
from playprint_app.play.tables import plays
from playprint_app.studies.tables import personal_links, studies
from playprint_app.web import submissions
from playprint_app.web.tables import form_submissions

CREDENTIALS = {"email": "owner@example.org", "password": PASSWORD}
DESIGN_FILE = {"file": ("design.json", PATH.to_json())}


@sqlite_only
def test_repeated_submission_creates_one_item_and_new_page_creates_another(db, owner):
    db.execute_write(users.update().values(is_admin=True))
    study = StudyClient(owner, state="draft", recruitment={"way": "personal"})
    for url, button, table, values in (
        ("/designs/new", "Design it", jobs, TINY_SEARCH),
        ("/designs/import", "Import", designs, {"files": DESIGN_FILE}),
        (f"/designs/{study.design_id}/plays", "Playtest", plays, {}),
        ("/studies", "Create the study", studies, {}),
        (study.url, "Clone this study", studies, {}),
        (study.url, "Simulate", jobs, {}),
        (f"{study.url}/recruit", "Make links", personal_links, {"count": 1}),
        ("/tokens", "Create a token", api_tokens, {}),
        ("/people", "Make a link", invitations, {}),
    ):
        page, initial_count = owner.get(url), len(read_rows(db, table))
        first, second = (press_button(owner, page, button, **values) for _ in range(2))
        assert (second.status_code, second.url) == (200, first.url), button
        assert len(read_rows(db, table)) == initial_count + 1, button
        press_button(owner, owner.get(url), button, **values)
        assert len(read_rows(db, table)) == initial_count + 2, button


def test_concurrent_repetition_waits_for_first_outcome(db, owner, monkeypatch):
    try_claim, is_waiting = submissions._try_claim, Event()

    def hold_claim_until_repeated(db, digest):
        is_claimed = try_claim(db, digest)
        if is_claimed:
            assert is_waiting.wait(120)
        else:
            is_waiting.set()
        return is_claimed

    monkeypatch.setattr(submissions, "_try_claim", hold_claim_until_repeated)
    page = owner.get("/tokens")
    with ThreadPoolExecutor(2) as pool:
        responses = list(pool.map(lambda _: press_button(owner, page, "Create a token"), range(2)))
    assert len({re.search(r"pp_[\w-]+", response.text)[0] for response in responses}) == 1
    assert len(read_rows(db, api_tokens)) == 1


@sqlite_only
def test_different_fields_and_requests_without_key_are_not_deduplicated(db, owner):
    page = owner.get("/designs/import")
    for name in ("First", "Other"):
        content = PATH.model_copy(update={"name": name}).to_json()
        press_button(owner, page, "Import", files={"file": ("design.json", content)})
        import_design(owner, PATH)
    assert sorted(row.name for row in read_rows(db, designs)) == ["First", "Other", "Path", "Path"]


@sqlite_only
def test_rejected_submission_can_be_retried(db, owner, request):
    page = owner.get(f"/sharing{import_design(owner, PATH)}")
    assert press_button(owner, page, "Share", email="outsider@example.org").status_code == 422
    request.getfixturevalue("outsider")
    assert "Remove" in press_button(owner, page, "Share", email="outsider@example.org").text


@sqlite_only
def test_repetition_of_interrupted_request_is_refused(db, owner):
    page = owner.get("/tokens")
    press_button(owner, page, "Create a token")
    claimed_at = get_utc_now() - timedelta(hours=1)
    db.execute_write(form_submissions.update().values(location=None, created_at=claimed_at))
    assert "never finished" in press_button(owner, page, "Create a token").text
    assert len(read_rows(db, api_tokens)) == 1


@sqlite_only
def test_new_token_is_shown_only_briefly_and_only_to_its_sign_in(db, owner, anonymous_client):
    page = owner.post("/tokens")
    token = re.search(r"pp_[\w-]+", page.text)[0]
    anonymous_client.post("/sign-in", data=CREDENTIALS)
    assert token in owner.get(page.url).text
    assert "pp_" not in owner.get("/tokens").text + anonymous_client.get(page.url).text
    db.execute_write(api_tokens.update().values(created_at=get_utc_now() - timedelta(minutes=6)))
    assert "pp_" not in owner.get(page.url).text


@sqlite_only
def test_repeated_join_signs_in_to_one_account(db, anonymous_client):
    link = f"/join/{invite_first_user(db)}"
    for _ in range(2):
        anonymous_client.cookies.clear()
        assert anonymous_client.post(link, data=CREDENTIALS).url.path == "/"
    assert anonymous_client.post(link, data=CREDENTIALS | {"password": "x" * 12}).status_code == 404
    assert len(read_rows(db, users)) == 1


@sqlite_only
def test_form_sent_while_signed_out_is_sent_after_sign_in(db, owner):
    study, text = StudyClient(owner), 'First line\n"Second" <line> & 风险'
    page = owner.get(f"{study.url}/steps/0")
    db.execute_write(sign_ins.delete())
    page = press_button(owner, page, "Save", text=text)
    page = press_button(owner, page, "Sign in", **CREDENTIALS | {"password": "wrong"})
    page = press_button(owner, page, "Sign in", **CREDENTIALS)
    assert PASSWORD not in page.text and study.load(db).protocol.steps[0].text != text
    assert press_button(owner, page, "Send it now").url.path == study.url
    assert study.load(db).protocol.steps[0].text == text


@sqlite_only
def test_unsent_form_holds_no_password_and_asks_for_file_again(db, owner):
    account_page, import_page = owner.get("/account"), owner.get("/designs/import")
    db.execute_write(sign_ins.delete())
    page = press_button(owner, account_page, "Change password", current=PASSWORD, password="x" * 12)
    assert page.url.path == "/sign-in" and PASSWORD not in page.text
    page = press_button(owner, import_page, "Import", files=DESIGN_FILE)
    page = press_button(owner, page, "Sign in", **CREDENTIALS)
    assert 'type="file" name="file"' in page.text
    press_button(owner, page, "Send it now", files=DESIGN_FILE)
    assert len(read_rows(db, designs)) == 1


@sqlite_only
def test_form_sent_during_outage_can_be_sent_again(db, owner, monkeypatch):
    def fail_to_connect():
        raise sa.exc.OperationalError("", {}, Exception("the database is unavailable"))

    page = owner.get("/tokens")
    with monkeypatch.context() as patch:
        patch.setattr(db.engine, "connect", fail_to_connect)
        page = press_button(owner, page, "Create a token", name="Nightly export")
    assert page.status_code == 503
    for _ in range(2):
        press_button(owner, page, "Send the form again")
    assert [row.name for row in read_rows(db, api_tokens)] == ["Nightly export"]


@sqlite_only
@pytest.mark.parametrize("query", ["effect=0.5&name=a%26b+c&x=%2F%2F", ""])
def test_sign_in_keeps_query(owner, anonymous_client, query):
    url = f"/jobs?{query}".removesuffix("?")
    page = anonymous_client.get(url)
    (form,) = parse_forms(page)
    assert anonymous_client.post(form.url, data=CREDENTIALS).url.raw_path.decode() == url
