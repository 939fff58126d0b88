"""Error pages, typed numbers, plurals and text direction on participants' pages."""

import mimetypes

import pytest
from fastapi.testclient import TestClient
from tests.app.helpers import read_rows
from tests.app.negotiation_helpers import negotiate
from tests.app.study_helpers import (
    SURVEY,
    StudyClient,
    fill_next_form,
    run_participant,
    sqlite_only,
)

from playprint_app.composition import collect_withdrawal_handlers
from playprint_app.studies.erasure import withdraw_participant
from playprint_app.studies.messages import PageTexts, StudyTexts, render_markdown
from playprint_app.studies.participation import routes, step_runner
from playprint_app.studies.steps.numbers import parse_number
from playprint_app.studies.tables import participants
from playprint_app.web.static_files import create_static_app

GERMAN = {"request_error": "Das ging nicht.", "server_error": "Bitte warten.", "back": "Zurück"}


@sqlite_only
def test_errors_are_in_the_study_wording_with_a_way_back(app, owner, anonymous_client, monkeypatch):
    client, study = anonymous_client, StudyClient(owner, [SURVEY], language="de", texts=GERMAN)
    page = study.enrol(client)
    url, form = fill_next_form(page, **{"answer.age": "3"})
    assert client.post(url, data=form).status_code == 422
    assert client.get(url).text == client.get(f"{url}/move").text == page.text

    def check_error(response, status, message, back_url):
        assert response.status_code == status
        for expected in ('<html lang="de">', message, f'href="{back_url}">Zurück'):
            assert expected in response.text

    check_error(client.get(f"{page.url}/missing"), 404, "Das ging nicht.", page.url.path)
    check_error(client.post(url, data={"sequence": "x"}), 422, "Das ging nicht.", page.url.path)
    link_path = study.link.removeprefix("http://testserver")
    check_error(client.put(f"{study.link}?id=7"), 405, "Das ging nicht.", f"{link_path}?id=7")
    monkeypatch.setattr(routes, "get_step_values", None)
    failure = TestClient(app, raise_server_exceptions=False).get(page.url)
    check_error(failure, 500, "Bitte warten.", page.url.path)
    assert "Check that the link is complete" in client.get("/part/unknown").text


@sqlite_only
@pytest.mark.parametrize("request_kind", ["page", "move", "continue", "feedback"])
def test_request_during_withdrawal_shows_the_withdrawal_page(
    db, owner, anonymous_client, monkeypatch, request_kind
):
    study = StudyClient(owner, ["game"], feedback="end")
    is_finished = request_kind == "feedback"
    page = (
        run_participant(study, anonymous_client) if is_finished else study.enrol(anonymous_client)
    )
    get_version = step_runner.get_version

    def withdraw_after_row_is_read(*arguments):
        withdraw_participant(db, read_rows(db, participants)[0].id, collect_withdrawal_handlers())
        return get_version(*arguments)

    monkeypatch.setattr(step_runner, "get_version", withdraw_after_row_is_read)
    if suffix := {"move": "/0/move", "continue": "/0"}.get(request_kind):
        form = {"sequence": 1, "action": "stay"}
        response = anonymous_client.post(f"{page.url}{suffix}", data=form)
    else:
        response = anonymous_client.get(page.url)
    assert (response.status_code, "You have withdrawn" in response.text) == (200, True)


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("1,5", "en", 1.5),
        ("1.5", "de", 1.5),
        ("0,125", "de", 0.125),
        ("1.500", "en-GB", 1.5),
        ("1.500", "zh", 1.5),
        ("1.500", "qqq", "Please write 1500"),
        ("1,5000", "de", 1.5),
        ("−2", "en", -2),
        ("١٫٥", "ar", 1.5),  # noqa: RUF001
        ("３０", "ja", 30),  # noqa: RUF001
        ("1,500", "en", "Please write 1500 or 1,5000"),
        ("1.500", "de", "Please write 1500 or 1.5000"),
        ("1.234,5", "de", "give a number"),
        ("1 000", "fr", "give a number"),
        ("2²", "en", "give a number"),
    ],
)
def test_typed_number_is_parsed_or_questioned(text, language, expected):
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=expected):
            parse_number(text, language, PageTexts())
    else:
        assert parse_number(text, language, PageTexts()) == expected


def test_sign_is_isolated_only_in_right_to_left_text():
    hebrew = StudyTexts(received="קיבלת $payoff")
    assert hebrew.format_message("received", payoff="−4") == "קיבלת \u2066−4\u2069"
    assert render_markdown("**-2** ב-5") == "<p><strong>\u2066-2\u2069</strong> ב-5</p>\n"
    assert StudyTexts().format_message("received", payoff="−4") == "You got −4."


@sqlite_only
def test_item_names_in_any_script_are_saved_shown_and_exported(owner, anonymous_client):
    names = ["T-shirts", "children's books", "किताबें"]
    items = [
        {"name": name, "count": 1, "value": value, "opponent_value": 1}
        for value, name in enumerate(names, 1)
    ]
    study = StudyClient(owner, [{"kind": "negotiation", "rules": {"items": items}}])
    page = study.enrol(anonymous_client)
    for expected in ("T-shirts", "किताबें", "1 point each", "2 points each"):
        assert expected in page.text
    negotiate(anonymous_client, page, [(1, 1, 1)])
    (offer,) = study.download_table("offers")
    assert [offer[f"own_{key}"] for key in ("t_shirts", "childrens_books", "किताबें")] == ["1"] * 3


def test_static_media_types_do_not_depend_on_the_host(monkeypatch):
    mimetypes.init()
    for suffix in (".js", ".css"):
        monkeypatch.setitem(mimetypes.types_map, suffix, "text/plain")
    assert mimetypes.guess_type("submit.js")[0] == "text/plain"
    client = TestClient(create_static_app())
    assert client.get("/submit.js").headers["content-type"].startswith("text/javascript")
    assert client.get("/app.css").headers["content-type"].startswith("text/css")
