import pytest
from playwright.sync_api import expect
from tests.app.helpers import COINS, read_csv
from tests.browser.test_web_app import PHONE, import_design, is_within_viewport

DESKTOP = {
    "viewport": {"width": 1280, "height": 800},
    "color_scheme": "dark",
    "reduced_motion": "reduce",
}


def build_study(page):
    """Open the default study with a rating scale added; return its URL and enrolment link."""
    design_id = import_design(page, COINS).split("/")[-1]
    page.goto(f"/studies?design={design_id}")
    page.get_by_role("button", name="Create the study").click()
    page.get_by_role("button", name="Questionnaire").click()
    page.get_by_role("button", name="Add another question").click()
    question = page.get_by_role("group", name="Question 2")
    question.get_by_label("Type").select_option("Rating scale")
    question.get_by_role("textbox", name="Options").fill("Never\nSometimes\nOften")
    question.get_by_role("textbox", name="Statements").fill("I take risks.\nI play it safe. (R)")
    question.get_by_label("Question", exact=True).fill("How often is this true?")
    question.get_by_label("Name in the data").fill("risk")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="Add a step")).to_be_visible()
    url = page.url
    page.get_by_role("button", name="Open the study").click()
    return url, page.get_by_label("The study's link").input_value()


def download_table(page, table):
    with page.expect_download() as download_info:
        page.get_by_role("button", name=f"Download {table}").click()
    return read_csv(download_info.value.path().read_bytes())


def press_tab_until(page, target):
    for _ in range(30):
        if target.evaluate("element => element == document.activeElement"):
            return
        page.keyboard.press("Tab")
    raise AssertionError(f"target={target} was not focused after 30 Tab presses")


def test_sona_link_resumes_only_in_original_browser(open_page, sign_in):
    researcher = sign_in(open_page())
    study = researcher.request.post("/studies", form={"design": "hand-made-path"}).url
    researcher.goto(f"{study}/recruit")
    researcher.get_by_label("People come by").select_option("SONA")
    completed = researcher.get_by_role("group", name="Exit: completed")
    completed.get_by_label("Address").fill("https://example.org/?survey_code=XXXX")
    researcher.get_by_role("button", name="Save").click()
    researcher.get_by_role("button", name="Open the study").click()
    link = researcher.get_by_label("The study's link").input_value().replace("%SURVEY_CODE%", "41")

    student, other = open_page(), open_page()
    for page, button, heading in (
        (student, "Start", "Before you start"),
        (other, "Continue", "You have already started"),
        (student.context.new_page(), "Continue", "Before you start"),
    ):
        page.goto(link)
        page.get_by_role("button", name=button).click()
        expect(page.get_by_role("heading", name=heading)).to_be_visible()


@pytest.mark.parametrize("device", [PHONE, DESKTOP], ids=["phone by touch", "desktop by keyboard"])
def test_participant_completes_study(open_page, sign_in, server, find_axe_violations, device):
    researcher = sign_in(open_page(**device))
    url, link = build_study(researcher)
    researcher.goto(f"{url}/monitor")
    page, requested_urls = open_page(**device), []
    page.on("request", lambda request: requested_urls.append(request.url))

    def check_page(heading):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()
        page.wait_for_load_state()
        assert (find_axe_violations(page), is_within_viewport(page)) == ([], True), heading

    def press(name):
        button = page.get_by_role("button", name=name)
        expect(button).to_be_visible()
        if device is PHONE:
            return button.tap()
        press_tab_until(page, button)
        return page.keyboard.press("Enter")

    def choose(question, answer):
        group = page.get_by_role("group", name=question)
        if device is PHONE:
            return group.get_by_text(answer).tap()
        press_tab_until(page, group.get_by_role("radio").first)
        for _ in range(3):
            if not group.get_by_role("radio", name=answer).is_checked():
                page.keyboard.press("ArrowDown")
        return None

    def play(*actions):
        for sequence, action in enumerate(actions, 2):
            expect(page.locator("#scene")).not_to_have_attribute("aria-busy", "true")
            press(action)
            expect(page.locator("#scene [name=sequence]")).to_have_value(str(sequence))

    page.goto(link)
    for heading, button in (
        ("A study of choices", "Start"),
        ("Before you start", "I am 18"),
        ("How it works", "Continue"),
    ):
        check_page(heading)
        press(button)
    check_page("Practice")
    play("Right", "Stay", "Right", "Up", "Stay")
    check_page("That was practice")
    press("Continue")
    check_page("A quick check")
    choose("you choose Stay", "3 points again")
    choose("You choose a coin", "equal chances")
    choose("What decides", "drawn at random")
    press("Continue")
    check_page("The game")

    def drop_response(route):
        route.fetch()
        route.abort()

    page.route("**/move", drop_response, times=1)
    play("Up", "Right", "Stay", "Right")
    expect(researcher.get_by_text("at game, 4 moves")).to_be_visible()
    press("Continue")
    check_page("A few questions")
    choose("I take risks", "Often")
    choose("I play it safe", "Sometimes")
    press("Continue")
    check_page("About this study")
    press("Finish")
    check_page("Your answers are saved")
    assert page.context.cookies() == []
    assert all(request_url.startswith(server.url) for request_url in requested_urls)

    researcher.goto(f"{url}/data")
    (participant,) = download_table(researcher, "participants")
    assert (participant["status"], participant["risk"], participant["age"]) == (
        "completed",
        "5",
        "",
    )
    expect(page.get_by_text(f"Your bonus is £{float(participant['bonus']):.2f}")).to_be_visible()
    moves = download_table(researcher, "moves")
    assert [move["action"] for move in moves] == ["up", "right", "stay", "right"]
    answers = download_table(researcher, "answers")
    assert all(int(row["response_ms"]) > 0 for row in moves + answers)

    tabs = [
        "",
        "/steps/5",
        "/settings",
        "/wording",
        "/pay",
        "/recruit",
        "/monitor",
        "/projector",
        "/data",
    ]
    for tab in [*tabs, f"/participants/{participant['participant']}", None]:
        if tab is None:
            researcher.get_by_role("link", name="Replay").click()
            expect(researcher.get_by_text("After move 0 of 4")).to_be_visible()
        else:
            researcher.goto(url + tab)
        assert (find_axe_violations(researcher), is_within_viewport(researcher)) == ([], True), tab
