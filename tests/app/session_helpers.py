"""A study with a later session, and the passage of days for its participants."""

import re
from datetime import timedelta

from tests.app.helpers import read_rows
from tests.app.lifecycle_helpers import LISTING_IDS, build_query, create_paid_study
from tests.app.study_helpers import PROLIFIC

from playprint_app.studies.tables import participants

FOLLOW_UP = {"kind": "session", "name": "week", "opens_after_days": 7, "open_for_days": 2, "fee": 2}
RETEST = {"kind": "game", "name": "retest"}
TWO_LISTINGS = PROLIFIC | {"later_exits": [{"completed": {"code": "SECOND99"}}]}


def create_two_session_study(owner, recruitment=TWO_LISTINGS, later_steps=(RETEST,), **protocol):
    steps = "consent", "game", FOLLOW_UP, *later_steps
    return create_paid_study(owner, steps, recruitment, **protocol)


def build_follow_up_query(index):
    return build_query(index, LISTING_IDS[1]) | {"SESSION_ID": f"7f662152e0000000cafe{index:04}"}


def start_follow_up(study, client, index, number=2, **form):
    query = build_follow_up_query(index)
    return client.post(f"{study.link}/session/{number}", params=query, data=form)


def find_return_link(page):
    return re.search(r'class="return-link"[^>]* href="([^"]+)"', page.text)[1]


def advance_days(db, days):
    """Move every stored time of the participants back, as if `days` had passed."""
    for row in read_rows(db, participants):
        times = {n: getattr(row, n) for n in ("started_at", "seen_at", "ended_at", "closes_at")}
        earlier = {name: time and time - timedelta(days=days) for name, time in times.items()}
        db.execute_write(participants.update().filter_by(id=row.id).values(earlier))
