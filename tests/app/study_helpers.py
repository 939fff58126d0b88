"""Helpers that create a study and participate in it through its HTML forms."""

import re
from html import unescape

import pytest
from tests.app.form_helpers import press_button
from tests.app.helpers import COINS, import_design, read_csv

from playprint_app.composition import get_step_kinds
from playprint_app.studies.protocol_type import build_protocol_type
from playprint_app.studies.repository import find_study
from playprint_app.studies.tables import studies

# For tests whose queries are covered on both databases by other tests.
sqlite_only = pytest.mark.parametrize("db", ["sqlite"], indirect=True)

PROTOCOL_TYPE = build_protocol_type(get_step_kinds())
STEP_KINDS = PROTOCOL_TYPE.step_kinds
PID = "5f8a1c0de2b7a90012345678"
PROLIFIC = {"way": "prolific", "completed": {"code": "DONE1234"}}
CORRECT_ANSWERS = (
    "✓",
    "3 points again",
    "−4, with equal chances",
    "I am still on",
    "drawn at random",
    "is more likely",
    "where I land",
    "half of the time",
    "I stay, and get",
    "at the very end",
)
SURVEY = {
    "kind": "questionnaire",
    "name": "survey",
    "questions": [
        {
            "type": "scale",
            "name": "worry",
            "text": "How much do you agree?",
            "options": ["No", "Partly", "Yes"],
            "statements": ["I worry.", "I am calm. (R)"],
        },
        {"type": "choice", "name": "hand", "text": "Your hand?", "options": ["Left", "Right"]},
        {"type": "number", "name": "age", "text": "Your age?", "low": 18, "high": 120},
        {"type": "text", "name": "remark", "text": "Any remark?", "required": False},
    ],
}
ANSWERS = {"answer.worry_1": 3, "answer.worry_2": 1, "answer.hand": 2, "answer.age": 30}


def create_auth_headers(owner):
    token = re.search(r"pp_[\w-]+", owner.post("/tokens").text)[0]
    return {"Authorization": f"Bearer {token}"}


class StudyClient:
    """Creates a study as `owner`. `steps` are settings or kind names; game steps use `design`.

    Given `steps`, the study declares external consent by default. One that has no task is opened
    directly in the database, as version 0.1.0 would have opened it.
    """

    def __init__(self, owner, steps=None, design=COINS, state="open", recruitment=None, **protocol):
        self.owner, self.headers = owner, create_auth_headers(owner)
        self.design_id = import_design(owner, design).split("/")[-1]
        body = {"name": "Pilot", "design": self.design_id, "recruitment": recruitment or {}}
        if steps:
            steps = [self.build_step(step) for step in steps]
            body["protocol"] = {"steps": steps, "external_consent": True, **protocol}
        response = owner.post("/api/v1/studies", json=body, headers=self.headers)
        assert response.status_code == 201, response.text
        self.id, self.link = response.json()["id"], response.json()["link"].partition("?")[0]
        self.url = f"/studies/{self.id}"
        if any("no game or other task" in item["message"] for item in response.json()["problems"]):
            owner.app.state.db.execute_write(
                studies.update().filter_by(id=self.id).values(state=state)
            )
        response = self.call_api("PATCH", json={"state": state})
        assert response.status_code == 200, response.text

    def add_step(self, kind, client=None, **changes):
        """Add a step of `kind` in the editor as `client`, and return the last response."""
        client = client or self.owner
        page = client.post(f"{self.url}/steps", data={"kind": kind})
        return press_button(client, page, "Save", **changes)

    def build_step(self, step):
        step = {"kind": step} if isinstance(step, str) else step
        design = {"design": self.design_id} if step["kind"] == "game" else {}
        return {"name": step["kind"], **design, **step}

    def call_api(self, method, path="", **options):
        return self.owner.request(
            method, f"/api/v1{self.url}{path}", headers=self.headers, **options
        )

    def load(self, db):
        return find_study(db, studies.c.id == self.id)

    def download_table(self, name, **query):
        response = self.owner.get(f"{self.url}/tables/{name}.csv", params=query)
        assert response.status_code == 200, response.text
        return read_csv(response.content)

    def export_bonus_lines(self):
        self.owner.post(f"{self.url}/bonuses")
        file_count = len(self.call_api("GET", "/bonuses").json())
        return self.owner.get(f"{self.url}/bonuses/{file_count}.csv").text.splitlines()

    def enrol(self, client, **query):
        """Submit the Start form as `client`, and return the first step's page."""
        return client.post(self.link, params=query)


def fill_next_form(page, **answers):
    """Return the URL and valid fields of the next form on `page`, or None if there is none."""
    html = page.text.partition("<main")[2]
    forms = re.findall(r'<form[^>]* action="(/part/[^"]+)"([^>]*)>(.*?)</form>', html, re.DOTALL)
    for action, attributes, body in forms:
        if "hidden" in attributes or "data-finished" in body:
            continue
        fields = {"sequence": re.search(r'name="sequence" value="(\d+)"', body)[1]}
        if actions := re.findall(r'name="action" value="(\w+)"[^>]* data-say', body):
            fields["action"] = actions[-1]
        for name, value, label in re.findall(
            r'name="(answer\.\w+)" value="(\d+)".*?<span>(.*?)<', body
        ):
            if any(correct in unescape(label) for correct in CORRECT_ANSWERS):
                fields[name] = value
        return action, {"agrees": "yes", **ANSWERS, **fields, **answers}
    return None


def submit_forms(client, page, until=None, **answers):
    """Submit forms up to the last page or one containing `until`; return it and the forms."""
    posted = []
    while (form := fill_next_form(page, **answers)) and not (until and until in page.text):
        posted.append(form)
        page = client.post(form[0], data=form[1])
        assert page.status_code == 200, page.text
    return page, posted


def run_participant(study, client, **query):
    return submit_forms(client, study.enrol(client, **query))[0]
