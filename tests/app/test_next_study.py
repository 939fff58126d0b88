"""From an analysis to a search and a filled-in planner."""

import re

import pytest
from tests.app.form_helpers import press_button
from tests.app.helpers import read_rows, run_job
from tests.app.results_helpers import add_participants, create_two_arm_study, run_analysis
from tests.app.study_helpers import sqlite_only
from tests.choice_tables import simulate_choices

from playprint import Design, DesignRequest
from playprint.designs.pilots import find_pilot
from playprint.population import estimates
from playprint_app.jobs.tables import jobs

HTMX = {"hx-request": "true"}
pytestmark = pytest.mark.usefixtures("short_chains", "blank_figures")


def open_next_study(client, results_url):
    link = re.search(r'href="([^"]+)">Design for this population', client.get(results_url).text)
    return client.get(link[1])


@sqlite_only
def test_study_results_fill_in_the_planner(db, owner, outsider, monkeypatch):
    monkeypatch.setattr(estimates, "STORED_DRAW_COUNT", 10)
    lab = create_two_arm_study(owner, ["game"])
    add_participants(db, lab, 8)
    page = open_next_study(owner, run_analysis(db, lab))
    assert "What 8 participants say" in page.text
    assert outsider.get(page.url).status_code == 404
    assert owner.get(page.url, params={"condition": "other"}).status_code == 422

    stress = owner.get(page.url, params={"condition": "stress"})
    planner = owner.post(stress.url, data={"keep": "true"})
    query = dict(
        re.findall(r'name="([\w.]+)" type="number" step="any" value="(.*?)"', planner.text)
    )
    query["trait"] = "loss_aversion"
    assert 2.1 < float(query["loss_aversion.mean"]) < 3
    rejected = owner.get(planner.url, params=query | {"participants": "1.5"})
    assert (rejected.status_code, "Participants available" in rejected.text) == (422, True)
    pending = owner.get(planner.url, params=query | {"participants": "2000"})
    assert "Retest reliability" in pending.text and 'hx-trigger="load"' in pending.text
    for _ in range(2):
        assert "Working out the range" in owner.post(pending.url).text
    (job,) = (job for job in read_rows(db, jobs) if job.kind == "planner")
    run_job(db, job.id)
    answer = owner.get(owner.get(f"/jobs/{job.id}", headers=HTMX).headers["hx-redirect"])
    assert answer.url == pending.url
    assert re.search(r"\d+ to [\d,]+, given the pilot", answer.text)

    count = int(re.search(r"2,000 participants need (\d+) board", answer.text)[1])
    copy = owner.post(planner.url.path.replace("planner", "resize"), data={"boards": count})
    design = Design.from_json(owner.get(f"{copy.url.path}/design.json").content)
    assert (design.rounds, find_pilot(design).people) == (count, 4)


@sqlite_only
def test_choice_table_becomes_the_prior_of_a_search(db, owner):
    content = simulate_choices(6, 30).to_csv(index=False)
    draft = owner.post("/analyses/choices", files={"file": ("pilot.csv", content)})
    results_url = press_button(owner, draft, "Analyse").url.path
    assert owner.get(f"{results_url}/next-study").status_code == 404
    run_job(db, results_url.split("/")[-1])

    page = open_next_study(owner, results_url)
    rejected = press_button(owner, page, "Design it", layout="lanes", boards="0")
    assert rejected.status_code == 422
    press_button(owner, rejected, "Design it", boards="4")
    (job,) = (job for job in read_rows(db, jobs) if job.kind == "search")
    request = DesignRequest.model_validate(job.params)
    assert (request.layout, request.boards, request.pilot.name) == ("lanes", 4, "pilot.csv")
    assert request.model.ranges["loss_aversion"].log_normal
    assert "discount" in request.model.ranges
