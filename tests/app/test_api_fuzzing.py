"""Fuzzes the API with requests that satisfy its schema and requests that violate it."""

import json

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from starlette.datastructures import State
from tests.app.helpers import POOL, TINY_SEARCH
from tests.app.study_helpers import (
    PROLIFIC,
    PROTOCOL_TYPE,
    STEP_KINDS,
    SURVEY,
    StudyClient,
    run_participant,
)
from tests.strategies import damaged_json

from playprint.designs.requests import DesignRequest
from playprint_app.api.application import API_ROOT, create_api
from playprint_app.runtime.settings import Settings

API = create_api(State({"settings": Settings()}), PROTOCOL_TYPE)
SCHEMA = schemathesis.openapi.from_dict(API.openapi())
OPERATIONS = [result.ok() for result in SCHEMA.get_all_operations()]

pytestmark = [
    pytest.mark.hypothesis,
    pytest.mark.parametrize("db", ["postgresql"], indirect=True),  # stricter than SQLite
]


def create_fuzz_settings(example_divisor):
    return settings(
        max_examples=settings().max_examples // example_divisor,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def test_generated_requests_cause_no_server_error(db, owner, anonymous_client):
    study = StudyClient(owner, ["game"])
    run_participant(study, anonymous_client)
    job = study.call_api("POST", "/bots", json={"count": 1}).json()
    existing_ids = {"study_id": study.id, "design_id": study.design_id, "job_id": job["id"]}

    for operation in OPERATIONS:
        modes = schemathesis.GenerationMode

        @create_fuzz_settings(example_divisor=30)
        @given(st.one_of(operation.as_strategy(generation_mode=m) for m in modes), st.booleans())
        def send_request(case, keeps_ids):
            if not keeps_ids:
                case.path_parameters = {
                    k: existing_ids.get(k, v) for k, v in case.path_parameters.items()
                }
            transport_options = case.as_transport_kwargs(base_url=f"http://testserver{API_ROOT}")
            body = {
                "json": transport_options.get("json"),
                "params": transport_options.get("params"),
            }
            response = owner.request(
                transport_options["method"], transport_options["url"], headers=study.headers, **body
            )
            assert response.status_code < 500

        send_request()


def test_mutated_requests_cause_no_server_error(db, owner):
    """Few bodies generated from the schema pass validation, so this mutates valid bodies."""
    steps = [SURVEY if kind == SURVEY["kind"] else kind for kind in STEP_KINDS]
    study = StudyClient(owner, steps, recruitment=PROLIFIC, conditions=["a", "b"])
    study_body = {
        key: study.call_api("GET").json()[key] for key in ("name", "protocol", "recruitment")
    }
    study_body["protocol"]["texts"] = {"start": "Go"}
    bodies = {
        "studies": study_body,
        "designs": json.loads(POOL.to_json()) | {"provenance": {"by": "hand"}, "lab": "Ours"},
        "jobs": DesignRequest(**TINY_SEARCH).model_dump(mode="json"),
    }

    @create_fuzz_settings(example_divisor=6)
    @given(st.one_of(st.tuples(st.just(k), damaged_json(body)) for k, body in bodies.items()))
    def send_request(request):
        section, body = request
        headers = study.headers | {"Content-Type": "application/json"}
        response = owner.post(f"{API_ROOT}/{section}", content=json.dumps(body), headers=headers)
        assert response.status_code in (201, 202, 422)
        if response.is_success:
            page = f"/{section}/{response.json()['id']}"
            assert owner.get(page).status_code == 200
            assert owner.get(API_ROOT + page, headers=headers).status_code == 200

    send_request()
