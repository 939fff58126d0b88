"""A study's public URL and its personal links."""

import io
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple
from unicodedata import normalize

import segno
import sqlalchemy as sa

from playprint.core.errors import InputError
from playprint_app.db.database import Database, generate_token
from playprint_app.studies.repository import Study, find_study
from playprint_app.studies.tables import personal_links, studies

MAX_LINKS = 10_000


class PersonalLink(NamedTuple):
    """A link for one participant. `label` is used as the recruiter id."""

    study_id: str
    token: str
    label: str


_LINKS = sa.select(*personal_links.c[PersonalLink._fields])


def build_url(base_url: object, token: str) -> str:
    """Returns the URL of the study or personal link `token`. `base_url` ends with a slash."""
    return f"{base_url}study/{token}"


def build_public_url(base_url: object, study: Study) -> str:
    """Returns the URL of `study` under `base_url`, with the recruiter's placeholders."""
    recruiter = study.recruitment.recruiter
    return build_url(base_url, study.token) + (recruiter.link_query if recruiter else "")


def render_qr_code(url: str) -> bytes:
    """Returns an SVG image of the QR code of `url`."""
    svg = io.BytesIO()
    segno.make(url, error="m").save(svg, kind="svg", omitsize=True, light="#fff")
    return svg.getvalue()


def resolve_link(db: Database, token: str) -> tuple[Study, PersonalLink | None] | None:
    """Returns the study of `token` and, if it is one, the personal link; None if it is unknown."""
    link = db.fetch_record(_LINKS.filter_by(token=token), PersonalLink)
    study = find_study(db, studies.c.id == link.study_id if link else studies.c.token == token)
    return (study, link) if study else None


def list_links(db: Database, study: Study, limit: int | None = None) -> list[PersonalLink]:
    """Returns at most `limit` personal links of `study`, oldest first."""
    query = _LINKS.filter_by(study_id=study.id).order_by(personal_links.c.id)
    return db.fetch_records(query.limit(limit), PersonalLink)


def count_links(db: Database, study: Study) -> int:
    """Counts the personal links of `study`."""
    query = sa.select(sa.func.count()).where(personal_links.c.study_id == study.id)
    return int(db.fetch_scalar(query))


def add_links(db: Database, study: Study, labels: Sequence[str], count: int = 0) -> None:
    """Creates personal links.

    Args:
        db: The database.
        study: The study.
        labels: The labels to create links for. Existing labels are skipped.
        count: The number of additional links with generated labels.

    Raises:
        InputError: If no link is requested, a label is too long, or the total exceeds
            `MAX_LINKS`.
    """
    existing = list_links(db, study)
    if count < 0 or not 0 < len(labels) + count <= MAX_LINKS - len(existing):
        raise InputError(f"Give a number of links or some labels, up to {MAX_LINKS:,} in all.")
    if any(len(label) > 200 for label in labels):
        raise InputError("A label has at most 200 characters.")
    used = {link.label for link in existing}
    # Uploaded tables are normalized to NFC too, so that they can be joined on these labels.
    requested = dict.fromkeys(normalize("NFC", label) for label in labels)
    numbered = (f"link{n}" for n in range(len(existing) + 1, 2 * MAX_LINKS + 1))
    unused = (label for label in numbered if label not in used and label not in requested)
    new_labels = [*(label for label in requested if label not in used), *islice(unused, count)]
    if rows := [PersonalLink(study.id, generate_token(), label)._asdict() for label in new_labels]:
        with db.write() as connection:
            connection.execute(personal_links.insert(), rows)
