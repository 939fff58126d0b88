"""Resuming, drafts, retries, media and time limits in a real browser."""

from contextlib import closing

import httpx2
import pytest
from playwright.sync_api import expect
from tests.app.helpers import PASSWORD
from tests.app.media_helpers import VIDEO, advance_page_clocks, update_step, upload_media
from tests.app.study_helpers import SURVEY, StudyClient

from playprint_app.db.database import Database
from playprint_app.runtime.settings import Settings

PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True}
NUMBER = {"type": "number", "name": "hours", "text": "Hours?", "low": 0, "high": 24}
QUESTIONNAIRE = SURVEY | {"questions": [*SURVEY["questions"], NUMBER]}
_, HAND, AGE, REMARK = SURVEY["questions"]
SCRIPTED_SVG = b"""<svg xmlns="http://www.w3.org/2000/svg" width="40" height="40"
  onload="document.documentElement.id = 'ran'"><rect width="40" height="40" style="fill: teal"/>
  <script>document.documentElement.id = "ran"</script>
  <foreignObject><img xmlns="http://www.w3.org/1999/xhtml" src="x"
    onerror="document.documentElement.id = 'ran'"/></foreignObject></svg>"""
PLAY_FROM = """(video, start) => new Promise((resolve) => {
  Object.assign(video, { muted: true, currentTime: start, playbackRate: 2, onended: resolve });
  video.play();
})"""


@pytest.fixture(scope="module")
def owner(server):
    with httpx2.Client(base_url=server.url, follow_redirects=True, timeout=60) as client:
        client.post(server.join_url, data={"email": "lab@example.org", "password": PASSWORD})
        yield client


@pytest.fixture
def db(server):
    url = Settings(data_dir=server.directory / "playprint-data").effective_database_url
    with closing(Database(url)) as db:
        yield db


def press_button(page, name, next_heading=None):
    page.get_by_role("button", name=name).click()
    if next_heading:
        wait_for_heading(page, next_heading)


def wait_for_heading(page, name):
    expect(page.get_by_role("heading", name=name)).to_be_visible()
    page.wait_for_load_state()


def submit_offline(page, button, next_heading):
    page.context.set_offline(True)
    press_button(page, button)
    expect(page.locator("#retry-notice")).to_be_visible()
    page.context.set_offline(False)
    wait_for_heading(page, next_heading)


def is_submitted_by_enter(field):
    field.evaluate("({form}) => form.addEventListener('submit', () => window.isSubmitted = true)")
    field.press("Enter")
    return field.page.evaluate("'isSubmitted' in window")


def list_drafts(page):
    return [key for key in page.evaluate("Object.keys(localStorage)") if key.startswith("draft")]


def test_browser_resumes_its_participation_on_an_open_link(open_page, owner):
    study, page = StudyClient(owner, ["consent", "game"], recruitment={"cap": 1}), open_page()
    page.goto(study.link)
    press_button(page, "Start", "Before you start")
    press_button(page, "I am 18", "The game")
    own_url = page.url
    page.go_back()  # the study is now full
    wait_for_heading(page, "The game")

    other_browser = open_page()
    other_browser.goto(study.link)
    wait_for_heading(other_browser, "this study is full")

    study.call_api("PATCH", json={"recruitment": {"cap": 9}})
    page.get_by_role("link", name="Withdraw").click()
    press_button(page, "Erase my data", "You have withdrawn")
    second_tab = page.context.new_page()
    second_tab.goto(study.link)
    press_button(second_tab, "Continue", "You have withdrawn")
    assert (second_tab.url, len(study.download_table("participants"))) == (own_url, 1)

    study.call_api("PATCH", json={"recruitment": {"shared_computer": True}})
    for _ in range(2):
        page.goto(study.link)
        press_button(page, "Start", "Before you start")
    assert len(study.download_table("participants")) == 3

    plays = owner.post(f"/designs/{study.design_id}/share", data={"is_open": "true"})
    link = plays.text.partition('aria-label="Share link" value="')[2].partition('"')[0]
    play_urls = []
    for query, button in (("", "Start"), ("", "Continue"), ("?shared_computer=true", "Start")):
        page.goto(link + query)
        press_button(page, button)
        page.wait_for_url("**/play/*")
        play_urls.append(page.url)
    assert play_urls[0] == play_urls[1] != play_urls[2]


def test_answers_survive_reload_errors_and_a_lost_connection(open_page, owner):
    study = StudyClient(owner, ["consent", QUESTIONNAIRE, "svo", "check", "game"])
    page = open_page(**PHONE)
    page.goto(study.link)
    submit_offline(page, "Start", "Before you start")
    submit_offline(page, "I am 18", "A few questions")
    own_url = page.url
    for group, answer in (("I worry", "Yes"), ("I am calm", "No"), ("Your hand", "Left")):
        page.get_by_role("group", name=group).get_by_label(answer).check()
    page.get_by_label("Your age?").fill("3")
    page.get_by_label("Any remark?").fill("two\nlines")
    page.get_by_label("Hours?").press_sequentially("1,5")
    assert not is_submitted_by_enter(page.get_by_label("Hours?"))

    page.get_by_role("link", name="Withdraw").click()
    page.get_by_role("link", name="Go back").click()
    expect(page.get_by_label("Hours?")).to_have_value("1,5")
    press_button(page, "Continue")
    expect(page.get_by_text("from 18 to 120")).to_be_in_viewport()
    assert page.url == own_url
    page.get_by_label("Your age?").fill("30")
    page.reload()
    expect(page.get_by_label("Your age?")).to_have_value("30")
    submit_offline(page, "Continue", "Dividing points")
    assert (page.evaluate("scrollY"), list_drafts(page)) == (0, [])
    answers = [row["answer"] for row in study.download_table("answers")]
    assert answers[1:] == ["Yes", "No", "Left", "30", "two\nlines", "1.5"]

    for group in page.get_by_role("group").all():
        group.get_by_role("radio").nth(4).check()
    page.close()
    page = page.context.new_page()
    page.goto(own_url)
    expect(page.locator(":checked")).to_have_count(6)
    press_button(page, "Continue", "A quick check")
    for answer in ("a cell pays only once", "equal chances", "drawn at random"):
        page.get_by_role("radio", name=answer).check()
    press_button(page, "Continue")
    expect(page.get_by_text("Tries left: 2")).to_be_focused()
    page.get_by_role("radio", name="3 points again").check()
    assert len(list_drafts(page)) == 1
    page.get_by_role("link", name="Withdraw").click()
    press_button(page, "Erase my data", "You have withdrawn")
    assert list_drafts(page) == []


def test_negotiation_reply_comes_into_view_and_only_send_sends(open_page, owner):
    items = [{"name": name, "count": 3, "value": 1, "opponent_value": 1} for name in "abcdef"]
    study = StudyClient(owner, [{"kind": "negotiation", "rules": {"items": items}}])
    page = open_page(**PHONE)
    page.goto(study.link)
    press_button(page, "Start", "A negotiation")
    press_button(page, "Start", "Offer 1 of 8")
    page.get_by_label("Keep a, 1 of 3").uncheck()
    assert not is_submitted_by_enter(page.get_by_label("Keep a, 1 of 3"))
    page.reload()
    expect(page.locator(".proposal [role=status]")).to_contain_text("17 points")
    wait_for_heading(page, "Offer 1 of 8")
    page.get_by_role("button", name="Send this offer").evaluate(
        "button => button.scrollIntoView({block: 'end'})"
    )
    press_button(page, "Send this offer", "Offer 2 of 8")
    expect(page.get_by_text("turned down offer 1").first).to_be_in_viewport()
    expect(page.get_by_role("button", name="Accept for")).to_be_in_viewport(ratio=1)


def test_right_to_left_message_keeps_the_sign_left_of_its_number(open_page, owner):
    texts = {"received": "קיבלת $payoff."}
    page = open_page()
    page.goto(StudyClient(owner, ["practice", "game"], language="he", texts=texts).link)
    press_button(page, "Start", "Practice")
    press_button(page, "Right")
    expect(page.locator(".message")).to_contain_text("קיבלת")
    word_x, sign_x, digit_x = page.locator(".message").evaluate(
        """({firstChild: text}) => ["ק", "+", "3"].map((character) => {
            const range = new Range(), index = text.data.indexOf(character);
            range.setStart(text, index);
            range.setEnd(text, index + 1);
            return range.getBoundingClientRect().x;
        })"""
    )
    assert sign_x < digit_x < word_x


def test_uploaded_markup_runs_no_script(browser, server, owner):
    study = StudyClient(owner, ["instructions", SURVEY])
    svg = upload_media(study, SCRIPTED_SVG, "shape.svg")
    html = b"GIF89a<html><script>document.documentElement.id = 'ran'</script>"
    disguised = upload_media(study, html, "page.html")
    update_step(study, 0, text=svg["markdown"])
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(study.link)
        press_button(page, "Start", "How it works")
        assert page.get_by_role("img").evaluate("image => image.naturalWidth") == 40
        media_url = f"{page.url}/media"
        for file in (svg, disguised):
            page.goto(f"{media_url}/{file['name']}")
            assert page.evaluate("[document.documentElement.id, origin]") == ["", "null"]
        # The same bytes without the response's headers do run their script.
        control_url = f"{server.url}/control.svg"
        page.route(
            control_url, lambda r: r.fulfill(body=SCRIPTED_SVG, content_type="image/svg+xml")
        )
        page.goto(control_url)
        assert page.evaluate("document.documentElement.id") == "ran"


def test_playback_wait_and_timeout(open_page, owner, db, find_axe_violations):
    follow_up = REMARK | {"display_rules": [{"question": "hand", "value": "Left"}]}
    survey = SURVEY | {"questions": [HAND, follow_up, AGE], "timeout_seconds": 3000}
    study = StudyClient(owner, [{"kind": "instructions", "wait_seconds": 3000}, survey])
    video = upload_media(study, VIDEO, "clip.webm", "A film")
    update_step(study, 0, text=video["markdown"])
    page = open_page(**PHONE)
    page.clock.install()
    page.goto(study.link)
    press_button(page, "Start", "How it works")
    button, played = page.get_by_role("button", name="Continue"), page.locator("[name^='played.']")
    expect(button).to_be_disabled()
    assert find_axe_violations(page) == []
    page.locator("video").evaluate(PLAY_FROM, 1.5)
    expect(played).not_to_be_checked()
    page.locator("video").evaluate(PLAY_FROM, 0)
    page.reload()
    expect(played).to_be_checked()
    expect(button).to_be_disabled()
    page.clock.fast_forward(3_000_000)  # only in the browser, so the server rejects it
    button.click()
    expect(page.get_by_text("Please wait a little longer")).to_be_visible()
    expect(button).to_be_disabled()
    advance_page_clocks(db, 3000)
    page.clock.fast_forward(3_000_000)
    button.click()

    remark = page.get_by_label("Any remark?")
    expect(page.get_by_role("timer")).to_contain_text("Time left")
    page.wait_for_load_state()
    expect(remark).to_be_hidden()
    page.get_by_label("Left", exact=True).check()
    second_tab = page.context.new_page()
    second_tab.goto(page.url)
    remark.fill("Half a")
    expect(second_tab.get_by_label("Any remark?")).to_have_value("Half a")
    assert find_axe_violations(page) == []
    page.context.set_offline(True)
    advance_page_clocks(db, 3000)
    page.clock.fast_forward(3_000_000)
    expect(page.locator("#retry-notice")).to_be_visible()
    expect(remark).to_be_hidden()
    page.context.set_offline(False)
    expect(page.get_by_role("heading", name="Thank you")).to_be_visible()

    [row] = study.download_table("participants")
    assert [row[name] for name in ("instructions_played", "survey_timed_out")] == ["1", "1"]
    assert [row["answer"] for row in study.download_table("answers")] == ["Left", "Half a", ""]
