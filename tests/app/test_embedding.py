"""Framing, resume keys, scores at exits, and conditions that links set."""

import json
import re
from datetime import timedelta
from html import unescape

import pytest
from fastapi.testclient import TestClient
from tests.app.results_helpers import add_participants, create_two_arm_study, start_analysis
from tests.app.study_helpers import SURVEY, StudyClient, run_participant, sqlite_only, submit_forms

from playprint_app.analyses.results.service import read_scope
from playprint_app.db.database import get_utc_now
from playprint_app.studies import routes
from playprint_app.studies.recruitment import Recruitment
from playprint_app.studies.tables import participants

ORIGIN = "https://survey.example.org"
EMBEDDED = {"way": "other", "embed_origins": [ORIGIN]}
KEY = "k" * 16


def read_frame_data(page):
    return json.loads(unescape(re.search(r'data-frame="([^"]*)"', page.text)[1]))


def read_frame_ancestors(response):
    return response.headers["content-security-policy"].partition("frame-ancestors ")[2]


@pytest.mark.parametrize(
    "text",
    ["*", "https://*.qualtrics.com", "example.org", "ftp://a.org", "https://a.org;b", "'self'"],
)
def test_origin_must_be_one_site(text):
    with pytest.raises(ValueError, match="not the address of one site"):
        Recruitment(embed_origins=[text])


@sqlite_only
def test_only_participant_pages_of_listing_study_can_be_framed(
    app, owner, anonymous_client, monkeypatch
):
    study, client = StudyClient(owner, ["game"], recruitment=EMBEDDED), anonymous_client
    step = study.enrol(client, id="a")
    error = client.get(f"{step.url}/unknown")
    for page in client.get(study.link), step, client.get(f"{step.url}/withdraw"), error:
        assert (read_frame_ancestors(page), read_frame_data(page)["origins"]) == (ORIGIN, [ORIGIN])
    assert "result" not in read_frame_data(error)
    default_page = StudyClient(owner, ["game"]).enrol(client)
    assert "frame.js" not in default_page.text
    monkeypatch.setattr(routes.repository, "list_studies", None)
    crashing_client = TestClient(app, cookies=owner.cookies, raise_server_exceptions=False)
    server_error = crashing_client.get("/studies")
    assert server_error.status_code == 500
    for page in default_page, owner.get(f"{study.url}/recruit"), server_error:
        assert read_frame_ancestors(page) == "'none'"


@sqlite_only
@pytest.mark.parametrize("way", ["open", "other"])
def test_resume_key_resumes_and_scores_are_opt_in(owner, anonymous_client, way):
    recruitment, client = EMBEDDED | {"way": way}, anonymous_client
    study = StudyClient(owner, ["game", SURVEY], recruitment=recruitment)
    query = {"id": "a", "resume_key": KEY}
    page = study.enrol(client, **query)
    assert client.get(study.link, params=query).url == study.enrol(client, **query).url == page.url
    assert client.get(study.link, params=query | {"resume_key": "x" * 16}).url != page.url
    last_page = submit_forms(client, page)[0]
    assert read_frame_data(last_page)["result"]["scores"] == {}
    assert "loss_aversion" not in last_page.text

    study.call_api("PATCH", json={"recruitment": recruitment | {"share_scores": True}})
    result = read_frame_data(client.get(study.link, params=query))["result"]
    (row,) = study.download_table("participants")
    assert (result["status"], result["bonus"]) == ("completed", float(row["bonus"]))
    for name in "loss_aversion_mean", "worry":
        assert result["scores"][name] == float(row[name])
    assert "loss_aversion" not in client.get(study.link, params={"id": "a"}).text
    result = read_frame_data(client.post(f"{page.url}/withdraw"))["result"]
    assert (result["status"], result["scores"]) == ("withdrawn", {})


@sqlite_only
def test_exit_carries_scores_and_redirects_only_at_first(db, owner, anonymous_client):
    exit = {"url": ORIGIN + "/?a={second_loss_aversion_mean}&b={worry}", "redirect": True}
    steps = ["game", {"kind": "game", "name": "second"}, SURVEY]
    study = StudyClient(owner, steps, recruitment={"completed": exit})
    page = run_participant(study, anonymous_client)
    (row,) = study.download_table("participants")
    assert f'href="{ORIGIN}/?a={row["second_loss_aversion_mean"]}&amp;b=6"' in page.text
    assert "data-redirects" in page.text
    db.execute_write(participants.update().values(ended_at=get_utc_now() - timedelta(minutes=2)))
    assert "data-redirects" not in anonymous_client.get(page.url).text
    for recruitment, message in (
        ({"completed": {"url": ORIGIN + "/{loss_aversion_mean}"}}, "or a score such as {game_"),
        ({"no_consent": exit}, "{second_loss_aversion_mean} would not be filled in"),
        ({"full": {"code": "A", "redirect": True}}, "there is no address to go to"),
    ):
        assert message in study.call_api("PATCH", json={"recruitment": recruitment}).text


def test_link_sets_condition_only_if_enabled_and_is_recorded(owner, anonymous_client):
    study, client = StudyClient(owner, ["game"], conditions=["a", "b"]), anonymous_client
    study.enrol(client, group="a")
    study.enrol(client, group="a")
    study.call_api("PATCH", json={"recruitment": {"condition_parameter": "group"}})
    for value in "c<", "", "A":
        for page in (
            client.get(study.link, params={"group": value}),
            study.enrol(client, group=value),
        ):
            assert page.status_code == 422
            assert f"asks for the condition “{value}”" in unescape(page.text)
    for _ in range(2):
        study.enrol(client, group="a")
    for _ in range(2):
        study.enrol(client)
    rows = study.download_table("participants")
    assert sorted((row["condition_source"], row["condition"]) for row in rows) == [
        *[("link", "a")] * 2,
        *[("random", "a")] * 2,
        *[("random", "b")] * 2,
    ]
    participant_page = owner.get(f"{study.url}/participants/{rows[2]['participant']}")
    assert "Condition, set by the link" in participant_page.text
    assert "set by the link, or else" in owner.get(f"{study.url}/protocol/ethics").text


@sqlite_only
def test_analysis_counts_conditions_from_links(db, owner):
    study = create_two_arm_study(owner, ["game"])
    rows = add_participants(db, study, 7)
    is_from_link = participants.c.id.in_([row.id for row in rows[:3]])
    db.execute_write(participants.update().where(is_from_link).values(has_link_condition=True))
    job_page = start_analysis(study, left_out=rows[0].id)
    assert read_scope(db, job_page.url.path.split("/")[-1]).link_condition_count == 2
