import re
from datetime import timedelta

import pytest
from tests.app.helpers import PASSWORD, read_rows
from tests.app.study_helpers import create_auth_headers
from typer.testing import CliRunner

from playprint_app.accounts.access import SIGN_IN_COOKIE
from playprint_app.accounts.service import invite_first_user
from playprint_app.accounts.tables import sign_ins, users
from playprint_app.cli.admin import commands
from playprint_app.db.database import get_utc_now

OWNER_CREDENTIALS = {"email": "owner@example.org", "password": PASSWORD}


def test_first_invitation_creates_one_admin_and_expires(db, anonymous_client):
    assert "printed in the terminal" in anonymous_client.get("/").text
    stale, token = invite_first_user(db), invite_first_user(db)
    assert anonymous_client.get(f"/join/{stale}").status_code == 404
    assert anonymous_client.post(f"/join/{token}", data=OWNER_CREDENTIALS).url.path == "/"
    repeated = anonymous_client.post(
        f"/join/{token}", data=OWNER_CREDENTIALS | {"email": "second@example.org"}
    )
    assert repeated.status_code == 404
    assert [(user.email, user.is_admin) for user in read_rows(db, users)] == [
        (OWNER_CREDENTIALS["email"], True)
    ]
    assert invite_first_user(db) is None


def test_join_rejects_short_password_and_keeps_invitation(db, anonymous_client):
    link = f"/join/{invite_first_user(db)}"
    rejected = anonymous_client.post(link, data=OWNER_CREDENTIALS | {"password": "short"})
    assert "at least 10 characters" in rejected.text
    assert OWNER_CREDENTIALS["email"] in rejected.text
    assert anonymous_client.post(link, data=OWNER_CREDENTIALS).url.path == "/"


def test_sign_in_ignores_email_case_and_redirects_to_next(owner, anonymous_client):
    page = anonymous_client.get("/jobs")
    assert page.url.path == "/sign-in"
    response = anonymous_client.post(
        page.url, data=OWNER_CREDENTIALS | {"email": " Owner@Example.org"}
    )
    assert response.url.path == "/jobs"
    assert "HttpOnly; Max-Age=2592000; Path=/; SameSite=lax" in str(response.history[0].headers)


def test_sign_in_ignores_external_redirect(owner, anonymous_client):
    for location in ("//example.org", "https://example.org", "/\\example.org"):
        response = anonymous_client.post(
            "/sign-in", params={"next": location}, data=OWNER_CREDENTIALS, follow_redirects=False
        )
        assert response.headers["location"] == "/"


def test_sign_in_is_throttled_per_account_after_ten_failures(owner, outsider, anonymous_client):
    wrong_credentials = OWNER_CREDENTIALS | {"password": "not the password"}
    assert {
        anonymous_client.post("/sign-in", data=wrong_credentials).status_code for _ in range(10)
    } == {401}
    assert anonymous_client.post("/sign-in", data=OWNER_CREDENTIALS).status_code == 429
    other_credentials = OWNER_CREDENTIALS | {"email": "outsider@example.org"}
    assert anonymous_client.post("/sign-in", data=other_credentials).url.path == "/"


def test_sign_out_invalidates_cookie(owner, anonymous_client):
    anonymous_client.cookies.set(SIGN_IN_COOKIE, owner.cookies[SIGN_IN_COOKIE])
    assert anonymous_client.get("/jobs").url.path == "/jobs"
    owner.post("/sign-out")
    assert anonymous_client.get("/jobs").url.path == "/sign-in"


def test_expired_sign_in_is_rejected(db, owner):
    with db.write() as connection:
        connection.execute(
            sign_ins.update().values(expires_at=get_utc_now() - timedelta(seconds=1))
        )
    assert owner.get("/jobs").url.path == "/sign-in"


@pytest.mark.parametrize("email", ["nobody@example.org", "nul\0@example.org"])
def test_sign_in_with_unknown_email_returns_401(owner, anonymous_client, email):
    assert (
        anonymous_client.post("/sign-in", data=OWNER_CREDENTIALS | {"email": email}).status_code
        == 401
    )


def test_invitation_requires_admin_and_is_revocable(db, owner, anonymous_client):
    assert owner.post("/people").status_code == 403
    with db.write() as connection:
        connection.execute(users.update().values(is_admin=True))
    kept, revoked = (re.search(r"/join/[\w-]+", owner.post("/people").text)[0] for _ in range(2))
    newest = re.search(r'name="invitation" value="(\w+)"', owner.get("/people").text)[1]
    owner.post("/people/invitations/revoke", data={"invitation": newest})
    assert anonymous_client.get(revoked).status_code == 404
    assert (
        anonymous_client.post(kept, data=OWNER_CREDENTIALS | {"email": "new@example.org"}).url.path
        == "/"
    )
    assert anonymous_client.get("/people").status_code == 403


def test_password_change_requires_current_password_and_revokes_sign_ins(owner, anonymous_client):
    anonymous_client.post("/sign-in", data=OWNER_CREDENTIALS)
    new_password = {"password": "another long one"}
    assert owner.post("/account", data=new_password | {"current": "wrong"}).status_code == 422
    assert (
        "has been changed" in owner.post("/account", data=new_password | {"current": PASSWORD}).text
    )
    assert anonymous_client.get("/jobs").url.path == "/sign-in"
    assert anonymous_client.post("/sign-in", data=OWNER_CREDENTIALS).status_code == 401
    assert anonymous_client.post("/sign-in", data=OWNER_CREDENTIALS | new_password).url.path == "/"


def test_sign_in_is_listed_and_revocable_only_by_its_user(owner, outsider, anonymous_client):
    anonymous_client.post(
        "/sign-in", data=OWNER_CREDENTIALS, headers={"User-Agent": "(X11; Linux) Firefox/140.0"}
    )
    page = owner.get("/account").text
    assert "Firefox on Linux" in page
    form = {"only": re.search(r'name="only" value="(\w+)"', page)[1]}
    for client, location in ((outsider, "/jobs"), (owner, "/sign-in")):
        assert client.post("/account/sign-ins/revoke", data=form).url.path == "/account"
        assert anonymous_client.get("/jobs").url.path == location


def test_reset_password_command_revokes_sign_ins_and_tokens(db, owner, tmp_path):
    token = create_auth_headers(owner)
    arguments = ["reset-password", OWNER_CREDENTIALS["email"], f"--data-dir={tmp_path}"]
    env = {"PLAYPRINT_DATABASE_URL": db.url}
    CliRunner().invoke(commands, arguments, input="another long one\n" * 2, env=env)
    assert owner.get("/jobs").url.path == "/sign-in"
    assert owner.get("/api/v1/jobs", headers=token).status_code == 401
    assert (
        owner.post("/sign-in", data=OWNER_CREDENTIALS | {"password": "another long one"}).url.path
        == "/"
    )
