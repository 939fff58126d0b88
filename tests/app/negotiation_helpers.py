"""Helpers that complete a negotiation step through its HTML forms."""

import re

from tests.app.helpers import run_job

KEEP_ALL = (3, 2, 1)
PROSOCIAL_ANSWERS = {f"answer.{item}": choice for item, choice in enumerate((1, 9, 9, 1, 9, 9), 1)}


def parse_step_form(page):
    action = re.search(r'<form[^>]* action="(/part/[^"]+/\d+)"[^>]* dir', page.text)[1]
    return action, {"sequence": re.findall(r'name="sequence" value="(\d+)"', page.text)[-1]}


def encode_split(split):
    return {f"keep.{item}.{unit}": "on" for item, n in enumerate(split) for unit in range(n)}


def submit_step(client, page, **fields):
    url, form = parse_step_form(page)
    return client.post(url, data=form | fields)


def submit_offer(client, page, split, **fields):
    return submit_step(client, page, action="offer", **encode_split(split), **fields)


def negotiate(client, page, offers=(KEEP_ALL,), final_action="accept"):
    """Submit the rules page, `offers` and `final_action`, and return the next step's page."""
    page = submit_step(client, page)
    for split in offers:
        page = submit_offer(client, page, split)
    return submit_step(
        client, submit_step(client, page, action=final_action) if final_action else page
    )


def add_bots(db, study, count):
    run_job(db, study.call_api("POST", "/bots", json={"count": count}).json()["id"])
