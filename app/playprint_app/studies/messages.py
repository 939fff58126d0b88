"""The messages that participants see, apart from those in a step's settings."""

from functools import partial
from typing import Any

import jinja2
from markupsafe import Markup
from pydantic import model_validator

from playprint_app.i18n.texts import Texts, isolate_signed_numbers
from playprint_app.play.messages import PlayerTexts
from playprint_app.studies.media.markup import MARKDOWN


class PageTexts(Texts, frozen=True):
    """The messages of the welcome, notice and withdrawal pages, and of step forms."""

    welcome: str = "This study takes about $minutes [minute|minutes]. You can stop at any time."
    start: str = "Start"
    onward: str = "Continue"
    finish: str = "Finish"
    step_count: str = "Step $number of $total"
    required: str = "Please answer this question."
    out_of_range: str = "Please give a number from $low to $high."
    not_a_number: str = "Please give a number."
    ambiguous_number: str = "This can be read in two ways. Please write $whole or $decimal."
    too_long: str = "Please use at most $number characters."
    optional: str = "optional"
    completed: str = "Thank you. Your answers are saved."
    no_consent: str = "You chose not to take part. Thank you for your time."
    failed_check: str = "Sorry, you cannot go on with this study. Thank you for your time."
    withdrawn: str = "You have withdrawn. Your moves and answers are erased."
    full: str = "Sorry, this study is full."
    not_open: str = "This study is not taking participants at the moment."
    closed: str = "This study has ended."
    expired: str = "You were away for a while. You can go on if there is still room."
    took_part: str = "You have already taken part in this study."
    started_elsewhere: str = (
        "You have already started. Go on in the browser that you started in, or ask the "
        "researchers for the link to your page."
    )
    needs_link: str = "This link is incomplete. Please open the study from where you were invited."
    unknown_condition: str = (
        "This link asks for the condition “$condition”, which this study does not have. Please "
        "tell the researchers."
    )
    code: str = "Your code is"
    leave: str = "Return to where you came from"
    return_submission: str = (
        "Please go back to $recruiter and return your submission. Do not submit it as completed."
    )
    may_close: str = "You can close this page."
    lost_exit: str = (
        "If you still need your code or credit, open this link in the browser that you took part "
        "in, or ask the researchers."
    )
    request_error: str = "That did not work. Please go back and try again."
    server_error: str = "The study is not answering. Please wait a minute, then go back."
    withdraw: str = "Withdraw from this study"
    withdraw_warning: str = (
        "This erases your moves and answers for good, and you cannot take part again. If you have "
        "finished, you will still be paid."
    )
    withdraw_confirm: str = "Erase my data"
    keep_link: str = "Keep this page's address if you might want to withdraw later."
    back: str = "Go back"
    follow_up: str = "Your answer leads to one more question."
    wait_left: str = "You can continue in $time."
    wait_over: str = "You can continue now."
    too_early: str = "Please wait a little longer before you continue."
    time_left: str = "Time left on this page: $time"
    time_up: str = "The time for this page is up."


class PaymentTexts(Texts, frozen=True):
    """The messages that explain the payment and report the bonus."""

    money: str = "$currency$amount"
    pay_fee: str = "You get $fee for finishing."
    pay_credit: str = "You get course credit for finishing."
    pay_one_move: str = (
        "At the end, **one** of your moves is drawn at random, and only that move decides your "
        "bonus. Each point that it gave you is worth $rate. So treat every move as if it were the "
        "one that counts."
    )
    pay_total: str = "The points of all your moves are added up. Each point is worth $rate."
    pay_endowment: str = (
        "Your bonus starts at $endowment. Points won are added to that, and points lost are "
        "taken off it."
    )
    bonus_one_move: str = (
        "The move drawn was number $number, which gave you $payoff [point|points]."
    )
    bonus_total: str = "Your points add up to $payoff."
    bonus: str = "Your bonus is $bonus."
    claim: str = "To collect it, show your participant number: $number."


class StudyTexts(
    PageTexts,
    PaymentTexts,
    PlayerTexts,
    frozen=True,
    extra="forbid",
    str_max_length=2000,
):
    """The messages that all steps share. `build_protocol_type` adds those of the step kinds."""

    finished: str = "This game is over."
    no_moves: str = "No moves yet."
    no_fit: str = "These moves show no clear pattern, so read nothing into the numbers."
    exact: str = "Full estimate"
    trained: str = "Quick estimate"
    caveat: str = (
        "These are rough estimates from one short game, each with its likely range. They describe "
        "these choices, not you as a person. No result is better than another, and none is a "
        "diagnosis."
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_running_total(cls, values: Any) -> Any:
        """Protocols stored by version 0.1 have the key `total`, which no page shows any more."""
        if isinstance(values, dict):
            return {key: text for key, text in values.items() if key != "total"}
        return values


def render_markdown(text: str) -> Markup:
    """Renders the Markdown `text` as HTML. This is a Jinja filter."""
    return Markup(MARKDOWN.render(isolate_signed_numbers(text)))


@jinja2.pass_environment
def render_with_media(templates: jinja2.Environment, text: str, media_url: str) -> Markup:
    """Like `render_markdown`, but embeds the files that `text` names from under `media_url`."""
    render_file = partial(templates.get_template("studies/_media.html").render, media_url=media_url)
    return Markup(MARKDOWN.render(isolate_signed_numbers(text), {"render_file": render_file}))
