"""Renaming and archiving designs, deleting plays, and restarting a cancelled training job."""

from tests.app.helpers import PATH, import_design, play_moves, read_rows, start_playtest
from tests.app.study_helpers import StudyClient, create_auth_headers, run_participant, sqlite_only

from playprint.designs import Design
from playprint_app.api.application import API_ROOT
from playprint_app.designs.service import seed_library
from playprint_app.designs.tables import designs
from playprint_app.jobs.tables import jobs
from playprint_app.play.tables import moves, plays

pytestmark = sqlite_only


def test_rename_changes_pages_and_file_but_not_fingerprint(owner):
    url, headers = import_design(owner, PATH), create_auth_headers(owner)
    play_url = start_playtest(owner, url)
    owner.post(f"{url}/settings", data={"name": " Route 66 "})
    for page in ("/", url, play_url, "/plays/1"):
        assert "Route 66</h" in owner.get(page).text
    design = Design.from_json(owner.get(f"{url}/design.json").content)
    assert (design.name, design.fingerprint) == ("Route 66", PATH.fingerprint)
    owner.patch(API_ROOT + url, json={"name": "Trail"}, headers=headers)
    assert owner.get(API_ROOT + url, headers=headers).json()["name"] == "Trail"


def test_design_name_is_never_blank(db, owner):
    url = import_design(owner, PATH.model_copy(update={"name": " \t"}))
    options = {"json": {"name": "\N{NO-BREAK SPACE} "}, "headers": create_auth_headers(owner)}
    for response in (
        owner.post(f"{url}/settings", data={"name": "  "}),
        owner.patch(API_ROOT + url, **options),
        owner.post(f"{API_ROOT}/jobs", **options),
    ):
        assert response.status_code == 422
    assert [row.name for row in read_rows(db, designs)] == ["Untitled design"]


def test_archived_design_is_unlisted_and_its_study_still_runs(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"])
    url, option = f"/designs/{study.design_id}", f'value="{study.design_id}"'
    assert option in owner.get("/studies").text
    owner.post(f"{url}/settings", data={"is_archived": "true"})
    assert url not in owner.get("/").text
    assert url in owner.get("/?archived=true").text
    assert option not in owner.get("/studies").text
    run_participant(study, anonymous_client)
    assert read_rows(db, moves)
    owner.patch(API_ROOT + url, json={"is_archived": False}, headers=study.headers)
    assert url in owner.get("/").text


def test_library_design_cannot_be_renamed(db, owner):
    seed_library(db)
    assert owner.post("/designs/hand-made-path/settings", data={"name": "Mine"}).status_code == 404


def test_delete_erases_selected_plays_but_no_study_play(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"])
    run_participant(study, anonymous_client)
    url = f"/designs/{study.design_id}"
    for _ in range(3):
        play_moves(owner, start_playtest(owner, url), ["right"])
    assert owner.post(f"{url}/plays/delete").status_code == 422
    owner.post(f"{url}/plays/delete", data={"play": [1, 2]})
    statuses = [
        owner.delete(f"{API_ROOT}{url}/plays/{play_id}", headers=study.headers).status_code
        for play_id in (1, 3, 3)
    ]
    assert statuses == [404, 204, 404]
    assert [play.id for play in read_rows(db, plays)] == [1, 4]
    assert {move.play_id for move in read_rows(db, moves)} == {1, 4}
    (listed,) = owner.get(f"{API_ROOT}{url}/plays", headers=study.headers).json()
    assert (listed["id"], listed["moves"], listed["is_finished"]) == (4, 1, False)


def test_playtest_reports_cancelled_training_and_restarts_it(db, owner):
    url = import_design(owner, PATH)
    play_url = start_playtest(owner, url)
    assert "Still in training" in owner.get(play_url).text
    (job,) = (job for job in read_rows(db, jobs) if job.kind == "training")
    owner.post(f"/jobs/{job.id}/cancel")
    page = owner.get(play_url).text
    assert "Still in training" not in page
    assert f'action="{url}/prepare"><button name="back" value="{play_url}">Train it' in page
    response = owner.post(f"{url}/prepare", data={"back": play_url})
    assert (response.url.path, "Still in training" in response.text) == (play_url, True)
