from playwright.sync_api import expect

PHONE = {"width": 360, "height": 740}


def is_within_viewport(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_negotiation_is_playable_on_phone_by_touch_and_keyboard(
    open_page, sign_in, server, find_axe_violations
):
    researcher = sign_in(open_page(viewport=PHONE, has_touch=True))
    researcher.goto("/studies")
    with researcher.context.expect_page() as opened:
        researcher.get_by_role("button", name="Playtest the negotiation").click()
    opened.value.wait_for_url("**/part/*")
    page, requested_urls = open_page(viewport=PHONE, has_touch=True), []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(opened.value.url)
    expect(page.get_by_text("a computer program")).to_be_visible()
    assert is_within_viewport(page) and find_axe_violations(page) == []
    page.get_by_role("button", name="Start").tap()

    payoff = page.locator(".proposal [role=status]")
    expect(payoff).to_contain_text("45 points")
    page.get_by_label("Keep lamps, 2 of 2").tap()
    expect(payoff).to_contain_text("40 points")
    page.get_by_role("button", name="Send this offer").dblclick(delay=150)
    expect(page.get_by_role("heading", name="Offer 2 of 8")).to_be_visible()
    expect(page.locator("#live-region")).to_contain_text("Accept for 5 points")
    assert is_within_viewport(page) and find_axe_violations(page) == []

    page.get_by_label("Keep paintings, 1 of 1").focus()
    page.keyboard.press("Space")
    expect(payoff).to_contain_text("38 points")
    page.route("**/part/*/1", lambda route: route.abort(), times=1)
    page.get_by_role("button", name="Send this offer").press("Enter")
    expect(page.get_by_role("heading", name="Offer 3 of 8")).to_be_visible()
    page.reload()
    expect(page.locator("#history tbody td:first-of-type")).to_have_text(["40 points", "38 points"])
    page.get_by_role("button", name="Accept for 5 points").press("Enter")
    expect(page.get_by_text("You accepted the computer's offer").first).to_be_focused()
    assert find_axe_violations(page) == []
    page.get_by_role("button", name="Continue").press("Enter")

    expect(page.get_by_role("heading", name="Dividing points")).to_be_visible()
    expect(page.get_by_role("group")).to_have_count(6)
    sizes = "spans => spans.map(span => getComputedStyle(span).fontSize)"
    assert len(set(page.locator(".slider label span").evaluate_all(sizes))) == 1
    for choice in page.get_by_role("group").all():
        choice.get_by_role("radio").nth(4).tap()
    assert is_within_viewport(page) and find_axe_violations(page) == []
    page.get_by_role("button", name="Continue").tap()
    page.get_by_role("button", name="Finish").tap()
    expect(page.get_by_text("Your bonus is £0.15")).to_be_visible()
    assert all(url.startswith(server.url) for url in requested_urls)
