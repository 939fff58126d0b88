"""The Recruit page's snippets on a second site, with Playprint under /lab behind nginx."""

import json
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from tests.app.helpers import COINS, read_csv
from tests.browser.conftest import require_npm_file
from tests.browser.nginx_helpers import run_server_behind_nginx
from tests.browser.participant_helpers import complete_study
from tests.test_docs import require_program

# Chromium's own settings. Playprint is on 127.0.0.1, which gets no cookies and no storage at all.
PREFERENCES = {
    "profile": {
        "cookie_controls_mode": 1,
        "content_settings": {"exceptions": {"cookies": {"127.0.0.1,*": {"setting": 2}}}},
    }
}
HAS_STORAGE = """() => {
    try { return Boolean(localStorage); } catch {}
    document.cookie = "a=1";
    return document.cookie !== "";
}"""
RECORD_MESSAGES = """<script>
    messages = [];
    addEventListener("message", ({ data }) => messages.push(data));
</script>"""
# A mock of the calls that the snippet makes, as in the new survey taking experience.
QUALTRICS_MOCK = """<div id="question"></div><button id="next">Next</button><script>
    embeddedData = {};
    Qualtrics = { SurveyEngine: {
        setJSEmbeddedData: (name, value) => (embeddedData[name] = value),
        addOnReady: (callback) => callback.call({
            getQuestionContainer: () => question,
            hideNextButton: () => (next.hidden = true),
            showNextButton: () => (next.hidden = false),
        }),
    } };
</script>"""


@pytest.fixture(scope="module")
def start_server():
    return run_server_behind_nginx


@pytest.fixture
def site(tmp_path):
    """A static site, whose two host names are two origins."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.05,)).start()

        def publish(name, body):
            (tmp_path / name).write_text(f'<!doctype html><meta charset="utf-8"><body>{body}')
            return name

        yield SimpleNamespace(
            publish=publish,
            origin=f"http://localhost:{server.server_port}",
            origin_without_storage=f"http://127.0.0.1:{server.server_port}",
        )
        server.shutdown()


@pytest.fixture
def visitor(browser, server, site, tmp_path_factory):
    """A page whose browser blocks third-party cookies and storage. It may call no other site."""
    profile, urls, errors = tmp_path_factory.mktemp("profile"), [], []
    (profile / "Default").mkdir()
    (profile / "Default/Preferences").write_text(json.dumps(PREFERENCES))
    chromium = require_program("chromium")  # the headless shell has no settings
    with browser.browser_type.launch_persistent_context(
        profile, executable_path=chromium, args=["--disable-gpu"], reduced_motion="reduce"
    ) as context:
        context.on("request", lambda request: urls.append(request.url))
        context.on("weberror", lambda event: errors.append(event.error))
        yield context.pages[0]
    allowed = (f"{server.url}/", site.origin, site.origin_without_storage, "chrome-error:", "data:")
    assert ([url for url in urls if not url.startswith(allowed)], errors) == ([], [])


@pytest.fixture
def create_study(open_page, sign_in):
    """Return a function that opens an embedded study, and returns its Recruit page."""
    page = sign_in(open_page())
    file = {"name": "design.json", "mimeType": "text/plain", "buffer": COINS.to_json().encode()}
    design_url = page.request.post("designs/import", multipart={"file": file}).url

    def create_study(survey_url):
        page.goto(f"studies?design={design_url.rpartition('/')[2]}")
        page.get_by_text("Only the game, inside your own survey").click()
        page.get_by_label("Your survey's address").fill(survey_url)
        page.get_by_label("Give the survey").check()
        page.get_by_role("button", name="Create the study").click()
        page.get_by_role("button", name="Open the study").click()
        expect(page.get_by_role("button", name="Pause")).to_be_visible()
        return page

    return create_study


def read_snippet(recruit_page, name):
    return recruit_page.get_by_label(f"{name} snippet").input_value()


def download_participants(recruit_page):
    url = recruit_page.url.replace("/recruit", "/tables/participants.csv")
    return read_csv(recruit_page.request.get(url).body())


def wait_for_frame(page, text):
    expect(page.frame_locator("iframe").get_by_text(text).first).to_be_visible()
    frame = page.locator("iframe").element_handle().content_frame()
    frame.wait_for_load_state()
    return frame


def test_listed_origin_gets_scores_without_storage_and_others_cannot_frame(
    create_study, site, visitor, server, find_axe_violations
):
    recruit_page = create_study(f"{site.origin}/survey.html?id=1")
    path = site.publish("survey.html", RECORD_MESSAGES + read_snippet(recruit_page, "Plain HTML"))
    visitor.goto(f"{site.origin}/{path}?id=P1")
    frame = wait_for_frame(visitor, "Start")
    assert not frame.evaluate(HAS_STORAGE)
    frame.get_by_role("button", name="Start").click()
    wait_for_frame(visitor, "How it works").get_by_role("button", name="Continue").click()
    wait_for_frame(visitor, "Step 2 of 3")
    visitor.reload()
    frame = wait_for_frame(visitor, "Step 2 of 3")
    height = frame.evaluate("Math.ceil(document.documentElement.getBoundingClientRect().height)")
    expect(visitor.locator("iframe")).to_have_css("height", f"{height}px")
    assert find_axe_violations(frame) == []
    complete_study(frame)
    expect(frame.get_by_text("You can close this page")).to_be_hidden()
    assert find_axe_violations(frame) == find_axe_violations(recruit_page) == []

    read_result = "messages.find(({type}) => type === 'finish')"
    result = visitor.wait_for_function(read_result).json_value()
    fractions = visitor.evaluate("messages.flatMap(({fraction}) => fraction ?? [])")
    assert (fractions == sorted(fractions), fractions[-1]) == (True, 1)
    visitor.reload()
    assert visitor.wait_for_function(read_result).json_value() == result
    (row,) = download_participants(recruit_page)
    assert (result["status"], result["participant"]) == ("completed", int(row["participant"]))
    assert "loss_aversion_mean" in result["scores"]
    assert result["scores"] == {name: float(row[name]) for name in result["scores"]}

    def is_refusal(message):
        return "frame-ancestors" in message.text

    with visitor.expect_console_message(is_refusal):
        visitor.goto(f"{site.origin_without_storage}/{path}?id=P2")
    assert visitor.evaluate("messages") == []
    path = site.publish("researcher.html", f'<iframe src="{server.url}/sign-in"></iframe>')
    with visitor.expect_console_message(is_refusal):
        visitor.goto(f"{site.origin}/{path}")


def test_jspsych_plugin_and_qualtrics_snippet_store_scores(create_study, site, visitor):
    origin = site.origin_without_storage
    recruit_page = create_study(origin)
    library = require_npm_file("jspsych/dist/index.browser.js").read_text()
    experiment = f"""<script>{library}</script>{read_snippet(recruit_page, "jsPsych")}
        <script>
        jsPsych = initJsPsych({{on_finish: (data) => (window.trials = data.values())}});
        jsPsych.run([playprintTrial]);
        </script>"""
    visitor.goto(f"{origin}/{site.publish('experiment.html', experiment)}?id=P1")
    assert not visitor.evaluate(HAS_STORAGE)
    wait_for_frame(visitor, "Start").get_by_role("button", name="Start").click()
    wait_for_frame(visitor, "How it works")
    visitor.reload()
    complete_study(wait_for_frame(visitor, "How it works"))
    visitor.get_by_role("button", name="Continue").click()
    (trial,) = visitor.wait_for_function("window.trials").json_value()

    script = read_snippet(recruit_page, "Qualtrics")
    script = script.replace("${e://Field/ResponseID}", "R_1a2B3c4D5e6F7g8")
    assert "${" not in script
    visitor.goto(f"{origin}/{site.publish('q.html', f'{QUALTRICS_MOCK}<script>{script}</script>')}")
    frame = wait_for_frame(visitor, "Start")
    expect(visitor.locator("#next")).to_be_hidden()
    complete_study(frame)
    expect(visitor.locator("#next")).to_be_visible()

    first, second = download_participants(recruit_page)
    assert (trial["trial_type"], trial["status"]) == ("playprint", "completed")
    assert trial["scores"]["loss_aversion_mean"] == float(first["loss_aversion_mean"])
    saved = visitor.evaluate("embeddedData")
    assert float(saved["playprint_loss_aversion_mean"]) == float(second["loss_aversion_mean"])


def test_exit_redirects_with_scores_but_not_in_frame(create_study, site, visitor):
    page = create_study(site.origin)
    exit_url = f"{site.origin}/{site.publish('end.html', 'The end')}"
    fields = page.get_by_role("group", name="Exit: completed")
    fields.get_by_label("Address").fill(exit_url + "?id={id}&score={loss_aversion_mean}")
    fields.get_by_label("Go there without a click").check()
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("Saved.")).to_be_visible()
    visitor.goto(page.get_by_label("The study's link").input_value().replace("{id}", "P1"))
    complete_study(visitor.main_frame)
    expect(visitor.get_by_text("The end")).to_be_visible()
    (row,) = download_participants(page)
    assert visitor.url == f"{exit_url}?id=P1&score={row['loss_aversion_mean']}"

    path = site.publish("survey.html", read_snippet(page, "Plain HTML"))
    visitor.goto(f"{site.origin}/{path}?id=P2")
    complete_study(frame := wait_for_frame(visitor, "Start"))
    frame.get_by_role("link", name="Return to where").click()
    visitor.wait_for_url(f"{exit_url}?id=P2&*")
