"""Join codes and the projector view."""

import re

import pytest
from fastapi.testclient import TestClient
from tests.app.helpers import COINS, read_rows
from tests.app.lifecycle_helpers import GAMBLE, set_state
from tests.app.study_helpers import PROLIFIC, StudyClient, fill_next_form, sqlite_only, submit_forms

from playprint_app.play.tables import moves
from playprint_app.studies.classroom import join_codes
from playprint_app.studies.classroom.join_codes import GUESS_LIMIT, GuessThrottle
from playprint_app.studies.classroom.projector import MIN_GROUP_SIZE

WRONG_CODE = "ZZZZZZ"


@pytest.fixture
def fixed_codes(monkeypatch):
    codes = iter(["BCDFGH", "BCDFGH", "JKLMNP"])
    monkeypatch.setattr(join_codes, "generate_code", lambda: next(codes))


def project_code(owner, study):
    match = re.search(r'class="join-code"[^>]*>(.*?)<', owner.get(f"{study.url}/projector").text)
    return match and match[1]


def test_code_is_unique_and_opens_study_until_it_closes(owner, anonymous_client, fixed_codes):
    study, other = StudyClient(owner, ["game"], GAMBLE), StudyClient(owner, ["game"], GAMBLE)
    assert anonymous_client.get("/go/BCDFGH").status_code == 404
    assert [project_code(owner, s) for s in (study, other, study)] == [
        "BCD FGH",
        "JKL MNP",
        "BCD FGH",
    ]
    assert "BCDFGH" in owner.get(f"{study.url}/recruit").text
    full_width = "".join(chr(ord(letter) + 0xFEE0) for letter in "bcdfgh")
    for typed in ("BCDFGH", " bcd-fGh ", full_width):
        assert anonymous_client.get("/go", params={"code": typed}).url == study.link
    assert anonymous_client.get("/go/jklmnp").url == other.link

    set_state(study, "closed")
    other.call_api("PATCH", json={"recruitment": PROLIFIC})
    for closed_study, code in ((study, "BCDFGH"), (other, "JKLMNP")):
        assert anonymous_client.get(f"/go/{code}").status_code == 404
        assert project_code(owner, closed_study) is None
    assert owner.post(f"{study.url}/delete").status_code == 200


@sqlite_only
def test_guessing_is_throttled_without_locking_out_class(app, owner, fixed_codes):
    study, other = StudyClient(owner, ["game"], GAMBLE), StudyClient(owner, ["game"], GAMBLE)
    project_code(owner, study), project_code(owner, other)
    classroom = TestClient(app, client=("192.0.2.1", 1), follow_redirects=False)
    elsewhere = TestClient(app, client=("192.0.2.2", 1), follow_redirects=False)
    assert classroom.get("/go/BCDFGH").status_code == 303
    statuses = [classroom.get(f"/go/{WRONG_CODE}").status_code for _ in range(GUESS_LIMIT.amount)]
    assert statuses == [404] * (GUESS_LIMIT.amount - 1) + [429]
    assert classroom.get("/go/BCDFGH").status_code == 303
    assert classroom.get("/go/JKLMNP").status_code == 429
    assert elsewhere.get("/go/JKLMNP").status_code == 303


def test_ipv6_addresses_of_one_network_share_limit():
    throttle = GuessThrottle()
    for host in range(GUESS_LIMIT.amount):
        assert throttle.allow_attempt(f"2001:db8::{host}", WRONG_CODE)
    assert not throttle.allow_attempt("2001:db8::ffff", WRONG_CODE)
    assert throttle.allow_attempt("2001:db8:1::1", WRONG_CODE)


@sqlite_only
def test_join_page_escapes_input_in_browser_language(anonymous_client):
    headers = {"Accept-Language": "it, es-MX;q=0.8, en;q=0.5"}
    page = anonymous_client.get("/go", params={"code": '"><b>\0'}, headers=headers)
    assert page.status_code == 404 and "<b>" not in page.text
    assert '<html lang="es-MX">' in page.text and "Ningún estudio" in page.text


@sqlite_only
def test_projector_sends_estimates_only_when_revealed_and_for_large_groups(owner, anonymous_client):
    study = StudyClient(owner, ["game"], GAMBLE, conditions=["alpha", "beta"])
    url, trait_count = f"{study.url}/projector", len(GAMBLE.model.targets)
    for index in range(2 * MIN_GROUP_SIZE - 1):
        page = study.enrol(anonymous_client)
        submit_forms(anonymous_client, page, action="stay" if index % 3 else "right")

    polled = owner.get(f"{url}?reveal=true", headers={"HX-Request": "true"})
    for page in (owner.get(url), polled):
        assert "9 players" in page.text
        assert not re.search("<circle|Median|alpha|beta", page.text)

    revealed = owner.get(f"{url}?reveal=true").text
    assert "alpha" in revealed and "beta" in revealed
    assert revealed.count("Shown once 5 people have finished") == trait_count
    swarms = re.findall(r'<svg class="swarm".*?</svg>', revealed, re.DOTALL)
    assert len(swarms) == trait_count
    for swarm in swarms:
        positions = list(map(float, re.findall(r'cx="([\d.]+)%', swarm)))
        assert len(positions) == MIN_GROUP_SIZE and positions == sorted(positions)


def test_projector_counts_players_without_computing_estimates(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"], COINS, recruitment={"shared_computer": True})
    pages = [study.enrol(anonymous_client) for _ in range(4)]
    submit_forms(anonymous_client, pages[0])
    for page in pages[1:3]:
        url, form = fill_next_form(page)
        anonymous_client.post(url, data=form)
    polled = owner.get(f"{study.url}/projector", headers={"HX-Request": "true"}).text
    assert re.findall(r">(\d+) (?:players|finished)", polled) == ["3", "1"]
    assert {move.summary for move in read_rows(db, moves)} == {None}
