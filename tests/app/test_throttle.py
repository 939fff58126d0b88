import re

from limits import parse
from tests.app.helpers import PATH, import_design, read_rows

from playprint_app.accounts import throttle
from playprint_app.play.tables import plays


def test_play_starts_are_throttled_per_ip_address(db, owner, anonymous_client, monkeypatch):
    monkeypatch.setattr(throttle, "START_LIMIT", parse("3 per hour"))
    page = owner.post(f"{import_design(owner, PATH)}/share", data={"is_open": "true"})
    link = re.search(r"http://testserver(/share/[\w-]+)", page.text)[1]
    assert [anonymous_client.post(link).status_code for _ in range(4)] == [200, 200, 200, 429]
    assert len(read_rows(db, plays)) == 3
