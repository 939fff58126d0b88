import html
import random
import re
from unittest.mock import Mock

import pytest
from tests.app.helpers import read_csv, read_rows, run_job
from tests.app.negotiation_helpers import KEEP_ALL, add_bots, negotiate, submit_offer, submit_step
from tests.app.study_helpers import PID, PROLIFIC, SURVEY, StudyClient, sqlite_only

from playprint.acba.request import Request
from playprint.core.errors import InputError
from playprint_app.analyses.explanation import METHOD_FILE
from playprint_app.exports.study_export import StudyExport
from playprint_app.jobs.tables import job_files, jobs
from playprint_app.negotiation.analysis import collect_offers, start_offers_analysis
from playprint_app.studies.participation import enrolment

QUICK_ANALYSIS = {"max_length": 3, "shuffles": 0, "method": "enumeration", "steps": "negotiation"}
NO_CONCESSIONS = [KEEP_ALL] * 6


def start_explanation(study, simulated=False, table=None, **fields):
    files = {"file": ("people.csv", table)} if table else None
    url = f"{study.url}/explain?simulated={simulated}"
    return study.owner.post(url, data=QUICK_ANALYSIS | fields, files=files)


def get_job_id(response):
    assert response.url.path.startswith("/jobs/"), response.text
    return response.url.path.split("/")[-1]


def download_job_file(owner, job_id, name):
    return owner.get(f"/jobs/{job_id}/files/{name}").content


@sqlite_only
def test_simulated_analysis_is_labelled_and_detects_planted_difference(db, owner, monkeypatch):
    study, seeds = StudyClient(owner, ["negotiation", "svo"]), random.Random(0)
    monkeypatch.setattr(enrolment, "secrets", Mock(token_hex=lambda n: seeds.randbytes(n).hex()))
    add_bots(db, study, 64)
    assert "Nothing to explain yet" in owner.get(f"{study.url}/explain").text
    assert start_explanation(study).status_code == 422
    assert "A rehearsal, not data" in owner.get(f"{study.url}/explain?simulated=true").text
    run_job(db, job_id := get_job_id(start_explanation(study, simulated=True, by="svo_group")))
    page = owner.get(f"/analyses/{job_id}").text
    assert "Pilot (simulated) · Offers by svo" in page
    assert re.search(r"By svo_group: The groups differ: .* averages", page)
    assert b"simulated participants: none of this is data" in download_job_file(
        owner, job_id, "report.html"
    )


@sqlite_only
def test_grouping_values_match_participants_export(db, owner):
    tough_opponent = {
        "rules": {
            "opponent_demands": [1],
            "items": [{"name": "figs", "count": 9, "value": 5, "opponent_value": 1}],
        }
    }
    steps = [
        "negotiation",
        {"kind": "negotiation", "name": "again", **tough_opponent},
        "svo",
        SURVEY,
        "game",
    ]
    study = StudyClient(owner, steps, conditions=["a", "b"])
    add_bots(db, study, 8)
    participant_rows = {
        participant["participant"]: participant
        for participant in study.download_table("participants", simulated=True)
    }
    table = "Our scores\n\nParticipant;Mach IV;Name\n"
    table += "".join(
        f"{participant}.0;{participant},5;Secret\n" for participant in participant_rows
    )
    groupings = re.findall(
        r'name="by" value="(\w+)"', owner.get(f"{study.url}/explain?simulated=1").text
    )
    trait = next(name for name in groupings if name.startswith("game_"))
    by = ["svo_angle", "worry", "hand", "condition", "opponent", "step", trait]
    assert set(by) <= set(groupings)
    response = start_explanation(
        study, True, table.encode(), by=by, columns="mach iv", steps=["negotiation", "again"]
    )
    content = download_job_file(owner, job_id := get_job_id(response), "input.csv")
    assert b"Secret" not in content
    for row in read_csv(content):
        participant = participant_rows[row["participant"]]
        assert [row[name] for name in by[:4]] == [participant[name] for name in by[:4]]
        assert row[trait] == participant[trait.removeprefix("game_")] != ""
        assert row["uploaded_mach iv"] == f"{row['participant']}.5"
    run_job(db, job_id)
    summary = download_job_file(owner, job_id, "summary.txt").decode()
    assert re.findall(r"^By (.+?):", summary, re.MULTILINE) == [*by, "uploaded_mach iv"]


def test_analysis_includes_only_completed_negotiations_of_selected_steps(
    db, owner, anonymous_client
):
    study = StudyClient(owner, [{"kind": "negotiation", "name": "trial"}, "negotiation"])
    add_bots(db, study, 1)
    for page in (owner.post(f"{study.url}/preview"), study.enrol(anonymous_client)):
        negotiate(anonymous_client, negotiate(anonymous_client, page), NO_CONCESSIONS)
    submit_offer(
        anonymous_client,
        submit_step(anonymous_client, negotiate(anonymous_client, study.enrol(anonymous_client))),
        KEEP_ALL,
    )
    completed_id = study.download_table("participants")[0]["participant"]
    offers = read_csv(download_job_file(owner, get_job_id(start_explanation(study)), "input.csv"))
    assert [row["negotiation_id"] for row in offers] == [f"p{completed_id}-negotiation"] * 6


@sqlite_only
def test_negotiation_without_offers_is_counted_as_set_aside(db, owner, anonymous_client):
    study = StudyClient(owner, ["negotiation"])
    for offers, action in ((NO_CONCESSIONS, "accept"), ([], "walk_away")):
        negotiate(anonymous_client, study.enrol(anonymous_client), offers, action)
    run_job(db, job_id := get_job_id(start_explanation(study)))
    expected = "Explained 1 of 2 negotiations. Set aside 1 that ended before any offer."
    assert expected in owner.get(f"/analyses/{job_id}").text


@sqlite_only
def test_uploaded_table_is_joined_by_recruiter_id_or_rejected(db, owner, anonymous_client):
    study = StudyClient(owner, ["negotiation"], recruitment=PROLIFIC)
    negotiate(anonymous_client, study.enrol(anonymous_client, PROLIFIC_PID=PID), NO_CONCESSIONS)
    valid_table = f"Recruiter ID,team,participant\n{PID},red,77\n"
    for table, fields, cause in (
        (valid_table, {}, "name the columns"),
        (valid_table, {"columns": "age"}, "age"),
        ("who,team\n1,red\n", {"columns": "team"}, "recruiter_id or participant"),
        ("recruiter_id,team\nnobody,red\n", {"columns": "team"}, "no recruiter_id in it"),
        (f"{valid_table}{PID},blue,78\n", {"columns": "team"}, "has both red and blue"),
        ("", {"by": "seed"}, "nothing named seed"),
        ("", {"max_length": 0}, "Longest program"),
    ):
        response = start_explanation(study, table=table.encode(), **fields)
        assert response.status_code == 422
        assert cause in html.unescape(re.search(r'role="alert">(.*?)</p>', response.text)[1])
    assert [job for job in read_rows(db, jobs) if job.kind == "explanation"] == []
    content = download_job_file(
        owner,
        get_job_id(start_explanation(study, table=valid_table.encode(), columns="team")),
        "input.csv",
    )
    assert read_csv(content)[0]["uploaded_team"] == "red" and PID.encode() not in content


def test_withdrawal_erases_done_and_queued_analyses_except_simulated(db, owner, anonymous_client):
    study = StudyClient(owner, ["negotiation"])
    add_bots(db, study, 1)
    withdrawing_page, _ = (
        negotiate(anonymous_client, study.enrol(anonymous_client), NO_CONCESSIONS) for _ in range(2)
    )
    done, queued, simulated_job = (
        get_job_id(start_explanation(study, simulated)) for simulated in (0, 0, 1)
    )
    run_job(db, done)
    assert len(read_csv(download_job_file(owner, done, "programs.csv"))) == 2
    export = StudyExport(db, study.load(db), "participant")
    stale_offers = collect_offers(export, ["negotiation"], [])

    anonymous_client.post(f"{withdrawing_page.url}/withdraw")
    run_job(db, queued)
    assert {file.job_id for file in read_rows(db, job_files)} == {simulated_job}
    assert "A participant withdrew" in owner.get(f"/analyses/{done}").text
    with pytest.raises(InputError, match="withdrew just now"):
        start_offers_analysis(export, stale_offers, Request())
    assert (
        len(read_csv(download_job_file(owner, get_job_id(start_explanation(study)), "input.csv")))
        == 6
    )


@sqlite_only
def test_outdated_explanation_is_marked_and_its_rerun_is_erased_on_withdrawal(
    db, owner, outsider, anonymous_client
):
    study = StudyClient(owner, ["negotiation"])
    withdrawing_page, _ = (
        negotiate(anonymous_client, study.enrol(anonymous_client), NO_CONCESSIONS) for _ in range(2)
    )
    run_job(db, old_id := get_job_id(start_explanation(study, seed=7)))
    urls = [f"/analyses/{old_id}", f"/analyses/{old_id}/view/report", f"{study.url}/explain"]
    assert not any("Outdated" in owner.get(url).text for url in urls)
    with db.write() as connection:
        connection.execute(job_files.delete().where(job_files.c.name == METHOD_FILE))
    assert all("Outdated" in owner.get(url).text for url in urls)

    rerun_url = f"/analyses/{old_id}/rerun"
    assert outsider.post(rerun_url).status_code == 404
    new_id = get_job_id(owner.post(rerun_url))
    assert get_job_id(owner.post(rerun_url)) == new_id != old_id
    run_job(db, new_id)
    assert "Outdated" not in owner.get(f"/analyses/{new_id}").text
    for name in ("input.csv", "request.json"):
        assert download_job_file(owner, new_id, name) == download_job_file(owner, old_id, name)

    anonymous_client.post(f"{withdrawing_page.url}/withdraw")
    assert read_rows(db, job_files) == []
    assert "was erased" in owner.post(rerun_url).text
