"""A study in each shipped language shows only that language, and fits a phone's screen."""

import re
from string import Template

import httpx2
import pytest
from playwright.sync_api import expect
from tests.app.board_helpers import CARDS_BOARD, LOTTERY, MAZE_BOARD, ROUTE_BOARD, create_design
from tests.app.helpers import PASSWORD
from tests.app.study_helpers import STEP_KINDS, StudyClient

from playprint_app.i18n.catalog_files import list_catalog_languages, load_catalog

PHONE = {"viewport": {"width": 360, "height": 640}, "reduced_motion": "reduce"}
GRAPH_BOARD = {
    "moves": 1,
    "start": "A",
    "states": {
        "A": {"payoff": 0.5, "actions": {"X": {"B": 0.875, "A": 0.125}, "Y": {"B": 1}}},
        "B": {"payoff": LOTTERY, "actions": {"Y": {"A": 1}}},
    },
}
DESIGN = create_design(
    "All kinds", MAZE_BOARD | {"moves": 2}, ROUTE_BOARD, GRAPH_BOARD, CARDS_BOARD
)
OTHER_KINDS = [kind for kind in STEP_KINDS if kind not in ("session", "questionnaire")]
STEPS = [*OTHER_KINDS, {"kind": "session", "opens_after_days": 0}, "questionnaire"]
LATIN_WORD = re.compile(r"[A-Za-zÀ-ÖØ-öø-ÿœ]{2,}")
MAX_SCREENS = 80

# Includes hidden elements, which screen readers and scripts present, but no URLs or dates.
READ_TEXT = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const texts = [document.title];
  while (walker.nextNode()) {
    const { parentElement, data } = walker.currentNode;
    if (!parentElement.closest(".join-url, .join-code, .return-link, time")) texts.push(data);
  }
  for (const name of ["aria-label", "aria-description", "title", "alt", "placeholder"]) {
    for (const element of document.querySelectorAll(`[${name}]`)) texts.push(element.getAttribute(name));
  }
  return texts.join(" ");
}"""  # noqa: E501
FIND_OVERFLOWS = """() => [document.documentElement, ...document.querySelectorAll("button, h1, h2")]
  .filter((element) => element.scrollWidth > element.clientWidth + 1 && !element.closest(".unseen"))
  .map((element) => element.outerHTML.slice(0, 200))"""
# Answers the current form and submits it. The first try at a typed number or a check is wrong.
SUBMIT_FORM = """(correctAnswers) => {
  const isRetry = Boolean(document.querySelector("[data-fault]"));
  for (const radio of document.querySelectorAll("[type=radio]")) {
    const isCorrect = correctAnswers.includes(radio.closest("label").textContent.trim());
    if (isCorrect === isRetry) radio.checked = true;
  }
  for (const input of document.querySelectorAll("input.number")) input.value = isRetry ? "30,5" : "1,500";
  const buttons = [...document.querySelectorAll("main form button:enabled, #next-session .button")]
    .filter((button) => button.checkVisibility());
  const button = buttons.find(({ value }) => value === "accept") ?? buttons[0];
  if (button) window.submittedForm = button.form ?? button;
  button?.click();
  return Boolean(button);
}"""  # noqa: E501
IS_REPLACED = "() => !window.submittedForm?.isConnected && document.readyState === 'complete'"


@pytest.fixture(scope="module")
def owner(server):
    with httpx2.Client(base_url=server.url, follow_redirects=True, timeout=60) as client:
        client.post(server.join_url, data={"email": "lab@example.org", "password": PASSWORD})
        yield client


def list_foreign_words(page, language):
    """The words in Latin script on `page` that occur in no translation into `language`."""
    vocabulary = {"playprint", "utc"}
    for text in load_catalog(language).values():
        without_placeholders = Template.pattern.sub(" ", text)
        vocabulary.update(LATIN_WORD.findall(without_placeholders.lower()))
    return sorted(set(LATIN_WORD.findall(page.evaluate(READ_TEXT).lower())) - vocabulary)


def assert_translated(page, language):
    assert page.get_attribute("html", "lang") == language
    assert list_foreign_words(page, language) == []
    assert page.evaluate(FIND_OVERFLOWS) == []
    if language != "zh":  # which writes decimals and percentages as English does
        assert re.findall(r"\d\.\d+|\d%", page.evaluate(READ_TEXT)) == []


def take_study(page, language):
    """Checks and submits each screen up to the last, and returns the headings that it passed."""
    correct_answers = [
        text
        for (key, _), text in load_catalog(language).items()
        if re.fullmatch(r"ask_\w+_(right|one_move)", key)
    ]
    headings = set()
    for _ in range(MAX_SCREENS):
        assert_translated(page, language)
        headings.add(page.inner_text("h1"))
        if not page.evaluate(SUBMIT_FORM, correct_answers):
            return headings
        page.wait_for_function(IS_REPLACED, polling=50)
    pytest.fail(f"the study has not ended after {MAX_SCREENS} screens")


@pytest.mark.parametrize("language", list_catalog_languages())
def test_study_shows_no_english(open_page, owner, language):
    study = StudyClient(owner, STEPS, DESIGN, language=language, feedback="live")
    projector = open_page(**PHONE)
    cookies = [
        {"name": k, "value": v, "url": str(owner.base_url)} for k, v in owner.cookies.items()
    ]
    projector.context.add_cookies(cookies)
    projector.goto(f"{study.url}/projector")
    assert_translated(projector, language)

    page = open_page(locale=language, **PHONE)
    for url in ("/study/unknown", "/part/unknown", "/go/123"):
        assert page.goto(url).status == 404
        assert_translated(page, language)
    page.get_by_role("textbox").fill(projector.inner_text(".join-code").lower())
    page.keyboard.press("Enter")
    page.wait_for_url(study.link)

    headings = take_study(page, language)
    protocol = study.call_api("GET").json()["protocol"]
    assert {step["heading"] for step in protocol["steps"]} <= headings
    (row,) = study.download_table("participants")
    assert (row["status"], row["age"], row["check_tries"]) == ("completed", "30.5", "2")
    assert re.fullmatch(r"[\d.]+", row["bonus"])
    assert "own_records" in study.download_table("offers")[0]

    projector.locator("[name=reveal]").click()
    expect(projector.locator(".trait-chart")).to_be_visible()
    assert_translated(projector, language)

    own_url = page.url
    assert page.goto(f"{own_url}/unknown").status == 404
    assert_translated(page, language)
    page.goto(f"{own_url}/withdraw")
    assert protocol["texts"]["withdrawn"] in take_study(page, language)


def test_untranslated_text_is_detected(open_page, owner):
    page = open_page()
    page.goto(StudyClient(owner, ["game"], language="de", texts={"start": "Proceed"}).link)
    assert list_foreign_words(page, "de") == ["proceed"]
