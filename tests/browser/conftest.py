"""Chromium against a server subprocess. No other host resolves; htmx is served from npm."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from tests.app.forked_commands import fork_server
from tests.app.helpers import PASSWORD

from playprint_app.db.database import Database
from playprint_app.jobs.tables import jobs
from playprint_app.runtime.settings import Settings

NODE_MODULES = Path(__file__).parents[2] / ".cache/npm/node_modules"
# Unlike a route, the resolver rule leaves the HTTP cache enabled.
CHROMIUM_ARGUMENTS = [
    "--disable-gpu",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
RUN_AXE = """async () => {
  const lesser = axe._audit.rules.filter(({ impact }) => ["minor", "moderate"].includes(impact));
  const rules = Object.fromEntries(lesser.map(({ id }) => [id, { enabled: false }]));
  return (await axe.run({ rules, preload: false, resultTypes: ["violations"] })).violations;
}"""

expect.set_options(timeout=30_000)


def require_npm_file(path):
    if not (NODE_MODULES / path).exists():
        pytest.skip(f"{path} is not in .cache/npm (.ci/run installs it)")
    return NODE_MODULES / path


def cancel_slow_jobs(directory):
    """Cancel the jobs that each saved design starts, which occupy a core for minutes."""
    url = Settings(data_dir=directory / "playprint-data").effective_database_url
    with closing(Database(url)) as db, db.write() as connection:
        connection.execute(jobs.update().filter_by(owner_id=None).values(status="cancelled"))
        connection.exec_driver_sql(
            "CREATE TRIGGER cancel_preparation AFTER INSERT ON jobs WHEN "
            "NEW.kind IN ('scoring', 'training', 'gamble_comparison') "
            "BEGIN UPDATE jobs SET status = 'cancelled' WHERE id = NEW.id; END"
        )


@pytest.fixture(scope="module")
def browser():
    # The headless shell uses a third of the CPU time of the whole browser.
    names = "chromium-headless-shell", "chromium", "chromium-browser"
    chromium = next(filter(None, map(shutil.which, names)), None)
    if chromium is None:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_ARGUMENTS)


@pytest.fixture(scope="module")
def start_server():
    """A module can override this with `run_server_behind_nginx`."""
    return fork_server


@pytest.fixture(scope="module")
def server(browser, start_server, tmp_path_factory):
    with start_server(directory := tmp_path_factory.mktemp("serve")) as server:
        cancel_slow_jobs(directory)
        yield server


@pytest.fixture
def open_page(browser, server):
    """Return a function that opens a page in a new context. Fail on script or CSP errors."""
    contexts, errors = [], []

    def open_page(htmx=False, **options):
        context = browser.new_context(base_url=f"{server.url}/", **options)
        contexts.append(context)
        if htmx:
            script = require_npm_file("htmx.org/dist/htmx.min.js")
            cors = {"Access-Control-Allow-Origin": "*"}
            context.route(Settings().htmx_url, lambda r: r.fulfill(path=script, headers=cors))
        page = context.new_page()
        page.on("pageerror", errors.append)
        page.on("console", lambda m: "Content Security Policy" in m.text and errors.append(m.text))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []


@pytest.fixture
def sign_in(server):
    """Return a function that signs a page in, using the invitation URL if no account exists."""

    def sign_in(page):
        account = {"email": "lab@example.org", "password": PASSWORD}
        if page.request.post("sign-in", form=account, max_redirects=0).status == 303:
            page.goto("./")
        else:
            assert "No account yet" in page.request.get("./").text()
            page.goto(server.join_url)
            page.get_by_label("Email").fill(account["email"])
            page.get_by_label("Password").fill(PASSWORD)
            page.get_by_role("button").click()
        expect(page.get_by_role("heading", name="Designs", exact=True)).to_be_visible()
        return page

    return sign_in


@pytest.fixture
def find_axe_violations():
    """Return a function that lists a page's serious and critical accessibility violations."""
    axe = require_npm_file("axe-core/axe.min.js").read_text()

    def check(page):
        page.evaluate(axe)
        return [
            (violation["id"], [node["html"] for node in violation["nodes"][:3]])
            for violation in page.evaluate(RUN_AXE)
            if violation["impact"] in ("serious", "critical")
        ]

    return check
