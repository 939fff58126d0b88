import html
import io
import re
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from tests.app.helpers import read_csv, read_rows
from tests.app.negotiation_helpers import (
    KEEP_ALL,
    PROSOCIAL_ANSWERS,
    add_bots,
    encode_split,
    negotiate,
    parse_step_form,
    submit_offer,
    submit_step,
)
from tests.app.study_helpers import StudyClient, sqlite_only

from playprint.acba.dataset import read_dataset
from playprint.acba.request import Request
from playprint_app.negotiation.messages import NegotiationTexts
from playprint_app.studies.payment.service import estimate_costs
from playprint_app.studies.tables import entries, studies

TOTAL_PAYMENT = {"bonus": "total", "per_point": 0.1}
BOOKS = {"name": "old books", "count": 4, "value": 2.5, "opponent_value": 1}


def extract_text(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", page.text)).split())


def test_negotiation_discloses_opponent_and_pays_stated_bonus(db, owner, anonymous_client):
    study = StudyClient(owner, ["negotiation"], payment=TOTAL_PAYMENT)
    rules_text = extract_text(study.enrol(anonymous_client))
    for expected in ("a computer program", "without a deal you get 10", "adds £0.10 to your bonus"):
        assert expected in rules_text
    for offers, final_action, bonus in (
        ([], "walk_away", "£1.00"),
        ([KEEP_ALL], "accept", "£0.50"),  # the opponent keeps 36 of 40, conceding a lamp
        ([(0, 0, 0)], None, "£0.00"),
        ([KEEP_ALL] * 7 + [(2, 0, 0)], None, "£2.20"),
    ):
        end = negotiate(anonymous_client, study.enrol(anonymous_client), offers, final_action)
        assert f"Your bonus is {bonus}" in end.text
    outcomes = [
        participant["negotiation_outcome"] for participant in study.download_table("participants")
    ]
    assert outcomes == ["", "walked_away", "accepted", "opponent_accepted", "opponent_accepted"]
    cost = estimate_costs(db, study.load(db))
    assert (cost.lowest_bonus, cost.highest_bonus) == (0, 220)
    assert 100 < cost.expected_bonus <= 220


def test_paid_negotiation_counts_as_one_move_in_bonus_draw(db, owner, anonymous_client):
    practice = {"kind": "negotiation", "name": "trial", "paid": False}
    steps = [practice | {"rules": {"no_deal_payoff": 99}}, "negotiation"]
    study = StudyClient(owner, steps, payment={"per_point": 0.1})
    page = study.enrol(anonymous_client)
    assert "do not change what you are paid" in page.text
    page = negotiate(anonymous_client, page, [], "walk_away")
    assert "counts as one move" in page.text
    assert "Your bonus is £1.00" in negotiate(anonymous_client, page, [], "walk_away").text
    assert estimate_costs(db, study.load(db)).highest_bonus == 220


def test_duplicate_offer_is_stored_once_and_reload_resumes(owner, anonymous_client):
    study = StudyClient(owner, ["negotiation"])
    page = submit_step(anonymous_client, study.enrol(anonymous_client))
    url, form = parse_step_form(page)
    form |= {"action": "offer", "response_ms": 1234, **encode_split((3, 1, 0))}
    with ThreadPoolExecutor(4) as pool:
        assert {
            r.status_code
            for r in pool.map(lambda _: anonymous_client.post(url, data=form), range(4))
        } == {200}
    anonymous_client.post(url, data=form | encode_split(KEEP_ALL))
    (row,) = study.download_table("offers")
    assert (float(row["own_offer_payoff"]), row["response_ms"]) == (38, "1234")
    reloaded = anonymous_client.get(page.url)
    assert "Offer 2 of 8" in reloaded.text and reloaded.text.count(" checked") == 4
    assert "at negotiation, 1 offer" in owner.get(f"{study.url}/monitor").text
    assert "<td>38" in owner.get(f"{study.url}/participants/{row['participant']}").text
    submit_step(anonymous_client, reloaded, action="accept", response_ms=77)
    assert study.download_table("participants")[0]["negotiation_decision_ms"] == "77"


@sqlite_only
def test_invalid_action_stores_nothing(db, owner, anonymous_client):
    study = StudyClient(owner, [{"kind": "negotiation", "rules": {"rounds": 1}}])
    page = submit_step(anonymous_client, study.enrol(anonymous_client))
    for action in ("accept", "", "steal"):
        assert submit_step(anonymous_client, page, action=action).status_code == 422
    page = submit_offer(anonymous_client, page, (30, 30, 30, 30))
    assert "no offers left" in page.text
    assert submit_offer(anonymous_client, page, (0, 0, 0)).status_code == 422
    assert [entry.data.get("split") for entry in read_rows(db, entries)] == [None, [3, 2, 1]]


def test_withdrawal_erases_offers_and_orientation(db, owner, anonymous_client):
    study = StudyClient(owner, ["svo", "negotiation"])
    end = negotiate(
        anonymous_client,
        submit_step(anonymous_client, study.enrol(anonymous_client), **PROSOCIAL_ANSWERS),
    )
    assert study.download_table("offers")[0]["group_svo"] == "prosocial"
    anonymous_client.post(f"{end.url}/withdraw")
    assert (
        study.download_table("offers")
        == study.download_table("answers")
        == list(read_rows(db, entries))
        == []
    )
    assert study.download_table("participants")[0]["svo_angle"] == ""


@sqlite_only
def test_svo_slider_requires_and_scores_six_choices(owner, anonymous_client):
    study = StudyClient(owner, ["svo"])
    page = study.enrol(anonymous_client)
    assert "Murphy, Ackermann and Handgraaf" in page.text
    rejected = submit_step(anonymous_client, page, **PROSOCIAL_ANSWERS | {"answer.4": 10})
    assert rejected.status_code == 422 and rejected.text.count(" checked") == 5
    submit_step(anonymous_client, page, **PROSOCIAL_ANSWERS)
    (participant,) = study.download_table("participants")
    # Means of 75.83 for oneself and 84.17 for the other.
    assert float(participant["svo_angle"]) == pytest.approx(52.91, abs=0.01)
    assert (participant["svo_category"], participant["svo_group"]) == ("prosocial", "prosocial")
    assert study.download_table("answers")[1]["answer"] == "self 100, other 50"


@sqlite_only
def test_editor_sets_rules_per_condition(db, owner):
    study = StudyClient(owner, ["debrief"], conditions=["soft", "tough"], state="draft")
    study.add_step("negotiation", vary="")
    url = f"{study.url}/steps/0"
    form = {
        **{"name": "negotiation", "heading": "Deal", "conditions": "soft", "rules.items": "0"},
        **{f"rules.items.0.{name}": value for name, value in BOOKS.items()},
        **{"rules.rounds": 3, "rules.no_deal_payoff": 1, "rules.opponent_demands": "0.5\n1.5"},
    }
    assert "The computer's schedule, line 2" in extract_text(owner.post(url, data=form))
    assert "Item 2" in owner.post(url, data=form | {"add": "rules.items"}).text
    assert owner.post(url, data=form | {"rules.opponent_demands": "0.5\n0.25"}).status_code == 200
    for condition, expected in (("soft", "4 old books 2.5 points each"), ("tough", "3 records")):
        assert expected in extract_text(
            owner.post(f"{study.url}/preview", data={"condition": condition})
        )
    assert study.load(db).protocol.steps[0].rules.opponent == "demands 50-25%, values 1"


@sqlite_only
def test_all_negotiation_text_is_translatable(owner, anonymous_client):
    texts = dict.fromkeys([*NegotiationTexts.model_fields, "how_to_play", "retrying_server"], "§")
    texts |= dict.fromkeys(("start", "step_count", "withdraw", "onward", "finish", "retrying"), "§")
    item = BOOKS | {"name": "книги"}
    step_texts = {"heading": "§", "text": "§"}
    steps = [{"kind": "negotiation", "rules": {"items": [item], "rounds": 2}, **step_texts}]
    pages = [
        StudyClient(owner, [*steps, {"kind": "svo", **step_texts}], texts=texts).enrol(
            anonymous_client
        )
    ]
    offer_fields = {"action": "offer", **encode_split([4])}
    for fields in ({}, offer_fields, offer_fields, {"action": "accept"}, {}):
        pages.append(submit_step(anonymous_client, pages[-1], **fields))
    for page in pages:
        main = page.text.partition("<main")[2].partition(">")[2]
        labels = re.findall(r'aria-label="([^"]*)"', main)
        assert not re.findall("[A-Za-z]+", re.sub(r"<[^>]+>", "", main) + "".join(labels))


def test_offers_table_is_valid_acba_input_and_matches_zip_and_api(db, owner):
    second = {"kind": "negotiation", "name": "again", "rules": {"items": [BOOKS], "rounds": 6}}
    study = StudyClient(owner, ["negotiation", second, "svo"], conditions=["a", "b"])
    add_bots(db, study, 4)
    assert study.download_table("offers") == []
    content = owner.get(f"{study.url}/tables/offers.csv?simulated=true").content
    dataset = read_dataset(content, Request())
    assert len(dataset.sequences) + len(dataset.too_short) == 8
    assert {grouping.name for grouping in dataset.groupings} == {
        "condition",
        "opponent",
        "group_svo",
    }
    assert {"PropLamps", "OffOldBooks"} <= set(dataset.sequences[0].variables)

    archive = zipfile.ZipFile(
        io.BytesIO(owner.get(f"{study.url}/dataset.zip?simulated=true").content)
    )
    (path,) = (name for name in archive.namelist() if "table-offers" in name)
    assert archive.read(path) == content.removeprefix(b"\xef\xbb\xbf")
    codebook = read_csv(archive.read("documentation/codebook.csv"))
    assert [row["column"] for row in codebook if row["file"] == path] == [*read_csv(content)[0]]
    fetched = study.call_api("GET", "/tables/offers?simulated=true").json()
    assert [row["negotiation_id"] for row in fetched] == [
        r["negotiation_id"] for r in read_csv(content)
    ]


def test_negotiation_playtest_leaves_no_data(db, owner):
    for _ in range(2):
        page = owner.post("/studies/negotiation/playtest")
        assert "Nothing here counts as data" in page.text and "a computer program" in page.text
    assert "Dividing points" in negotiate(owner, page).text
    (study_row,) = read_rows(db, studies)
    assert read_csv(owner.get(f"/studies/{study_row.id}/tables/offers.csv").content) == []
    assert "SVO Slider" in owner.post("/studies/negotiation").text


@sqlite_only
def test_preview_can_skip_negotiation_in_progress(owner):
    study = StudyClient(owner, ["negotiation"])
    page = submit_offer(owner, submit_step(owner, owner.post(f"{study.url}/preview")), KEEP_ALL)
    assert "Thank you" in submit_step(owner, page, skip="true").text
