"""A Prolific study with a one-move game, and the researcher's actions on its participants."""

import re
from contextlib import contextmanager

from tests.app.study_helpers import PROLIFIC, StudyClient, run_participant

from playprint.designs import Design
from playprint.designs.presets import PRESETS
from playprint.designs.reference_designs import create_gamble
from playprint_app.composition import build_metadata, collect_withdrawal_handlers
from playprint_app.db.backups import create_backup, open_backup
from playprint_app.retention.restore import restore_backup
from playprint_app.studies.repository import get_version

GAMBLE = Design(name="Coin flip", model=PRESETS["paper"].model, boards=(create_gamble(0, 4, -2),))
FLAT_BONUS = {"per_point": 0, "endowment": 1}
LISTING_IDS = ("a" * 24, "b" * 24)


def create_paid_study(owner, steps=("consent", "game"), recruitment=PROLIFIC, **protocol):
    protocol = {"payment": FLAT_BONUS} | protocol
    return StudyClient(owner, steps, GAMBLE, recruitment=recruitment, **protocol)


def get_pid(index):
    return f"5f8a1c0de2b7a9001234{index:04}"


def build_query(index, listing_id=LISTING_IDS[0]):
    session_id = f"6e551041d0000000beef{index:04}"
    return {"PROLIFIC_PID": get_pid(index), "STUDY_ID": listing_id, "SESSION_ID": session_id}


def finish_study(study, client, index, listing_id=LISTING_IDS[0]):
    client.cookies.clear()
    return run_participant(study, client, **build_query(index, listing_id))


def set_marks(study, number, **marks):
    response = study.call_api("PATCH", f"/participants/{number}", json=marks)
    assert response.status_code == 200, response.text
    return response.json()


def set_state(study, state, **fields):
    return study.call_api("PATCH", json={"state": state, **fields})


def set_paid(study, number, is_paid=True):
    return study.call_api("PATCH", f"/bonuses/{number}", json={"is_paid": is_paid})


def edit_protocol(study, group, **changes):
    protocol = study.call_api("GET").json()["protocol"]
    protocol[group] |= changes
    return study.call_api("PATCH", json={"protocol": protocol})


def request_purge(study):
    return study.owner.post(f"{study.url}/purge", data={"confirmation": "erase"})


def download_bonus_lines(study, number):
    response = study.call_api("GET", f"/bonuses/{number}.csv")
    assert response.status_code == 200, response.text
    return response.text.splitlines()


def get_text(response):
    """Return the text of a page's main element, with whitespace collapsed."""
    return " ".join(re.sub(r"<[^>]*>", " ", response.text.partition("<main")[2]).split())


def restore_file(db, file):
    with open_backup(file, file.parent) as backup:
        restore_backup(backup, db, build_metadata(), collect_withdrawal_handlers())
    get_version.cache_clear()  # as the restart after a restore does


@contextmanager
def restore_afterwards(db, directory):
    """Back up `db` on entry, and restore that backup on exit."""
    create_backup(db, directory / "backup")
    yield
    restore_file(db, directory / "backup")
