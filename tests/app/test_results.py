import json
import re
from html import unescape

import pytest
from tests.app.form_helpers import parse_forms, press_button
from tests.app.helpers import read_csv, read_rows, run_job
from tests.app.results_helpers import (
    add_participants,
    create_two_arm_study,
    register_protocol,
    run_analysis,
    start_analysis,
)
from tests.app.study_helpers import sqlite_only

from playprint_app.analyses.results import service as results_job
from playprint_app.composition import collect_job_types, collect_withdrawal_handlers
from playprint_app.db.database import get_utc_now
from playprint_app.jobs.runner import JobRunner
from playprint_app.jobs.tables import job_files, jobs
from playprint_app.studies.erasure import withdraw_participant
from playprint_app.studies.tables import participants as participants_table

pytestmark = pytest.mark.usefixtures("short_chains")


def extract_text(page):
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", page.text)).split())


def download_table(owner, url, name):
    return read_csv(owner.get(f"{url}/files/{name}.csv").content)


def load_job(db, url):
    job_id = url.split("/")[-1]
    (job,) = [job for job in read_rows(db, jobs) if job.id == job_id]
    return job, [file.name for file in read_rows(db, job_files) if file.job_id == job_id]


@sqlite_only
@pytest.mark.usefixtures("blank_figures")
def test_default_analysis_recovers_difference_and_shows_registered_result(db, owner, outsider):
    lab = create_two_arm_study(owner, ["game", {"kind": "game", "name": "again"}, "questionnaire"])
    register_protocol(lab, comparison="control − stress", other="Under 18")
    add_participants(db, lab, 16)
    add_participants(db, lab, 2, "bot")
    add_participants(db, lab, 2, "preview")

    form = owner.get(f"{lab.url}/results").text
    defaults = dict(
        re.findall(r'<select name="(\w+)">.*?value="([^"]*)" selected', form, re.DOTALL)
    )
    assert defaults["second"] == f"{lab.design_id}:2"
    assert 'value="age" checked' in form
    url = run_analysis(
        db, lab, **defaults | {"baseline": "control"}, scores="age", rule_applied="true"
    )

    page, contrast = (
        extract_text(owner.get(f"{lab.url}/results")),
        download_table(owner, url, "contrasts")[0],
    )
    assert (contrast["trait"], contrast["condition"]) == ("loss_aversion", "stress")
    assert 0 < float(contrast["difference_low"]) < 1.4 < float(contrast["difference_high"])
    assert f"control − stress −{float(contrast['difference']):.2f} 95% interval" in page
    assert "Matches the protocol" in page
    assert "Of 16 participants who started the study, 16 completed it." in page
    assert "We analysed 16 participants (8 in control and 8 in stress)" in page
    assert "simulated participants" not in page
    assert float(download_table(owner, url, "agreements")[0]["observed"]) != 1
    assert download_table(owner, url, "associations")[0]["covariate"] == "age"
    assert len({row["participant"] for row in download_table(owner, url, "draws")}) == 16
    for link in set(re.findall(r'"(/studies/[^"]+/files[^"]+)"', owner.get(url).text)):
        assert owner.get(link).status_code == 200
        assert outsider.get(link).status_code == 404
    assert outsider.post(f"{url}/delete").status_code == 404

    lab.call_api("PATCH", json={"recruitment": {"cap": 50}})
    add_participants(db, lab, 1, start=16)
    page = extract_text(owner.get(url))
    assert "Departs from the protocol" in page
    assert "The number of places was 300 and is 50." in page
    assert "1 participant started after this analysis" in page


@sqlite_only
@pytest.mark.usefixtures("blank_figures")
def test_registered_correlation_excludes_flagged_participants(db, owner):
    lab = create_two_arm_study(owner)
    register_protocol(lab, comparison="Correlation with age", flagged="true")
    add_participants(db, lab, 14)
    add_participants(db, lab, 6, start=14, noise=1000)
    url = run_analysis(db, lab, scores="age")
    by_sample = {row["sample"]: row for row in download_table(owner, url, "associations")[::2]}
    kept, page = by_sample["unflagged"], extract_text(owner.get(url))
    assert int(kept["people"]) < int(by_sample["everyone"]["people"]) == 20
    assert f"with age {float(kept['correlation']):z.2f} 95%".replace("-", "−") in page
    assert f"From {kept['people']} players, without those flagged" in page
    assert f"{kept['people']} players, without those flagged, of “Bets” in step game, as of" in page
    assert f"The analysis omits {20 - int(kept['people'])} of them" in page
    assert f"We analysed {kept['people']} participants" in page
    assert "before any participant had started (SHA-256" in page


@sqlite_only
def test_simulated_analysis_is_labelled_and_not_shown_as_results(db, owner):
    lab = create_two_arm_study(owner, ["game"])
    add_participants(db, lab, 6, "bot")
    assert "Nothing to analyse yet" in owner.get(f"{lab.url}/results").text
    assert start_analysis(lab).status_code == 422
    url = run_analysis(db, lab, "?simulated=true")
    assert "A rehearsal on simulated participants" in owner.get(url).text
    assert owner.get(f"{url}/files/methods.txt").text.startswith("These are simulated")
    figure = owner.get(f"{url}/files/contrasts.svg")
    assert "Simulated participants, not data" in figure.text
    assert "simulated-contrasts.svg" in figure.headers["content-disposition"]
    assert "Nothing to analyse yet" in owner.get(f"{lab.url}/results").text


@pytest.mark.usefixtures("blank_figures")
def test_withdrawal_erases_finished_running_and_queued_analyses(db, owner, anonymous_client):
    lab = create_two_arm_study(owner, ["game"])
    withdrawing = add_participants(db, lab, 8)[0]
    done = run_analysis(db, lab)
    running, queued = (start_analysis(lab).url.path for _ in range(2))
    runner = JobRunner(db, collect_job_types(), checkpoint_seconds=0)
    runner.advance(running.split("/")[-1])
    assert f'"{withdrawing.id}"'.encode() in load_job(db, running)[0].checkpoint

    (later_participant,) = add_participants(db, lab, 1, start=8)
    anonymous_client.post(f"/part/{later_participant.token}/withdraw")
    assert "draws.csv" in load_job(db, done)[1]

    anonymous_client.post(f"/part/{withdrawing.token}/withdraw")
    for url in (done, running, queued):
        assert not runner.advance(url.split("/")[-1])
        job, files = load_job(db, url)
        assert (files, job.checkpoint, job.view) == ([], None, None)
        assert job.params.keys() == {"job_id", "kind", "up_to"}
        assert "A participant withdrew" in owner.get(url).text

    new_url = run_analysis(db, lab)
    assert str(withdrawing.id) not in {
        row["participant"] for row in download_table(owner, new_url, "draws")
    }
    assert "2 withdrew and had their data erased" in owner.get(new_url).text


@sqlite_only
def test_withdrawal_during_snapshot_stores_nothing(db, owner, monkeypatch):
    lab, take_snapshot = create_two_arm_study(owner, ["game"]), results_job.take_snapshot
    withdrawing = add_participants(db, lab, 8)[0]
    handlers = collect_withdrawal_handlers()
    monkeypatch.setattr(
        results_job,
        "take_snapshot",
        lambda *a: (take_snapshot(*a), withdraw_participant(db, withdrawing.id, handlers))[0],
    )
    assert "withdrew just now" in start_analysis(lab).text
    assert read_rows(db, job_files) == []


@sqlite_only
@pytest.mark.usefixtures("blank_figures")
def test_analysis_applies_uploaded_covariates_and_exclusions(db, owner, anonymous_client):
    lab = create_two_arm_study(owner, ["consent", "game"])
    participants = add_participants(db, lab, 14)
    declining = lab.enrol(anonymous_client)
    anonymous_client.post(f"{declining.url.path}/0", data={"sequence": 1, "agrees": "no"})
    anonymous_client.post(f"{lab.enrol(anonymous_client).url}/withdraw")
    lines = [f"R{n};{n % 5},5;Ada;{n or 'B'}" for n in range(20)]
    upload = {"table": ("t.csv", "\n".join(["My sheet", "Recruiter ID;Sleep;Name;Room", *lines]))}

    rejected = start_analysis(lab, files=upload, id_column="recruiter_id")
    assert rejected.status_code == 422
    assert "line 3, column room" in rejected.text
    page = start_analysis(
        lab, files=upload, id_column="recruiter_id", columns="sleep", left_out=participants[0].id
    )
    snapshot = owner.get(f"{page.url.path}/files/snapshot.json")
    assert snapshot.json()["covariates"]["sleep"][str(participants[3].id)] == 3.5
    assert "Ada" not in snapshot.text
    assert "R3" not in snapshot.text

    run_job(db, page.url.path.split("/")[-1])
    assert download_table(owner, page.url.path, "associations")[0]["people"] == "13"
    attrition = download_table(owner, page.url.path, "attendance")
    totals = {"started": 16, "no_consent": 1, "withdrawn": 1, "analysed": 13}
    assert {c: sum(int(row[c]) for row in attrition) for c in totals} == totals

    repeated = press_button(owner, owner.get(page.url.path), "Analyse", left_out="")
    covariates = owner.get(f"{repeated.url.path}/files/snapshot.json").json()["covariates"]
    assert covariates == snapshot.json()["covariates"]
    assert covariates["sleep"][str(participants[0].id)] == 0.5


@sqlite_only
def test_results_name_their_step_and_count_each_participant_once(db, owner, anonymous_client):
    threat = {"kind": "instructions", "name": "threat", "conditions": ["stress"]}
    games = [{"kind": "game", "name": name} for name in ("before", "after")]
    lab = create_two_arm_study(owner, ["consent", games[0], threat, games[1]])
    register_protocol(lab, measure=f"{lab.design_id}:2 loss_aversion", other="Under 18")
    pilot, tester, minor, late, *_ = add_participants(db, lab, 12)
    declining = lab.enrol(anonymous_client)
    anonymous_client.post(f"{declining.url.path}/0", data={"sequence": 1, "agrees": "no"})

    def update(row, **values):
        db.execute_write(participants_table.update().filter_by(id=row.id).values(values))

    update(pilot, condition=None, step_order=["consent", "before", "after"])
    update(tester, is_test=True)
    update(minor, exclusion_reason="aged 17")
    update(late, status="active")
    assert lab.download_table("participants")[1]["exclusion_reason"] == "aged 17"
    form = owner.get(f"{lab.url}/results")
    url = press_button(owner, form, "Analyse", left_out="3, 13", second="").url.path
    run_job(db, url.split("/")[-1])
    update(late, status="completed", ended_at=get_utc_now())

    page = extract_text(owner.get(url))
    for text in [
        "9 players of “Bets, play 2” in step after",
        "Of 12 participants who started the study",
        "omits 3 of them: 1 who declined consent, 1 whom we excluded (aged 17), 1 who took part",
        "We analysed 9 participants",
        f"before the study had conditions: participant {pilot.id}.",
        "Departs from the protocol",
        "written exclusion rule is not confirmed as applied",
        "1 participant finished after this analysis",
    ]:
        assert text in page
    for row in download_table(owner, url, "attendance"):
        omitted_count = sum(int(n) for name, n in row.items() if name.startswith("omitted_"))
        assert (int(row["started"]), row["omitted_other"]) == (
            omitted_count + int(row["analysed"]),
            "0",
        )
    assert {row["step"] for row in download_table(owner, url, "contrasts")} == {"after"}
    assert "in step after" in owner.get(f"{url}/files/contrasts.svg").text


@sqlite_only
def test_default_game_follows_the_manipulation(db, owner):
    threat = {"kind": "instructions", "name": "threat", "conditions": ["stress"]}
    lab = create_two_arm_study(owner, ["game", threat, {"kind": "game", "name": "after"}])
    add_participants(db, lab, 6)
    for tab, field in ("results", "game"), ("protocol", "measure"):
        forms = parse_forms(owner.get(f"{lab.url}/{tab}"))
        (default,) = next(form.fields[field] for form in forms if field in form.fields)
        assert default.startswith(f"{lab.design_id}:2")


@sqlite_only
def test_covariates_are_read_from_qualtrics_export_and_extended_participants_table(db, owner):
    lab = create_two_arm_study(owner)
    ids = [str(row.id) for row in add_participants(db, lab, 6)]
    header, *rows = owner.get(f"{lab.url}/tables/participants.csv").text.splitlines()
    extended = [f"{header},Sleep", *(f"{row},{n}" for n, row in enumerate(rows))]
    qualtrics = [
        "StartDate,Progress,LocationLatitude,ResponseId,Sleep,PROLIFIC_PID",
        "Start Date,Progress,Location Latitude,Response ID,Hours slept on 2 nights?,PROLIFIC_PID",
        ",".join(['"{""ImportId"":""startDate""}"'] * 6),
        *(f"2027-01-06 09:0{n}:00,100,51.5,R_{n}x,{n},r{n}" for n in range(6)),
    ]
    for lines, id_column in (extended, "participant"), (qualtrics, "recruiter_id"):
        files = {"table": ("t.csv", "\n".join(lines))}
        page = start_analysis(lab, files=files, id_column=id_column, scores="age")
        covariates = owner.get(f"{page.url.path}/files/snapshot.json").json()["covariates"]
        assert list(covariates) == ["age", "sleep"]
        assert covariates["sleep"] == dict(zip(ids, range(6), strict=True))


@sqlite_only
def test_invalid_settings_are_rejected_with_message(db, owner):
    lab = create_two_arm_study(owner, ["game"])
    participants = add_participants(db, lab, 6)
    for form, message in [
        ({"game": "other:1"}, "Choose among"),
        ({"second": f"{lab.design_id}:1"}, "needs a second game"),
        ({"baseline": "calm"}, "calm is not one of"),
        ({"scores": "age"}, "Nobody has a score named age"),
        ({"left_out": "<b>"}, "&lt;b&gt; is not a participant"),
        ({"left_out": "999"}, "no participant 999"),
        (
            {"left_out": participants[0].id},
            "that it needs: collect more, or leave out participants 3, 5",
        ),
        ({"files": {"table": ("t.csv", "participant,x\n999,1")}}, "no participant in it"),
    ]:
        page = start_analysis(lab, **form)
        assert (page.status_code, message in page.text) == (422, True), message
    assert not [job for job in read_rows(db, jobs) if job.kind == "results"]


@sqlite_only
@pytest.mark.usefixtures("blank_figures")
def test_outdated_analysis_is_marked_and_reruns_once_with_its_covariates(db, owner, outsider):
    lab = create_two_arm_study(owner)
    add_participants(db, lab, 12)
    upload = "recruiter_id,height\n" + "".join(f"R{n},{150 + n * 7 % 12}\n" for n in range(12))
    files = {"table": ("heights.csv", upload.encode())}
    url = run_analysis(db, lab, files=files, id_column="recruiter_id")
    assert "Outdated" not in extract_text(owner.get(url))
    findings = owner.get(f"{url}/files/findings.json").json() | {"format": 1}
    del findings["diagnostics"], findings["unmeasured"]
    with db.write() as connection:
        update = job_files.update().where(job_files.c.name == "findings.json")
        connection.execute(update.values(content=json.dumps(findings).encode()))

    assert "Outdated Do not rely on these results" in extract_text(owner.get(url))
    assert outsider.post(f"{url}/rerun").status_code == 404
    new_url, repeated_url = (owner.post(f"{url}/rerun").url.path for _ in range(2))
    assert new_url == repeated_url != url
    run_job(db, new_url.split("/")[-1])
    page = extract_text(owner.get(new_url))
    assert "Outdated" not in page
    assert "Associations with height" in page
    assert download_table(owner, new_url, "contrasts") == download_table(owner, url, "contrasts")
