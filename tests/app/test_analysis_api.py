"""Protocols, analyses and reports through the API."""

import json
from hashlib import sha256

import pytest
from tests.app.helpers import read_csv, read_rows, run_job
from tests.app.results_helpers import add_participants, create_two_arm_study
from tests.app.study_helpers import StudyClient, create_auth_headers, sqlite_only
from tests.choice_tables import simulate_choices

from playprint.negotiation.simulation import simulate_offers
from playprint_app.jobs.tables import jobs

pytestmark = sqlite_only


@pytest.fixture
def api(owner, anonymous_client):
    anonymous_client.headers.update(create_auth_headers(owner))
    return lambda method, path, **options: anonymous_client.request(
        method, f"/api/v1{path}", **options
    )


@pytest.mark.usefixtures("short_chains")
def test_registered_analysis_runs_and_serves_its_files(db, owner, api, blank_figures):
    study = create_two_arm_study(owner, ["game"])
    options = study.call_api("GET", "/analysis-options").json()
    (game,) = options["games"]
    primary = {"game": game, "trait": "loss_aversion"}
    invalid = study.call_api(
        "POST", "/protocols", json={"primary": primary | {"baseline": "stress"}}
    )
    assert "not among the comparisons" in invalid.json()["detail"]
    body = {"primary": primary | options["comparisons"]["control − stress"]}
    digest = study.call_api("POST", "/protocols", json=body).json()["hash"]
    assert sha256(study.call_api("GET", f"/protocols/{digest}.json").content).hexdigest() == digest
    assert study.call_api("POST", "/results", json={}).status_code == 422

    rows = add_participants(db, study, 12)
    unknown = study.call_api("POST", "/results", json={"settings": {"basline": "control"}})
    assert (unknown.status_code, "basline" in unknown.json()["detail"]) == (422, True)
    table = "participant,age\n" + "".join(f"{row.id},{20 + row.id**2 % 7}\n" for row in rows)
    job_id = study.call_api("POST", "/results", json={"covariates": {"table": table}}).json()["id"]
    assert study.call_api("POST", f"/results/{job_id}/models").status_code == 409
    run_job(db, job_id)
    assert [job["status"] for job in study.call_api("GET", "/results").json()] == ["done"]
    contrast = read_csv(api("GET", f"/jobs/{job_id}/files/contrasts.csv").content)[0]
    assert (contrast["baseline"], float(contrast["difference"]) < 0) == ("stress", True)
    assert "associations.csv" in api("GET", f"/jobs/{job_id}/files").json()
    started = [study.call_api("POST", f"/results/{job_id}/{name}") for name in ("models", "rules")]
    assert [response.json()["kind"] for response in started] == ["models", "heuristics"]

    moves = study.call_api("GET", "/tables/moves.csv").content
    form = {"design": study.design_id, "group": "condition"}
    assert api("POST", "/analyses/moves", data=form, files={"file": moves}).status_code == 202


def test_uploads_are_validated_before_anything_is_stored(db, api):
    def upload(kind, table, **settings):
        files = {"file": ("pilot.csv", table.to_csv(index=False))}
        return api(
            "POST", f"/analyses/{kind}", files=files, data={"settings": json.dumps(settings)}
        )

    choices, offers = simulate_choices(12, 20), simulate_offers(2)
    for response, cause in (
        (upload("choices", choices.drop(columns="gain")), "gain"),
        (upload("choices", choices, condition="arm"), "arm"),
        (upload("explain", offers, seed=-1), "seed"),
        (upload("explain", choices), "own_offer_payoff"),
    ):
        assert (response.status_code, cause in response.json()["detail"]) == (422, True), cause
    assert read_rows(db, jobs) == []
    for kind, table in ("choices", choices), ("explain", offers):
        job = upload(kind, table).json()
        assert (job["status"], job["title"][:9]) == ("queued", "pilot.csv")
        assert api("GET", f"/jobs/{job['id']}/files/input.csv").text == table.to_csv(index=False)
        assert api("DELETE", f"/analyses/{job['id']}").status_code == 204
    assert read_rows(db, jobs) == []


def test_study_negotiations_and_reports_start_jobs(db, owner, api):
    study = StudyClient(owner, ["negotiation"], conditions=["a", "b"])
    assert study.call_api("POST", "/explain", json={}).status_code == 422
    run_job(db, study.call_api("POST", "/bots", json={"count": 4}).json()["id"])
    job = study.call_api("POST", "/explain?simulated=true", json={"by": ["condition"]}).json()
    offers = read_csv(api("GET", f"/jobs/{job['id']}/files/input.csv").content)
    assert {row["condition"] for row in offers} == {"a", "b"}

    first, second = (api("POST", "/reports", json={"designs": [study.design_id]}) for _ in range(2))
    assert (first.json()["kind"], first.json()["id"]) == ("report", second.json()["id"])
    assert api("POST", "/reports", json={"designs": ["unknown"]}).status_code == 404
