"""Takes a study in a browser, by clicking."""

from tests.app.study_helpers import CORRECT_ANSWERS

# Clicks once, and returns false at the last page.
CLICK_NEXT = """(correctAnswers) => {
    const isBusy = document.querySelector("[aria-busy=true]");
    if (isBusy || document.readyState !== "complete") return true;
    for (const label of document.querySelectorAll("main label:has([type=radio])")) {
        if (correctAnswers.some((answer) => label.textContent.includes(answer))) label.click();
    }
    const selector = "main form:not([hidden]) button:enabled:is(.primary, [name=action])";
    const buttons = [...document.querySelectorAll(selector)];
    (buttons.find(({ textContent }) => textContent.includes("✓")) ?? buttons.at(-1))?.click();
    return buttons.length > 0;
}"""


def complete_study(frame):
    """Click through the study in `frame` until its page has no form left."""
    frame.wait_for_function(
        f"(answers) => !({CLICK_NEXT})(answers)", arg=CORRECT_ANSWERS, polling=50, timeout=240_000
    )
