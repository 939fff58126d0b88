from playwright.sync_api import expect
from tests.app.results_helpers import GAMBLE_DESIGN
from tests.choice_tables import simulate_choices


def test_default_protocol_registers_and_analyses_simulated_participants(
    open_page, sign_in, find_axe_violations
):
    page = sign_in(open_page(reduced_motion="reduce"))
    file = {
        "name": "bets.json",
        "mimeType": "application/json",
        "buffer": GAMBLE_DESIGN.to_json().encode(),
    }
    design = page.request.post("/designs/import", multipart={"file": file}).url.split("/")[-1]
    study = page.request.post("/studies", form={"design": design}).url
    page.goto(page.request.post(f"{study}/bots", form={"count": 4}).url)
    page.wait_for_url("**/monitor?simulated=true")

    page.get_by_role("link", name="Protocol").click()
    page.get_by_role("button", name="Record the protocol").click()
    expect(page.get_by_text("before anyone had started")).to_be_visible()
    assert find_axe_violations(page) == []

    page.get_by_role("link", name="Results").click()
    page.get_by_role("link", name="Rehearse on the simulated participants").click()
    page.get_by_role("button", name="Analyse").click()
    expect(page.get_by_role("heading", name="Mean loss aversion")).to_be_visible(timeout=90_000)
    expect(page.get_by_text("Registered result, simulated")).to_be_visible()
    page.wait_for_load_state()
    assert page.locator(".plate img").first.evaluate("image => image.naturalWidth") > 0
    assert find_axe_violations(page) == []

    page.set_viewport_size({"width": 360, "height": 740})
    page.reload()
    widths = page.locator(".plate img").evaluate_all("all => all.map(i => i.naturalWidth)")
    assert widths and all(0 < width < 360 for width in widths)
    count_overflowing = "all => all.filter(box => box.scrollWidth > box.clientWidth).length"
    assert page.locator(".scroll").evaluate_all(count_overflowing) == 0


def test_choice_table_goes_from_upload_to_results(open_page, sign_in, find_axe_violations):
    page = sign_in(open_page(viewport={"width": 360, "height": 740}, reduced_motion="reduce"))
    content = simulate_choices(6, 40).to_csv(index=False).encode()
    page.get_by_role("link", name="Analyses").click()
    page.get_by_role("link", name="Upload choices").click()
    file = {"name": "pilot.csv", "mimeType": "text/csv", "buffer": content}
    page.get_by_label("Table").set_input_files(file)
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_label("Compare groups by")).to_have_value("group")
    assert find_axe_violations(page) == []

    page.get_by_role("button", name="Analyse").click()
    expect(page.get_by_text("The difference stress − control is")).to_be_visible(timeout=120_000)
    expect(page.get_by_text("curvature are fixed at 1")).to_be_visible()
    page.wait_for_load_state()
    assert page.locator(".plate img").first.evaluate("image => image.naturalWidth") > 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert find_axe_violations(page) == []
