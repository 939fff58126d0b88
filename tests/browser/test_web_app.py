from playwright.sync_api import expect
from tests.app.board_helpers import MIXED, ROUTE
from tests.app.helpers import COINS, PATH, POOL, read_csv

from playprint.environment.boards import Board

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "reduced_motion": "reduce"}


def import_design(page, design):
    page.goto("/designs/import")
    file = {"name": "d.json", "mimeType": "application/json", "buffer": design.to_json().encode()}
    page.get_by_label("Design file").set_input_files(file)
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("heading", name=design.name)).to_be_visible()
    return page.url


def create_share_link(page, design):
    page.goto(f"{import_design(page, design)}/plays")
    page.get_by_role("button", name="Turn on").click()
    return page.get_by_label("Share link").input_value()


def start_play(page, button):
    page.get_by_role("button", name=button).click()
    page.wait_for_url("**/play/*")


def wait_for_move(page, sequence):
    expect(page.locator("[name=sequence]")).to_have_value(str(sequence))


def download_csv(page, name):
    with page.expect_download() as download_info:
        page.get_by_role("link", name=name).click()
    return read_csv(download_info.value.path().read_bytes())


def is_within_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_new_user_designs_plays_and_exports_csv(open_page, sign_in):
    page = sign_in(open_page(htmx=True))
    page.get_by_role("link", name="New design").click()
    page.get_by_role("radio", name="Paper").check()
    page.get_by_role("radio", name="Quick").check()
    page.get_by_label("Name", exact=True).fill("First game")
    page.get_by_text("More options").click()
    page.get_by_label("Moves per board").fill("4")
    page.get_by_role("button", name="Design it").click()
    expect(page.get_by_role("button", name="Playtest")).to_be_visible(timeout=180_000)
    page.wait_for_function("() => window.htmx")  # verifies the integrity hash

    start_play(page, "Playtest")
    prior = page.locator(".estimate").first.inner_text()
    page.keyboard.press("ArrowUp")
    wait_for_move(page, 2)
    page.get_by_role("button", name="Stay").click()
    wait_for_move(page, 3)
    page.reload()
    expect(page.locator("#scene")).to_contain_text("You are on row 2, column 1.")
    page.locator(".target[data-action=up]").click()
    wait_for_move(page, 4)
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    assert page.locator(".estimate").first.inner_text() != prior
    shown = page.locator(".estimate .exact strong").first.inner_text()

    page.get_by_role("link", name="Plays").click()
    moves = download_csv(page, "Moves CSV")
    assert [row["action"] for row in moves] == ["up", "stay", "up", "right"]
    assert all(int(row["response_ms"]) > 0 for row in moves)
    (traits,) = download_csv(page, "Traits CSV")
    assert f"{float(traits['gain_curvature_mean']):.2f}" == shown


def test_job_progress_and_cancel_work_without_cdn(open_page, sign_in):
    page = sign_in(open_page())
    page.goto("/designs/new")
    page.get_by_role("radio", name="Thorough").check()
    page.get_by_role("button", name="Design it").click()
    expect(page.get_by_text("Best boards so far")).to_be_visible(timeout=180_000)
    progress = page.locator("progress")
    expect(progress).not_to_have_attribute("value", progress.get_attribute("value"))
    assert not page.evaluate("window.htmx")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled")).to_be_visible()


def test_shared_play_retries_lost_responses_on_phone(open_page, sign_in, server):
    researcher = sign_in(open_page())
    link = create_share_link(researcher, COINS)
    phone, requested_urls = open_page(**PHONE), []
    phone.on("request", lambda request: requested_urls.append(request.url))
    phone.goto(link)
    start_play(phone, "Start")

    def drop_response(route):
        route.fetch()
        route.abort()

    phone.route("**/play/*", drop_response, times=2)
    phone.get_by_role("button", name="Up").tap()
    expect(phone.get_by_text("No connection")).to_be_visible()
    wait_for_move(phone, 2)
    expect(phone.get_by_role("status")).to_contain_text("You got +3")
    phone.evaluate("dispatchEvent(new Event('blur'))")
    phone.route("**/play/*", lambda route: route.fulfill(status=500))
    phone.locator(".target[data-action=right]").tap()
    expect(phone.get_by_text("The server has a problem")).to_be_visible()
    expect(phone.get_by_text("No connection")).to_be_hidden()
    phone.unroute("**/play/*")
    wait_for_move(phone, 3)
    expect(phone.locator(".counters")).to_contain_text("Board 2 of 2")
    assert phone.context.cookies() == []
    assert all(url.startswith(server.url) for url in requested_urls)

    researcher.reload()
    moves = download_csv(researcher, "Moves CSV")
    assert [(row["action"], row["lost_focus"]) for row in moves] == [("up", "0"), ("right", "1")]


def test_gambles_are_playable_without_javascript(open_page, sign_in):
    page = open_page(java_script_enabled=False)
    page.goto(create_share_link(sign_in(open_page()), POOL))
    start_play(page, "Start")
    for choice in (1, 2, 3):
        expect(page.get_by_text(f"Choice {choice} of 3")).to_be_visible()
        page.get_by_role("button", name="for sure").click()
    expect(page.get_by_text("All done")).to_be_visible()


def test_long_path_stays_legible_and_scrolls_to_token(open_page, sign_in):
    page = sign_in(open_page(**PHONE))
    board = Board(moves=12, payoffs=(tuple(range(-15, 15)),))
    import_design(page, PATH.model_copy(update={"boards": (board,)}))
    assert is_within_viewport(page)
    start_play(page, "Playtest")
    for sequence in range(2, 12):
        page.keyboard.press("ArrowRight")
        wait_for_move(page, sequence)
    token = page.locator(".token").bounding_box()
    assert token["width"] > 44
    assert 0 < token["x"] < 360 - 2 * token["width"]
    assert is_within_viewport(page)


def test_pages_fit_phone_and_pass_axe(open_page, sign_in, find_axe_violations):
    page = sign_in(open_page(**PHONE))
    pages = [
        "/",
        "/jobs",
        "/designs/new",
        "/designs/hand-made-grid",
        create_share_link(page, COINS),
        page.url,
    ]
    for design in (page.url.removesuffix("/plays"), "/designs/40-adaptive-gambles"):
        page.goto(design)
        start_play(page, "Playtest")
        page.keyboard.press("ArrowRight")
        wait_for_move(page, 2)
        pages.append(page.url)
    for url in pages:
        page.goto(url)
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            actual = find_axe_violations(page), is_within_viewport(page)
            assert actual == ([], True), (url, scheme)


def test_every_kind_of_board_is_playable_on_phone(open_page, sign_in, find_axe_violations):
    page = sign_in(open_page(color_scheme="dark", **PHONE))
    design_url = import_design(page, MIXED)
    start_play(page, "Playtest")
    inputs = [
        *("1", "ArrowUp", ".target[data-action=down]"),  # maze
        *("ArrowDown", ".target[data-action=up_right]"),  # route
        *("ArrowLeft", "button[value=walk]"),  # graph
        "ArrowRight",  # cards
    ]
    announcements = []
    for sequence, name in enumerate(inputs, 1):
        wait_for_move(page, sequence)
        announcements.append(" ".join(page.get_by_role("status").text_content().split()))
        if sequence in (1, 4, 6, 8):
            assert (find_axe_violations(page), is_within_viewport(page)) == ([], True)
        if "[" in name:
            page.locator(name).tap()
        else:
            page.keyboard.press(name)
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    assert "Up : +15 with 70% or −20 with 30%" in announcements[3]
    assert "75% to <b>île (+10) ; 25% to =home (0)" in announcements[5]
    page.goto(f"{design_url}/plays")
    actions = [row["action"] for row in download_csv(page, "Moves CSV")]
    assert actions == ["down_left", "up", "down", "down_right", "up_right", "walk", "walk", "right"]


def test_animation_neither_blocks_nor_times_nor_doubles_a_move(open_page, sign_in):
    page = sign_in(open_page())
    design_url = import_design(page, ROUTE)
    page.clock.install(time=0)
    start_play(page, "Playtest")
    page.clock.pause_at(10**6)  # from here on, no reveal ends by itself

    straight = page.get_by_role("button", name="Straight")
    straight.click()
    wait_for_move(page, 2)
    straight.dispatch_event("click", {"detail": 2})
    page.clock.run_for(40)
    page.keyboard.press("ArrowRight")  # during the reveal of the first move
    expect(page.locator("#scene.ended .needle")).to_be_attached()
    points_at_loss = "180deg" in page.locator(".needle").get_attribute("style")
    expect(page.locator(".message")).to_contain_text("−3" if points_at_loss else "+8")
    page.clock.run_for(500)
    page.keyboard.press("ArrowUp")  # skips the reveal
    wait_for_move(page, 3)
    page.clock.run_for(1234)
    page.keyboard.press("ArrowDown")
    wait_for_move(page, 4)
    page.locator(".target[data-action=right]").click()
    expect(page.locator("#scene.ended")).to_be_attached()
    page.clock.run_for(9000)
    expect(page.get_by_role("heading", name="All done")).to_be_visible()
    page.clock.run_for(9000)
    number = page.locator(".tickets .drawn").inner_text()
    page.reload()
    expect(page.locator(".tickets .drawn")).to_have_text(number)
    expect(page.locator(".paid-result")).to_contain_text(f"Move {number}:")

    page.goto(f"{design_url}/plays")
    moves = download_csv(page, "Moves CSV")
    assert [row["action"] for row in moves] == ["right", "right", "down_right", "right"]
    assert [row["response_ms"] for row in moves[1:]] == ["40", "1234", "0"]
