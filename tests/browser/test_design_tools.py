import json

from playwright.sync_api import expect
from tests.app.board_helpers import GRAPH
from tests.app.helpers import COINS, PASSWORD, PATH

from playprint.negotiation.simulation import simulate_offers

PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}


def upload_file(page, label, name, content, button):
    file = {"name": name, "mimeType": "text/plain", "buffer": content.encode()}
    page.get_by_label(label).set_input_files(file)
    page.get_by_role("button", name=button).click()


def open_editor(page, design=COINS):
    page.goto("/designs/import")
    upload_file(page, "Design file", "d.json", design.to_json(), "Import")
    page.get_by_role("link", name="Edit", exact=True).click()
    expect(page.locator("#score .figure")).to_be_visible()


def download_saved_boards(page):
    expect(page.get_by_role("heading", name="Name and archive")).to_be_visible()
    with page.expect_download() as download_info:
        page.get_by_role("link", name="Download").click()
    return json.loads(download_info.value.path().read_bytes())["boards"]


def test_uploaded_table_produces_styled_report(open_page, sign_in, find_axe_violations):
    page = sign_in(open_page(reduced_motion="reduce"))
    table = simulate_offers(4).to_csv(index=False)
    page.goto("/analyses/explain")
    page.get_by_text("Search and evidence").click()
    page.get_by_label("Longest program").fill("3")
    upload_file(page, "Table", "pilot.csv", table, "Explain it")
    expect(page.get_by_text("Explained 4 of 4")).to_be_visible(timeout=240_000)
    assert find_axe_violations(page) == []
    page.get_by_role("link", name="Read the report").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 246, 243)")
    page.get_by_role("link", name="pilot.csv").click()
    expect(page.get_by_role("link", name="programs.csv")).to_be_visible()


def test_mouse_and_keyboard_edits_survive_reload_and_are_saved(open_page, sign_in):
    page = sign_in(open_page())
    open_editor(page)
    page.get_by_role("radio", name="Row 1, column 1").click()
    page.keyboard.type("-12")
    page.keyboard.press("Enter")
    page.keyboard.press("ArrowUp")
    page.keyboard.press("c")
    page.keyboard.press("l")
    expect(page.get_by_role("radio", name="Row 2, column 1: +3 or −3, locked")).to_be_focused()
    expect(page.locator("#score")).to_contain_text("before your changes")

    page.get_by_role("link", name="Board 2").click()
    expect(page.get_by_role("heading", name="Board 2 of 2")).to_be_visible()
    for _ in range(3):
        page.get_by_role("button", name="Raise: Slip").click()
    page.get_by_role("button", name="Undo").click()
    page.reload()
    expect(page.locator("#tally")).to_have_text("3 cells changed, 1 locked.")
    expect(page.get_by_role("radio", name="Row 2, column 1: −2 slip 20%")).to_be_visible()

    page.get_by_label("Name").fill("Mine")
    page.get_by_role("button", name="Save as a new design").click()
    expect(page.get_by_role("heading", name="Mine")).to_be_visible()
    first, second = download_saved_boards(page)
    assert first["payoffs"] == [[[3, -3], [12, -9]], [-12, -4]]
    assert second["slip"] == [[0.2, 0], [0, 0]]


def test_editor_keeps_edits_through_undo_bad_input_and_failed_saves(open_page, sign_in):
    page = sign_in(open_page())
    board = PATH.boards[0].model_validate({"moves": 3, "payoffs": [[-0.3, 2, 4]]})
    open_editor(page, PATH.model_copy(update={"boards": (board,)}))
    editor_url, payoff = page.url, page.get_by_label("Payoff", exact=True)
    page.get_by_role("radio", name="Row 1, column 1").click()
    page.keyboard.type("15\n")
    expect(page.get_by_role("radio", name="column 1: +15")).to_be_focused()
    page.keyboard.press("Control+z")
    expect(page.get_by_role("radio", name="column 1: −0.3")).to_be_visible()
    expect(payoff).to_have_value("-0.3")

    slip = page.get_by_label("Slip, %", exact=True)
    slip.select_text()
    page.keyboard.type("150\n")
    expect(page.get_by_role("alert")).to_contain_text("enter a number from 0 to 100")
    expect(slip).to_have_value("0")
    payoff.fill("9")
    expect(page.get_by_role("radio", name="column 1: +9, start")).to_be_visible()

    save = page.get_by_role("button", name="Save as a new design")
    page.context.set_offline(True)
    save.click()
    expect(page.locator("#save-error")).to_contain_text("Not saved. The server did not answer")
    page.context.set_offline(False)
    page.get_by_role("button", name="Playtest").click()
    page.wait_for_url("**/play/*")
    page.goto(editor_url)
    expect(page.locator("#score .figure")).to_be_visible()
    page.context.clear_cookies()
    save.click()
    expect(page.locator("#save-error")).to_contain_text("You are signed out")
    page.reload()
    page.get_by_label("Email").fill("lab@example.org")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button").click()
    expect(page.locator("#tally")).to_have_text("1 cell changed, 0 locked.")
    save.dblclick()
    expect(page.get_by_role("heading", name="Path, edited")).to_be_visible()
    assert download_saved_boards(page) == [{"moves": 3, "payoffs": [[9, 2, 4]]}]
    page.goto("/")
    expect(page.get_by_role("heading", name="Path, edited")).to_have_count(1)

    page.goto(editor_url)
    expect(page.locator("#tally")).to_have_text("0 cells changed, 0 locked.")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()


def test_editor_builds_maze_and_changes_graph(open_page, sign_in, find_axe_violations):
    page = sign_in(open_page(**PHONE))
    open_editor(page)
    page.get_by_role("radio", name="Row 2, column 2").click()
    page.get_by_label("Chance 1, %", exact=True).fill("20")
    expect(page.get_by_label("Chance 2, %", exact=True)).to_have_value("80")
    page.get_by_role("button", name="Add a payoff").click()
    page.get_by_role("radio", name="Row 1, column 2").click()
    page.get_by_role("checkbox", name="Start").check()
    page.get_by_role("radio", name="Row 1, column 1").click()
    page.keyboard.press("w")
    page.get_by_text("This board's rules").click()
    page.get_by_role("checkbox", name="left", exact=True).check()
    page.get_by_label("Columns", exact=True).fill("4")
    for col in (3, 4):
        page.get_by_role("radio", name=f"Row 1, column {col}").click()
        page.get_by_label("Payoff", exact=True).fill("7")
    page.get_by_label("Columns", exact=True).fill("3")
    page.get_by_role("button", name="Save as a new design").click()
    lottery = {"payoffs": [12, -9, -10], "probabilities": [0.2, 0.4, 0.4]}
    assert download_saved_boards(page)[0] == {
        "moves": 2,
        "start": [1, 2],
        "actions": ["stay", "right", "up", "left"],
        "payoffs": [[3, lottery, 0], [None, -4, 7]],
    }

    open_editor(page, GRAPH)
    page.get_by_text("This board's rules").click()
    page.get_by_label("Name of a new state").fill("cave")
    page.get_by_role("button", name="Add a state").click()
    expect(page.get_by_role("heading", name="State cave")).to_be_visible()
    page.get_by_role("radio", name="State =home").click()
    page.get_by_role("button", name="Remove this action").first.click()
    page.get_by_label("Action", exact=True).fill("dig")
    page.get_by_label("Or to").select_option("cave")
    page.get_by_label("Chance 1, %", exact=True).fill("60")
    for name in ("cave", "camp"):
        page.get_by_label("State name").fill(name)
        page.keyboard.press("Enter")
        expect(page.get_by_text("no other state has")).to_have_count(int(name == "cave"))
    expect(page.get_by_role("radio", name="State camp")).to_be_checked()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert find_axe_violations(page) == []
    page.get_by_role("button", name="Save as a new design").click()
    states = download_saved_boards(page)[0]["states"]
    assert states["camp"]["actions"] == {"dig": {"<b>île": 0.6, "cave": 0.4}}


def test_simulated_player_is_configurable_and_playable_on_phone(
    open_page, sign_in, find_axe_violations
):
    page = sign_in(open_page(htmx=True, **PHONE))
    open_editor(page)
    page.get_by_role("slider", name="Loss aversion").press("End")
    expect(page.locator("#value-loss_aversion")).to_have_text("4.50")
    page.get_by_role("button", name="Watch a play").click()
    expect(page.get_by_text("Move 2 of 2")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert find_axe_violations(page) == []


def test_planner_adds_the_number_of_boards_when_its_job_is_done(open_page, sign_in):
    page = sign_in(open_page(htmx=True))
    page.goto("/designs/hand-made-path/planner")
    page.get_by_label("Participants available").fill("10")
    page.get_by_role("button", name="Work it out").click()
    expect(page.get_by_text("No number of boards is enough")).to_be_visible(timeout=120_000)


def test_planner_shows_progress_indicator(open_page, sign_in):
    page = sign_in(open_page())
    page.goto("/designs/hand-made-path/planner")
    bar = page.get_by_role("progressbar", name="Working")
    expect(bar).to_be_hidden()
    page.route("**/planner?*", lambda route: route.fulfill(status=204))  # 204 prevents navigation
    page.get_by_role("button", name="Work it out").click()
    expect(bar).to_be_visible()
