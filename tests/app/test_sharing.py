from tests.app.helpers import PATH, import_design, read_rows, start_playtest
from tests.app.negotiation_helpers import negotiate
from tests.app.study_helpers import StudyClient, create_auth_headers, run_participant, sqlite_only

from playprint_app.jobs.tables import jobs

COLLEAGUE = {"email": "Outsider@example.org"}


def test_design_is_accessible_only_while_shared(owner, outsider):
    url, private = import_design(owner, PATH), import_design(owner, PATH)
    assert "outsider@example.org" in owner.post(f"/sharing{url}", data=COLLEAGUE).text
    assert [outsider.get(page).status_code for page in (url, private)] == [200, 404]
    assert url in outsider.get("/").text and url in outsider.get("/account").text
    assert outsider.get(f"/sharing{url}").status_code == 404
    owner.post(f"/sharing{url}/remove", data={"colleague": 2})
    assert outsider.get(url).status_code == 404


def test_shared_study_grants_access_to_design_jobs_and_plays(db, owner, outsider, anonymous_client):
    study_clients = [StudyClient(owner, ["game"]), StudyClient(owner, ["game"])]
    owner.post(f"/sharing{study_clients[0].url}", data=COLLEAGUE)
    for number, (study, status) in enumerate(zip(study_clients, (200, 404), strict=True), 1):
        run_participant(study, anonymous_client)
        job = owner.post(f"{study.url}/bots", data={"count": 1}).url.path
        for page in (study.url, f"/designs/{study.design_id}", f"/plays/{number}", job):
            assert outsider.get(page).status_code == status, page


def test_colleague_can_manage_study_until_share_is_removed(db, owner, outsider, anonymous_client):
    study = StudyClient(owner, ["game"])
    start_playtest(owner, f"/designs/{study.design_id}")
    run_participant(study, anonymous_client)
    owner.post(f"/sharing{study.url}", data=COLLEAGUE)

    assert study.url in outsider.get("/studies").text
    assert study.add_step("debrief", outsider).status_code == 200
    assert len(study.load(db).protocol.steps) == 2
    job = outsider.post(f"{study.url}/bots", data={"count": 1}).url.path
    assert "Cancelled" in outsider.post(f"{job}/cancel").text
    moves = f"{study.url}/tables/moves.csv"
    assert outsider.get(moves).content == owner.get(moves).content
    assert outsider.get("/plays/1").status_code == 404  # the owner's playtest
    assert outsider.post(f"/sharing{study.url}", data=COLLEAGUE).status_code == 404

    token = create_auth_headers(outsider)
    shared_urls = (
        study.url,
        moves,
        job,
        "/plays/2",
        f"/designs/{study.design_id}",
        f"/api/v1{study.url}",
    )
    assert {outsider.get(page, headers=token).status_code for page in shared_urls} == {200}
    owner.post(f"/sharing{study.url}/remove", data={"colleague": 2})
    assert {outsider.get(page, headers=token).status_code for page in shared_urls} == {404}


@sqlite_only
def test_study_keeps_design_added_by_colleague(db, owner, outsider):
    study, colleague_design_id = (
        StudyClient(owner, ["game"]),
        import_design(outsider, PATH).split("/")[-1],
    )
    form = {"name": "game", "design": colleague_design_id}
    assert owner.post(f"{study.url}/steps/0", data=form).status_code == 422
    owner.post(f"/sharing{study.url}", data=COLLEAGUE)
    outsider.post(f"{study.url}/steps/0", data=form)

    assert "Game: Path" in owner.get(study.url).text
    assert f'value="{colleague_design_id}" selected' in owner.get(f"{study.url}/steps/0").text
    assert study.add_step("debrief").status_code == 200
    assert "Game: Path" in owner.post(f"{study.url}/clone").text


@sqlite_only
def test_colleague_analysis_follows_study_permissions(db, owner, outsider, anonymous_client):
    study = StudyClient(owner, ["negotiation"])
    negotiate(anonymous_client, study.enrol(anonymous_client))
    owner.post(f"/sharing{study.url}", data=COLLEAGUE)
    job = outsider.post(f"{study.url}/explain", data={"steps": "negotiation"}).url.path
    offers = f"{job}/files/input.csv"
    assert [client.get(offers).status_code for client in (owner, outsider)] == [200, 200]
    owner.post(f"/sharing{study.url}/remove", data={"colleague": 2})
    assert [client.get(offers).status_code for client in (owner, outsider)] == [200, 404]


def test_analysis_can_be_shared(db, owner, outsider):
    owner.post("/analyses/reproduce")
    url = f"/analyses/{read_rows(db, jobs)[0].id}"
    assert outsider.get(url).status_code == 404
    owner.post(f"/sharing{url}", data=COLLEAGUE)
    assert outsider.get(url).status_code == 200


def test_sharing_rejects_unknown_email(owner):
    response = owner.post(f"/sharing{import_design(owner, PATH)}", data=COLLEAGUE)
    assert (response.status_code, "No researcher here" in response.text) == (422, True)
