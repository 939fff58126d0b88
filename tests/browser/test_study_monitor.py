"""The monitor, the projector and a participant's page, while a study with two games runs."""

import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from tests.app.lifecycle_helpers import FLAT_BONUS, GAMBLE
from tests.app.study_helpers import submit_forms
from tests.browser.test_web_app import PHONE, import_design


class ParticipantClient:
    """Adapts a browser context's requests to `submit_forms`."""

    def __init__(self, page):
        self.request = page.request

    def post(self, url, data=None):
        response = self.request.post(url, form=data or {})
        return SimpleNamespace(text=response.text(), status_code=response.status, url=response.url)


def open_two_game_study(page):
    design_id = import_design(page, GAMBLE).split("/")[-1]
    token = re.search(r"pp_[\w-]+", page.request.post("/tokens").text())[0]
    headers = {"Authorization": f"Bearer {token}"}
    games = [{"kind": "game", "name": name, "design": design_id} for name in ("before", "after")]
    protocol = {"steps": games, "external_consent": True, "payment": FLAT_BONUS}
    body = {"name": "Twice", "protocol": protocol | {"conditions": ["plain", "warned"]}}
    study = page.request.post("/api/v1/studies", data=body, headers=headers).json()
    url = f"/studies/{study['id']}"
    assert page.request.post(f"{url}/state", form={"state": "open"}).ok
    return url, study["link"]


@pytest.mark.parametrize("htmx", [False, True])
def test_monitor_labels_games_keeps_focus_and_follows_lifecycle(
    open_page, sign_in, find_axe_violations, htmx
):
    page = sign_in(open_page(htmx, **({} if htmx else PHONE)))
    url, link = open_two_game_study(page)
    finisher, slow_player = ParticipantClient(open_page()), ParticipantClient(open_page())
    submit_forms(finisher, finisher.post(link))

    page.goto(f"{url}/projector")
    expect(page.get_by_text("1 player")).to_have_count(2)
    page.goto(f"{url}/monitor")
    for name in ("before", "after"):
        expect(page.get_by_role("group", name=name)).to_contain_text(
            re.compile(f"{name}.*to", re.S)
        )
    first_link = page.get_by_role("link", name=re.compile(r"Participant \d")).last
    first_link.focus()
    slow_player.post(link)
    expect(page.locator("#slots")).to_contain_text("2 of 300 places taken")
    expect(first_link).to_be_focused()

    page.get_by_role("button", name="Close").click()
    page.get_by_text("Stop those under way…").click()
    assert find_axe_violations(page) == []
    page.get_by_role("button", name="Stop those under way").dblclick()
    expect(page.locator("#slots")).to_contain_text("1 of 300 places taken")

    for number, reason in ((0, ""), (1, "Phone rang")):
        page.goto(f"{url}/monitor")
        page.get_by_role("link", name=re.compile(r"Participant \d")).nth(number).click()
        if reason:
            page.get_by_label("Reason").fill(reason)
            page.keyboard.press("Enter")
            expect(page.get_by_role("button", name="Include again")).to_be_visible()
            assert find_axe_violations(page) == []
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        page.get_by_role("button", name="Mark as a test").click()
        expect(page.get_by_role("heading", name="Marked as a test")).to_be_visible()

    page.goto(f"{url}/projector")
    assert page.request.post(f"{url}/delete").ok
    expect(page.get_by_text("It does not exist")).to_be_visible()
    expect(page.locator("[data-live], .stage")).to_have_count(0)
    expect(page.get_by_role("main")).to_have_count(1)
