"""Keyed hashes of what participants enrol with, which prevent a second enrolment."""

import hmac
import secrets
from hashlib import sha256

import sqlalchemy as sa

from playprint_app.studies.tables import identity_keys

KEY_BYTES = 32


def compute_identity_hashes(
    connection: sa.Connection, study_id: str, kind: str, identity: str
) -> list[str]:
    """Compute the HMAC-SHA-256 of an identity under each of a study's keys.

    The message is the plain SHA-256 digest that revision 0006 stored, so the migration can key
    existing rows without knowing their identities.

    Args:
        connection: A connection to read the keys with.
        study_id: The study's id.
        kind: The participant's kind.
        identity: The recruiter id, link token or ticket, with its prefix.

    Returns:
        One hexadecimal hash per key; none before the first enrolment or after a purge.
    """
    digest = sha256(f"{study_id} {kind} {identity}".encode()).hexdigest().encode()
    query = sa.select(identity_keys.c.key).filter_by(study_id=study_id).order_by("key")
    return [
        hmac.digest(bytes.fromhex(key), digest, "sha256").hex() for key in connection.scalars(query)
    ]


def create_identity_hash(connection: sa.Connection, study_id: str, kind: str, identity: str) -> str:
    """Compute the hash to store for a new participant, creating the study's key if it has none.

    Args:
        connection: A transaction that holds the study's lock.
        study_id: The study's id.
        kind: The participant's kind.
        identity: The recruiter id, link token or ticket, with its prefix.

    Returns:
        The value for `participants.identity`.
    """
    while not (hashes := compute_identity_hashes(connection, study_id, kind, identity)):
        key = secrets.token_hex(KEY_BYTES)
        connection.execute(identity_keys.insert().values(study_id=study_id, key=key))
    return hashes[0]
