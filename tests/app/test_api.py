import json
import re
from pathlib import Path

import pytest
from tests.app.helpers import PATH, TINY_SEARCH, read_rows, run_job, upload_design_file
from tests.app.study_helpers import StudyClient, create_auth_headers, run_participant, sqlite_only

from playprint.designs import Design
from playprint_app.accounts.tables import api_tokens


def list_operations(client):
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


def test_operations_require_valid_token_and_ignore_cookie(db, owner, outsider):
    headers = create_auth_headers(owner)
    assert (
        headers["Authorization"].split()[1]
        not in str(read_rows(db, api_tokens)) + owner.get("/tokens").text
    )
    assert outsider.post("/tokens/1/revoke").status_code == 404
    assert owner.get("/api/v1/designs", headers=headers).status_code == 200
    assert owner.post("/tokens/1/revoke").status_code == 200
    for method, path in list_operations(owner):
        for request_headers in ({}, headers):
            response = owner.request(
                method, "/api/v1" + re.sub(r"{.*?}", "1", path), headers=request_headers
            )
            assert (response.status_code, list(response.json())) == (401, ["detail"]), path


def test_token_cannot_access_other_users_resources(owner, outsider, anonymous_client):
    study, headers = StudyClient(owner, ["game"]), create_auth_headers(outsider)
    run_participant(study, anonymous_client)
    job_id = study.call_api("POST", "/bots", json={"count": 1}).json()["id"]
    ids = {"study_id": study.id, "design_id": study.design_id, "job_id": job_id}
    for method, path in list_operations(owner):
        if "_id}" in path:
            url = "/api/v1" + path.format(**ids, name="moves", number=1, digest=1, play_id=1)
            assert outsider.request(method, url, headers=headers).status_code == 404, path
    for path in ("designs", "jobs", "studies"):
        assert outsider.get(f"/api/v1/{path}", headers=headers).json() == []
    foreign_study = {"name": "Mine", "protocol": study.call_api("GET").json()["protocol"]}
    assert outsider.post("/api/v1/studies", json=foreign_study, headers=headers).status_code == 422


@sqlite_only
def test_exported_design_imports_on_both_routes_within_one_limit(owner):
    def post_design(content):
        headers = create_auth_headers(owner) | {"Content-Type": "application/json"}
        return owner.post("/api/v1/designs", content=content, headers=headers)

    def add_notes(notes):
        return json.dumps(json.loads(PATH.to_json()) | {"notes": notes}, ensure_ascii=False)

    saved = post_design(add_notes("x" * 5_000_000)).json()
    exported = owner.get(f"/api/v1/designs/{saved['id']}", headers=create_auth_headers(owner))
    assert upload_design_file(owner, exported.text).status_code == 200
    # An accented letter takes 2 bytes in the request, and 6 in the export.
    too_large, too_deep = "é" * 4_200_000, json.loads("[" * 210 + "]" * 210)
    for notes, message in (too_large, "at most 25,000,000 bytes"), (too_deep, "at most 64 levels"):
        for response in post_design(add_notes(notes)), upload_design_file(owner, add_notes(notes)):
            assert (response.status_code, message in response.text) == (422, True)


@pytest.mark.usefixtures("short_schedule")
def test_api_starts_search_and_returns_design(db, owner, anonymous_client):
    anonymous_client.headers.update(create_auth_headers(owner))
    job = anonymous_client.post("/api/v1/jobs", json=TINY_SEARCH).json()
    assert job["status"] == "queued"
    run_job(db, job["id"])
    job = anonymous_client.get(f"/api/v1/jobs/{job['id']}").json()
    design = Design.from_json(anonymous_client.get(f"/api/v1{job['result_url']}").content)
    assert (job["status"], design.boards[0].cols) == ("done", 3)

    saved = anonymous_client.post("/api/v1/designs", json=PATH.model_dump(mode="json")).json()
    assert Design.from_json(anonymous_client.get(f"/api/v1/designs/{saved['id']}").content) == PATH
    queued = anonymous_client.get("/api/v1/jobs").json()[-1]
    assert (
        anonymous_client.post(f"/api/v1/jobs/{queued['id']}/cancel").json()["status"] == "cancelled"
    )


def test_api_returns_tables_as_json_and_descriptive_errors(db, owner, anonymous_client):
    study = StudyClient(owner, ["consent", "game"])
    assert study.call_api("GET", "/tables/moves").json() == []
    run_participant(study, anonymous_client)
    for name, columns in study.call_api("GET", "/tables").json().items():
        assert list(study.call_api("GET", f"/tables/{name}").json()[0]) == list(columns)
        assert (
            study.call_api("GET", f"/tables/{name}.csv").text
            == owner.get(f"{study.url}/tables/{name}.csv").text
        )
    assert "participants, moves, answers" in study.call_api("GET", "/tables/other").json()["detail"]
    before = study.load(db)
    protocol = study.call_api("GET").json()["protocol"] | {"title": "New"}
    rejected = study.call_api("PATCH", json={"protocol": protocol, "state": "draft"})
    assert (rejected.status_code, study.load(db)) == (422, before)
    assert "cannot be a draft again" in rejected.json()["detail"]


@sqlite_only
def test_api_rejects_oversized_or_invalid_body(owner):
    headers = create_auth_headers(owner) | {"Content-Type": "application/json"}
    for content, status in ((" " * 5_000_000, 413), ('{"discount": NaN}', 422), ("{", 422)):
        assert owner.post("/api/v1/jobs", content=content, headers=headers).status_code == status


@sqlite_only
def test_every_operation_is_documented(anonymous_client):
    docs = (Path(__file__).parents[2] / "docs/api.md").read_text()
    assert [
        op for op in list_operations(anonymous_client) if f"`{op[0]} {op[1]}`" not in docs
    ] == []
