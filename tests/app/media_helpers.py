"""Small media files, and helpers that upload them and move a page's clock."""

from base64 import b64decode
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sa

from playprint_app.studies.tables import participants

PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
VIDEO = (Path(__file__).parent / "clip.webm").read_bytes()  # two seconds of one colour


def post_media(study, content, filename="picture.png", alt_text="A picture"):
    files = {"file": (filename, content)}
    return study.call_api("POST", "/media", files=files, data={"alt_text": alt_text})


def upload_media(study, content, filename="picture.png", alt_text="A picture"):
    response = post_media(study, content, filename, alt_text)
    assert response.status_code == 201, response.text
    return response.json()


def update_step(study, index, **changes):
    protocol = study.call_api("GET").json()["protocol"]
    protocol["steps"][index] |= changes
    response = study.call_api("PATCH", json={"protocol": protocol})
    assert response.status_code == 200, response.text


def advance_page_clocks(db, seconds):
    """Make every timed page `seconds` older."""
    query = sa.select(participants).where(participants.c.shown_at.is_not(None))
    for row in db.fetch_rows(query):
        shown_at = row.shown_at - timedelta(seconds=seconds)
        db.execute_write(participants.update().filter_by(id=row.id).values(shown_at=shown_at))
