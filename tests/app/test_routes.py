"""Authorization of every route, as an anonymous client, a participant, another user and the owner.

A new route fails here until it is listed in `AUDIENCES`.
"""

import re

import pytest
from fastapi.testclient import TestClient
from tests.app.helpers import read_rows, start_playtest
from tests.app.media_helpers import PNG, upload_media
from tests.app.study_helpers import (
    PID,
    PROLIFIC,
    PROTOCOL_TYPE,
    StudyClient,
    create_auth_headers,
    run_participant,
    sqlite_only,
)

from playprint_app.accounts.service import invite_user
from playprint_app.accounts.tables import users
from playprint_app.api.application import API_ROOT, create_api_routers
from playprint_app.composition import FEATURES
from playprint_app.jobs.files import store_files
from playprint_app.jobs.tables import jobs
from playprint_app.play.tables import share_links
from playprint_app.studies.participation.routes import PLAY_ROUTES
from playprint_app.studies.tables import participants

# {audience: {path prefix: suffixes}}. The suffix "." denotes the prefix itself.
AUDIENCES = {
    "public": {"": "sign-in sign-out health ready go go/{code}"},
    "token": {
        "": "join/{token} play/{token} share/{token} study/{token}",
        "/study/{token}/session": "{number:int}",
        "/part/{token}": """. next withdraw {position:int} {position:int}/move media/{name}
            {position:int}/feedback/{move_count:int}""",
    },
    "researchers": {
        "/": ".",
        "": "api jobs tokens",
        "/account": ". sign-ins/revoke",
        "/analyses": ". choices explain moves reproduce",
        "/designs": "compare import new",
        "/studies": ". import negotiation negotiation/playtest validation",
        API_ROOT + "/analyses": "choices explain moves",
        API_ROOT: "reports designs jobs studies studies/import",
    },
    "admins": {"/people": ". disable enable hand-over invitations/revoke"},
    "owner": {
        "": "plays/{play_id} tokens/{token_id}/revoke",
        "/sharing/{section}/{item_id}": ". remove",
        "/analyses/{job_id}": ". delete rerun view/report",
        "/analyses/choices/{job_id}": ". columns next-study",
        "/jobs/{job_id}": ". cancel files.zip files/{name}",
        "/designs/{design_id}": """. design.json edit edit/optimise edit/save edit/score edit/view
            moves.csv planner plays plays/delete playtest preparation prepare report scores
            resize settings share traits.csv""",
        "/studies/{study_id}": """. bonuses bonuses/{number} bonuses/{number}.csv bots bots/delete
            conditions/rename participants/{number}/exclusion participants/{number}/test stop
            clone data dataset.zip delete explain links links.csv monitor participants/{number}
            participants/{number}/withdraw pay preview projector protocol protocol/ethics
            protocol/{digest}.json purge qr.svg recruit rename results settings state steps
            checklist steps/new/{kind} sessions sessions.csv sessions/{number}
            media media/{name} media/{name}/delete study.zip
            forms validation validation.zip
            steps/{index} steps/{index}/{edit} tables/{name}.csv wording""",
        "/studies/{study_id}/results/{job_id}": """. delete files.zip files/{name} models rerun
            next-study rules""",
        API_ROOT: "designs/{design_id} analyses/{job_id}",
        API_ROOT + "/jobs/{job_id}": ". cancel files files.zip files/{name}",
        API_ROOT + "/designs/{design_id}/plays": ". {play_id}",
        API_ROOT + "/studies/{study_id}": """. bonuses bonuses/{number} bonuses/{number}.csv bots
            conditions/rename participants participants/{number}
            participants/{number}/moves participants/{number}/posterior
            analysis-options explain protocols protocols/{digest}.json
            results results/{job_id}/models results/{job_id}/rules
            media media/{name} study.zip
            dataset.zip links monitor sessions tables tables/{name} tables/{name}.csv""",
    },
}
# The fixture creates no resource for these paths, so the owner gets 404 too.
PATHS_WITHOUT_RESOURCE = (
    "/choices/{job_id}",
    "/results/{job_id}",
    "{digest}",
    "/view/report",
    "validation.zip",
    "/sessions/{number}",
    "}/plays/{play_id}",
)
# The owner's requests in these groups run most of the app's queries.
POSTGRESQL_PREFIXES = (
    "/designs/{design_id}",
    "/studies/{study_id}",
    API_ROOT + "/studies/{study_id}",
)
ALLOWED = "allowed"
OUTSIDER_OUTCOMES = {"researchers": ALLOWED, "admins": 403, "owner": 404}


def list_paths(audience, prefix):
    suffixes = AUDIENCES[audience][prefix].split()
    return [prefix if suffix == "." else f"{prefix}/{suffix}" for suffix in suffixes]


def list_groups(audiences):
    return [(audience, prefix) for audience in audiences for prefix in AUDIENCES[audience]]


def collect_routes(app):
    app_routes = [route for route in app.routes if getattr(route, "methods", None)]
    routers = [router for feature in FEATURES for router in feature.routers()]
    pages = [*app_routes, *(route for router in routers for route in getattr(router, "routes", ()))]
    api = [route for router in create_api_routers(PROTOCOL_TYPE) for route in router.routes]
    return {
        (method, root + route.path)
        for root, routes in (("", pages), (API_ROOT, api))
        for route in routes
        for method in route.methods
    }


def select_routes(app, audience, prefix):
    """Return the (method, path) pairs of one group, with the destructive routes last."""

    def get_sort_key(route):
        method, path = route
        return method == "POST", "withdraw" in path, "delete" in path, -len(path), path

    paths = list_paths(audience, prefix)
    routes = [(method, path) for method, path in collect_routes(app) if path in paths]
    assert routes
    return sorted(routes, key=get_sort_key)


@sqlite_only
def test_every_route_has_declared_audience(app):
    expected = {path for group in list_groups(AUDIENCES) for path in list_paths(*group)}
    assert {path for _, path in collect_routes(app)} == expected


@pytest.fixture
def participant(app):
    with TestClient(app) as client:
        yield client


@pytest.fixture
def request_route(db, owner, outsider, anonymous_client, participant):
    """Create one of each resource, and return a function that requests a route on them."""
    create_auth_headers(owner)  # token 1, which the revoke route deletes
    study = StudyClient(owner, recruitment=PROLIFIC)
    participant_token = run_participant(study, participant, PROLIFIC_PID=PID).url.path.split("/")[
        -1
    ]
    with db.write() as connection:
        connection.execute(participants.update().values(bonus_cents=100))
    study.export_bonus_lines()
    owner.post(f"/designs/{study.design_id}/share", data={"is_open": True})
    job_id = owner.post("/analyses/reproduce").url.path.split("/")[-1]
    with db.write() as connection:
        connection.execute(users.update().where(users.c.id == 1).values(is_admin=True))
        connection.execute(jobs.update().values(status="done"))
        store_files(connection, job_id, {"moves": b"1"})
        invitation = invite_user(connection)
    tokens = {
        "join": invitation,
        "part": participant_token,
        "play": start_playtest(owner, f"/designs/{study.design_id}").split("/")[-1],
        "share": read_rows(db, share_links)[0].token,
        "study": study.link.split("/")[-1],
    }
    path_values = {
        "study_id": study.id,
        "design_id": study.design_id,
        "job_id": job_id,
        "name": "moves",
    }
    path_values |= {"section": "studies", "item_id": study.id, "edit": "up"}
    auth_headers = {
        owner: study.headers,
        outsider: create_auth_headers(outsider),
        anonymous_client: {},
        participant: {"Authorization": f"Bearer {participant_token}"},
    }

    def send_request(client, method, path, token=None):
        """Return `ALLOWED` or the error status. `token` defaults to the valid link token."""
        values = path_values | {"token": token or tokens.get(path.split("/")[1])}
        if "/media/" in path:
            values["name"] = upload_media(study, PNG)["name"]
        url = re.sub(r"{(.*?)}", lambda match: values.get(match[1], "1"), path)
        options = {"headers": auth_headers[client], "follow_redirects": False}
        response = client.request(method, url, data={"sequence": 1, "action": "up"}, **options)
        if response.headers.get("location", "").startswith("/sign-in"):
            return 401
        return ALLOWED if response.status_code in (422, *range(400)) else response.status_code

    return send_request


@pytest.fixture
def clients(anonymous_client, participant, outsider, owner):
    return anonymous_client, participant, outsider, owner


@sqlite_only
@pytest.mark.parametrize("prefix", AUDIENCES["token"])
def test_link_routes_require_valid_token(app, request_route, clients, participant, prefix):
    actual, expected = {}, {}
    for method, path in select_routes(app, "token", prefix):
        actual[method, path] = [request_route(client, method, path, "wrong") for client in clients]
        actual[method, path].append(request_route(participant, method, path))
        # A move with an unknown token redirects to the participant page, which returns the 404.
        is_move = (method, path) == ("POST", PLAY_ROUTES[0].path)
        expected[method, path] = [ALLOWED if is_move else 404] * 4
        expected[method, path].append(
            404 if "/session/" in path or "/feedback/" in path else ALLOWED
        )
    assert actual == expected


@pytest.mark.parametrize(
    ("db", "audience", "prefix"),
    [("sqlite", *group) for group in list_groups(OUTSIDER_OUTCOMES)]
    + [("postgresql", "owner", prefix) for prefix in POSTGRESQL_PREFIXES],
    indirect=["db"],
)
def test_account_routes_allow_only_their_audience(app, request_route, clients, audience, prefix):
    actual, expected = {}, {}
    for method, path in select_routes(app, audience, prefix):
        is_missing = any(fragment in path for fragment in PATHS_WITHOUT_RESOURCE)
        owner_outcome = 404 if is_missing else ALLOWED
        actual[method, path] = [request_route(client, method, path) for client in clients]
        expected[method, path] = [401, 401, OUTSIDER_OUTCOMES[audience], owner_outcome]
    assert actual == expected
