"""A study with a video, a wait, an attention item and a retest, from its link to its contrast."""

from contextlib import closing
from urllib.parse import urlencode

import httpx2
from playwright.sync_api import expect
from tests.app.helpers import PASSWORD, read_csv
from tests.app.lifecycle_helpers import build_query
from tests.app.media_helpers import VIDEO, update_step, upload_media
from tests.app.results_helpers import GAMBLE_DESIGN
from tests.app.session_helpers import (
    RETEST,
    advance_days,
    build_follow_up_query,
    create_two_session_study,
    find_return_link,
)
from tests.app.study_helpers import StudyClient, fill_next_form
from tests.browser.participant_helpers import complete_study

from playprint_app.db.database import Database
from playprint_app.runtime.settings import Settings

PHONE = {"viewport": {"width": 360, "height": 640}, "reduced_motion": "reduce"}
ATTENTION = {
    "kind": "questionnaire",
    "questions": [
        {
            "type": "choice",
            "name": "colour",
            "text": "Please pick Blue.",
            "options": ["Red", "Blue"],
            "attention_answer": "Blue",
        }
    ],
}
PLAY_VIDEO = """(video) => new Promise((resolve) => {
  Object.assign(video, { muted: true, playbackRate: 2, onended: resolve }).play();
})"""
BOARD_COUNT, OTHER_PARTICIPANT_COUNT = len(GAMBLE_DESIGN.boards), 7


def play_gambles(page, accepted_count):
    """Accept the gambles with the smallest losses, which come first."""
    for index in range(BOARD_COUNT):
        expect(page.locator("main")).to_contain_text(f"Choice {index + 1} of")
        action = "right" if index < accepted_count else "stay"
        page.locator(f"form:not([aria-busy]) button[value={action}]").click()


def submit_session(client, page, accepted_count):
    """Take a session through its forms, and return the last page."""
    while form := fill_next_form(page, **{"answer.colour": 2}):
        url, fields = form
        if "action" in fields:
            fields["action"] = "right" if int(fields["sequence"]) <= accepted_count else "stay"
        page = client.post(url, data=fields)
    return page


def test_two_sessions_lead_to_paired_contrast(open_page, sign_in, server, find_axe_violations):
    url = Settings(data_dir=server.directory / "playprint-data").effective_database_url
    with (
        httpx2.Client(base_url=server.url, follow_redirects=True, timeout=60) as owner,
        closing(Database(url)) as db,
    ):
        owner.post(server.join_url, data={"email": "lab@example.org", "password": PASSWORD})
        steps = "consent", {"kind": "instructions", "wait_seconds": 1}, ATTENTION, "game", RETEST
        study = StudyClient(owner, steps, GAMBLE_DESIGN, state="draft")
        update_step(study, 1, text=upload_media(study, VIDEO, "clip.webm", "A film")["markdown"])

        researcher = sign_in(open_page(reduced_motion="reduce"))
        researcher.goto(study.url)
        researcher.get_by_role("button", name="Later session").click()
        researcher.get_by_label("Opens after this many days").fill("5")
        researcher.get_by_role("button", name="Save").click()
        researcher.get_by_role("button", name="Move session up").click()
        expect(researcher.get_by_role("button", name="Move retest down")).to_be_disabled()
        researcher.get_by_role("button", name="Open the study").click()
        link = researcher.get_by_label("The study's link").input_value()

        phone = open_page(timezone_id="Asia/Tokyo", **PHONE)
        phone.goto(link)
        phone.get_by_role("button", name="Start").click()
        expect(phone.get_by_text("Session 2 opens 5 days after")).to_be_visible()
        phone.get_by_role("button", name="agree to take part").click()
        phone.locator("video").evaluate(PLAY_VIDEO)
        phone.get_by_role("button", name="Continue").click()
        phone.get_by_label("Red").check()
        phone.get_by_role("button", name="Continue").click()
        play_gambles(phone, 7)
        phone.get_by_role("button", name="Continue").click()
        return_link = phone.locator(".return-link").inner_text()
        expect(phone.locator("time").first).to_contain_text("GMT+9")
        assert phone.evaluate("document.documentElement.scrollWidth") == 360
        assert find_axe_violations(phone) == []
        laptop = open_page(reduced_motion="reduce")
        laptop.goto(return_link)
        expect(laptop.get_by_text("not open yet")).to_be_visible()

        update_step(study, 1, wait_seconds=None)
        other_links = [
            find_return_link(submit_session(owner, study.enrol(owner), 6 + index % 3))
            for index in range(OTHER_PARTICIPANT_COUNT)
        ]
        advance_days(db, 5)
        laptop.reload()
        assert find_axe_violations(laptop) == []
        laptop.get_by_role("button", name="Start").dblclick()
        expect(laptop.get_by_role("heading", name="Welcome back")).to_be_visible()
        laptop.get_by_role("button", name="Continue").click()
        play_gambles(laptop, 2)
        laptop.get_by_role("button", name="Continue").click()
        expect(laptop.get_by_text("Your answers are saved")).to_be_visible()
        for index, other_link in enumerate(other_links[1:]):
            submit_session(owner, owner.post(other_link), 1 + index % 3)

        row = study.download_table("participants")[0]
        columns = "instructions_played", "colour_passed", "game_finished", "retest_finished"
        assert [row[name] for name in columns] == ["1", "0", "1", "1"]

        # On Prolific, the browser presents the stored return link, so it can erase both sessions.
        listed = create_two_session_study(owner)
        laptop.goto(f"{listed.link}?{urlencode(build_query(0))}")
        complete_study(laptop.main_frame)
        advance_days(db, 7)
        laptop.goto(f"{listed.link}/session/2?{urlencode(build_follow_up_query(0))}")
        laptop.get_by_role("button", name="Start").click()
        laptop.get_by_role("link", name="Withdraw").click()
        laptop.get_by_role("button", name="Erase my data").click()
        expect(laptop.get_by_text("You have withdrawn")).to_be_visible()
        assert listed.download_table("participants")[0]["status"] == "withdrawn"

    researcher.get_by_role("link", name="Sessions").click()
    expect(researcher.get_by_role("row", name="Completed 7")).to_be_visible()
    assert find_axe_violations(researcher) == []
    researcher.get_by_role("link", name="Results").click()
    expect(researcher.get_by_label("Repeated measures")).to_be_checked()
    researcher.get_by_role("button", name="Analyse").click()
    expect(researcher.locator("#returns")).to_contain_text("7 completed it", timeout=240_000)
    expect(researcher.get_by_text("retest − game").first).to_be_visible()
    path = researcher.url.removeprefix(server.url)
    contrasts = read_csv(researcher.request.get(f"{path}/files/contrasts.csv").body())
    paired = next(row for row in contrasts if row["trait"] == "loss_aversion")
    assert (paired["kind"], float(paired["difference_low"]) > 0) == ("paired", True)
