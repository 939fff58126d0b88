"""Access ends with its grant: shares, passwords, accounts and restores."""

import re

import pytest
from fastapi.testclient import TestClient
from tests.app.erasure_helpers import run_command
from tests.app.form_helpers import press_button
from tests.app.helpers import PASSWORD, PATH, import_design, read_rows, start_playtest
from tests.app.study_helpers import StudyClient, create_auth_headers, run_participant, sqlite_only

from playprint_app.accounts.tables import shares, users
from playprint_app.db.database import metadata

LEAVER = {"email": "outsider@example.org"}
LEAVER_CREDENTIALS = LEAVER | {"password": PASSWORD}
HANDOVER = LEAVER | {"successor": "owner@example.org"}


@pytest.fixture
def admin(db, owner, outsider):
    db.execute_write(users.update().values(is_admin=True))
    return owner


def open_share_link(client, design_url):
    page = client.post(f"{design_url}/share", data={"is_open": True})
    return re.search(r"/share/[\w-]+", page.text)[0]


@sqlite_only
@pytest.mark.parametrize("shared_item", ["design", "study"])
def test_colleague_share_link_closes_on_unshare(owner, outsider, anonymous_client, shared_item):
    study = StudyClient(owner)
    design_url = f"/designs/{study.design_id}"
    sharing_url = f"/sharing{design_url if shared_item == 'design' else study.url}"
    owner.post(sharing_url, data=LEAVER)
    own_link, link = (open_share_link(client, design_url) for client in (owner, outsider))
    play_url = anonymous_client.post(link).url
    owner.post(f"{sharing_url}/remove", data={"colleague": 2})
    assert [anonymous_client.request(m, link).status_code for m in ("GET", "POST")] == [404, 404]
    assert [anonymous_client.get(url).status_code for url in (own_link, play_url)] == [200, 200]


@sqlite_only
def test_password_change_revokes_only_own_tokens(owner, outsider):
    tokens = [create_auth_headers(client) for client in (owner, outsider)]
    owner.post("/account", data={"current": PASSWORD, "password": "another long one"})
    assert [owner.get("/api/v1/jobs", headers=token).status_code for token in tokens] == [401, 200]
    assert owner.get("/jobs").url.path == "/jobs"


@sqlite_only
def test_disabling_account_ends_all_its_access(admin, outsider, anonymous_client):
    study = StudyClient(outsider)
    link = open_share_link(outsider, f"/designs/{study.design_id}")
    invitation = re.search(r"/join/[\w-]+", outsider.post("/people").text)[0]
    assert "own account" in admin.post("/people/disable", data={"email": "owner@example.org"}).text

    press_button(admin, admin.get("/people"), "Disable")
    assert outsider.get("/jobs").url.path == "/sign-in"
    assert study.call_api("GET").status_code == 401
    assert [anonymous_client.get(url).status_code for url in (link, invitation)] == [404, 404]
    assert "account is disabled" in outsider.post("/sign-in", data=LEAVER_CREDENTIALS).text
    assert "is disabled" in admin.post(f"/sharing{import_design(admin, PATH)}", data=LEAVER).text
    assert "Your answers are saved" in run_participant(study, anonymous_client).text

    press_button(admin, admin.get("/people"), "Enable")
    assert outsider.post("/sign-in", data=LEAVER_CREDENTIALS).url.path == "/"
    assert study.call_api("GET").status_code == 401


def test_handover_transfers_all_work_and_keeps_colleagues(app, db, admin, outsider):
    study = StudyClient(outsider)
    design_url = f"/designs/{study.design_id}"
    start_playtest(outsider, design_url)
    job_url = outsider.post("/analyses/reproduce").url.path
    with TestClient(app) as colleague:
        invitation = re.search(r"/join/[\w-]+", admin.post("/people").text)[0]
        colleague.post(invitation, data={"email": "colleague@example.org", "password": PASSWORD})
        for email in ("owner@example.org", "colleague@example.org"):
            outsider.post(f"/sharing{study.url}", data={"email": email})
        own_link = open_share_link(admin, design_url)
        open_share_link(outsider, design_url)
        assert "Disable the account" in admin.post("/people/hand-over", data=HANDOVER).text

        admin.post("/people/disable", data=LEAVER)
        page = press_button(admin, admin.get("/people"), "Hand over", **HANDOVER)
        assert "owns no work" in page.text
        for url in (f"/sharing{study.url}", f"/sharing{design_url}", job_url, "/plays/1", own_link):
            assert admin.get(url).status_code == 200, url
        assert [colleague.get(url).status_code for url in (study.url, design_url)] == [200, 200]
    assert [(share.owner_id, share.user_id) for share in read_rows(db, shares)] == [(1, 3)]
    owned_tables = [table for table in metadata.sorted_tables if "owner_id" in table.c]
    assert {row.owner_id for table in owned_tables for row in read_rows(db, table)} == {1}


def test_restore_keeps_new_password_and_disabled_account(
    db, admin, outsider, anonymous_client, tmp_path
):
    design_url, revoked_token = import_design(admin, PATH), create_auth_headers(admin)
    run_command(db, tmp_path, "backup", tmp_path / "backup.sqlite")
    admin.post("/people/disable", data=LEAVER)
    admin.post("/account", data={"current": PASSWORD, "password": "another long one"})
    run_command(db, tmp_path, "restore", tmp_path / "backup.sqlite")

    assert admin.get(design_url).url.path == design_url
    assert admin.get("/api/v1/jobs", headers=revoked_token).status_code == 401
    assert outsider.get("/jobs").url.path == "/sign-in"
    assert outsider.post("/sign-in", data=LEAVER_CREDENTIALS).status_code == 403
    old_credentials = {"email": "owner@example.org", "password": PASSWORD}
    assert anonymous_client.post("/sign-in", data=old_credentials).status_code == 401
