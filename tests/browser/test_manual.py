"""Follows "A first study" under /lab behind nginx, then runs the JSON API examples."""

import json
import re
import subprocess

import pandas as pd
import pytest
from playwright.sync_api import expect
from tests.browser.nginx_helpers import run_server_behind_nginx
from tests.browser.participant_helpers import complete_study
from tests.test_docs import ROOT, read_code_blocks, require_program, run_r

from playprint_app.runtime.settings import Settings


@pytest.fixture(scope="module")
def start_server():
    return run_server_behind_nginx


def test_first_study_tutorial_and_api_examples_run(
    open_page, sign_in, server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    page, seen_labels = sign_in(open_page(htmx=True, reduced_motion="reduce")), set()
    participant, requested_urls = open_page(reduced_motion="reduce"), set()
    for context in page.context, participant.context:
        context.on("request", lambda request: requested_urls.add(request.url))
    assert [cookie["path"] for cookie in page.context.cookies()] == ["/lab"]

    def press(*names):
        for name in names:
            control = page.locator("a:visible, button:visible").get_by_text(name, exact=True).first
            expect(control).to_be_visible(timeout=300_000)
            seen_labels.update(page.locator("a, button").all_inner_texts())
            control.click()
            page.wait_for_load_state()

    def download(name):
        with page.expect_download() as download_info:
            press(name)
        download_info.value.save_as(download_info.value.suggested_filename)
        return tmp_path / download_info.value.suggested_filename

    press("New design")
    page.get_by_label("Quick").check()
    press("Design it", "Playtest")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_text("What 1 move says")).to_be_visible()

    press("Design", "Use in a study")
    page.get_by_label("Name").fill("Pilot")
    press("Create the study", "Edit", "Save")
    press("Pay")
    # With the default endowment, drawing the worst loss would leave no bonus to pay.
    page.get_by_label("Endowment").fill("2")
    press("Save", "Steps")
    page.get_by_label("How many").fill("3")
    press("Simulate", "Open the study")
    participant.goto(page.get_by_label("The study's link").input_value())
    complete_study(participant.main_frame)
    last_page = participant.inner_text("main")
    press("Close", "Pay", "Make a bonus file")
    number, bonus = download("Download").read_text().strip().split(",")
    assert f"Your bonus is £{bonus}" in last_page
    assert f"participant number: {number}" in last_page

    press("Mark as paid", "Results", "Rehearse on the simulated participants", "Analyse")
    assert download("Download all").stat().st_size
    press("Data")
    exported = pd.read_csv(download("CSV"))
    median = float(run_r("first-study.md").splitlines()[1].split()[2])
    assert abs(median - exported.loss_aversion_mean.item()) < 0.001
    bold_labels = re.findall(r"\*\*(.+?)\*\*", (ROOT / "docs/first-study.md").read_text())
    assert set(bold_labels) - {label.strip() for label in seen_labels} == {"Quick"}

    press("Account", "API tokens", "Create a token")
    monkeypatch.setenv("PLAYPRINT_TOKEN", token := re.search(r"pp_[\w-]+", page.content())[0])
    shell, python, protocol = (
        read_code_blocks("api.md", language)[0].replace("http://127.0.0.1:8000", server.url)
        for language in ("sh", "python", "json")
    )
    require_program("curl")
    subprocess.run(["sh", "-ec", shell], check=True)
    exec(python, names := {})
    assert set(names["studies"].index) == {"Pilot", "Gambles"}
    assert names["people"].loss_aversion_mean.equals(exported.loss_aversion_mean)
    study = {"name": "Warned", "protocol": json.loads(protocol)}
    headers = {"Authorization": f"Bearer {token}"}
    assert page.request.post("api/v1/studies", data=study, headers=headers).status == 201
    other_urls = {url for url in requested_urls if not url.startswith(f"{server.url}/")}
    assert other_urls == {Settings().htmx_url}
