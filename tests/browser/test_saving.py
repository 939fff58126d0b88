"""Researchers' forms in a browser: repetition, conflicts, errors, sign-outs and a lost network."""

import re

import pytest
from playwright.sync_api import expect
from tests.app.forked_commands import fork_server
from tests.app.helpers import PASSWORD, PATH
from tests.browser.test_web_app import PHONE, import_design, is_within_viewport


@pytest.fixture(scope="module")
def server(browser, tmp_path_factory):
    with fork_server(tmp_path_factory.mktemp("serve"), with_worker=False) as server:
        yield server


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def create_study(page):
    return page.request.post("/studies", form={"design": "hand-made-path"}).url


def test_double_click_and_reload_act_once(open_page, sign_in):
    page = sign_in(open_page())
    design_url = import_design(page, PATH)

    def send_twice(route):
        """A browser cancels the first request of a double click, but the server may have got it."""
        if route.request.method == "POST":
            route.fetch(max_redirects=0)
        route.fallback()

    page.route(re.compile(r"/(playtest|save|tokens)$"), send_twice)
    page.get_by_role("button", name="Playtest").dblclick()
    page.wait_for_url("**/play/*")
    page.goto(f"{design_url}/plays")
    expect(page.get_by_text("1 play", exact=True)).to_be_visible()

    page.goto(f"{design_url}/edit")
    page.get_by_label("Name").fill("Saved once")
    page.get_by_role("button", name="Save as a new design").dblclick()
    expect(page.get_by_role("heading", name="Saved once", level=1)).to_be_visible()
    page.goto("/")
    expect(page.get_by_role("link", name="Saved once")).to_have_count(1)

    page.goto("/tokens")
    page.get_by_role("button", name="Create a token").dblclick()
    token = page.get_by_label("Your new token").input_value()
    page.reload()
    expect(page.get_by_label("Your new token")).to_have_value(token)
    expect(page.get_by_role("button", name="Revoke")).to_have_count(1)

    page.goto(create_study(page))
    preview_urls = set()
    for _ in range(2):
        with page.expect_popup() as popup:
            press(page, "Preview")
        popup.value.wait_for_url("**/part/*")
        preview_urls.add(popup.value.url)
    assert len(preview_urls) == 2


def test_typed_text_survives_every_interruption(open_page, sign_in, find_axe_violations):
    page = sign_in(open_page(**PHONE))
    url, dialogs = create_study(page), []
    page.on("dialog", lambda dialog: dialogs.append(dialog.type) or dialog.dismiss())
    text = page.locator("textarea[name=text]")

    page.goto(url)
    press(page, "Questionnaire")
    text.fill("Discarded")
    page.get_by_role("link", name="Settings").first.click(no_wait_after=True)
    page.get_by_role("link", name="Cancel").click()
    expect(page.locator(".steps li")).to_have_count(6)
    assert dialogs == ["beforeunload"]

    page.goto(f"{url}/steps/0")
    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    other_tab.locator("textarea[name=text]").fill("Saved in the other tab")
    press(other_tab, "Save")
    other_tab.wait_for_url(url)
    text.fill("First line\nSecond line")

    page.route("**/steps/0", lambda route: route.abort(), times=1)
    with page.expect_event("framenavigated"):
        press(page, "Save")
    page.wait_for_load_state()
    page.go_back()
    page.wait_for_load_state()
    if page.url == url:  # Chromium's error page has replaced the form in the history
        page.get_by_role("link", name="Consent", exact=True).click()
    expect(page.get_by_text("It is not saved yet.")).to_be_visible()
    expect(text).to_have_value("First line\nSecond line")

    page.context.clear_cookies()
    press(page, "Save")
    page.get_by_label("Email").fill("lab@example.org")
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")
    press(page, "Send it now")
    expect(page.get_by_role("alert")).to_contain_text("Saved in the other tab")
    expect(text).to_have_value("First line\nSecond line")
    assert (find_axe_violations(page), is_within_viewport(page)) == ([], True)
    press(page, "Save")
    page.wait_for_url(url)
    assert "First line\nSecond line" in page.request.get(f"{url}/steps/0").text()

    page.request.post(f"{url}/recruit", form={"way": "personal"})
    page.goto(f"{url}/recruit")
    labels = f"ann\n{'b' * 201}"
    page.get_by_label("Labels").fill(labels)
    press(page, "Make links")
    page.get_by_role("link", name="Go back").click()
    expect(page.get_by_label("Labels")).to_have_value(labels)
    assert dialogs == ["beforeunload"]


def test_pages_fit_phone_and_polling_handles_deletion(open_page, sign_in, find_axe_violations):
    page = sign_in(open_page(htmx=True, **PHONE))
    import_design(page, PATH.model_copy(update={"name": "Long" * 30}))
    url = create_study(page)
    page.request.post(f"{url}/steps/0/remove")
    page.goto(url)
    press(page, "Open the study")
    expect(page.get_by_text("The study has no consent step.")).to_be_visible()
    invitation = re.search(r"/join/[\w-]+", page.request.post("/people").text())[0]
    colleague = open_page()
    colleague.request.post(invitation, form={"email": "left@example.org", "password": PASSWORD})
    create_study(colleague)
    page.request.post("/people/disable", form={"email": "left@example.org"})
    for path in (page.url, url, "/jobs", "/people", "/api"):
        page.goto(path)
        assert (find_axe_violations(page), is_within_viewport(page)) == ([], True), path

    url = create_study(page)
    page.request.post(f"{url}/state", form={"state": "open"})
    page_without_htmx = sign_in(open_page())
    for monitor in (page, page_without_htmx):
        monitor.goto(f"{url}/monitor")
    page_without_htmx.evaluate("""() => {
        window.firstLink = document.querySelector("[data-live] a");
        firstLink.focus();
    }""")
    page_without_htmx.wait_for_function("() => !firstLink.isConnected")
    assert page_without_htmx.evaluate("document.activeElement.href === firstLink.href")
    page.request.post(f"{url}/delete")
    for monitor in (page, page_without_htmx):
        expect(monitor.get_by_role("heading", name="Nothing here")).to_be_visible()
        expect(monitor.get_by_role("navigation", name="This study")).to_have_count(0)
