"""Short codes that stand for a study's open link, and the rate limit on guessing them."""

import re
import secrets
from contextlib import suppress
from ipaddress import IPv6Address, IPv6Network
from threading import Lock
from unicodedata import normalize

import sqlalchemy as sa
from cachetools import TTLCache
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from playprint_app.db.database import Database, insert_if_new
from playprint_app.studies.repository import Study, find_study
from playprint_app.studies.tables import join_codes, studies

# As in RFC 8628: without digits and vowels, no two symbols look alike and no code is a word.
ALPHABET = "BCDFGHJKLMNPQRSTVWXZ"
CODE_LENGTH = 6
GUESS_LIMIT = parse("50 per 5 minutes")
KNOWN_CODE_TTL_SECONDS = 4 * 3600
MAX_KNOWN_CODES = 10_000

_CODE = re.compile(f"[{ALPHABET}]{{{CODE_LENGTH}}}")


def parse_code(text: str) -> str | None:
    """Returns the code in `text`, ignoring case, width and punctuation, or None if it has none.

    >>> parse_code(" bcd-FGH "), parse_code("BCDFG0")
    ('BCDFGH', None)
    """
    code = "".join(filter(str.isalnum, normalize("NFKC", text))).upper()
    return code if _CODE.fullmatch(code) else None


def accepts_code(study: Study) -> bool:
    """Returns whether `study` can be joined by a code: it has an open link and is not closed."""
    return study.recruitment.way == "open" and study.state != "closed"


def get_code(db: Database, study: Study) -> str | None:
    """Returns the code of `study`, or None if it has none yet."""
    code: str | None = db.fetch_scalar(sa.select(join_codes.c.code).filter_by(study_id=study.id))
    return code


def get_or_create_code(db: Database, study: Study) -> str:
    """Returns the code of `study`, which never changes."""
    while (code := get_code(db, study)) is None:  # repeats if another study has the new code
        row = {"study_id": study.id, "code": generate_code()}
        with db.write() as connection:
            connection.execute(insert_if_new(connection, join_codes), row)
    return code


def generate_code() -> str:
    """Returns a uniformly random code."""
    return "".join(secrets.choice(ALPHABET) for _ in range(CODE_LENGTH))


def find_study_by_code(db: Database, code: str) -> Study | None:
    """Returns the study with this `code`, or None if there is none that `accepts_code`."""
    study = find_study(db, studies.c.id.in_(sa.select(join_codes.c.study_id).filter_by(code=code)))
    return study if study and accepts_code(study) else None


class GuessThrottle:
    """Limits the wrong codes from one network, in this process's memory.

    Past the limit, correct codes are refused too, or the response would still confirm a guess.
    The exception is a code that the network has already used, so nobody can lock out a class.
    """

    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())
        self._known_codes: TTLCache[tuple[str, str], bool] = TTLCache(
            MAX_KNOWN_CODES, KNOWN_CODE_TTL_SECONDS
        )
        self._lock = Lock()

    def allow_attempt(self, client_ip: str, code: str) -> bool:
        """Counts an attempt unless `code` is known to `client_ip`, and returns if it is allowed."""
        network = _get_network(client_ip)
        with self._lock:
            is_known = (network, code) in self._known_codes
        return is_known or self._limiter.hit(GUESS_LIMIT, network)

    def mark_known(self, client_ip: str, code: str) -> None:
        """Exempts attempts at the correct `code` from `client_ip` from the limit."""
        with self._lock:
            self._known_codes[_get_network(client_ip), code] = True


def _get_network(client_ip: str) -> str:
    """Returns the /64 prefix of an IPv6 address, which one host can fill, or else `client_ip`."""
    with suppress(ValueError):
        if not (address := IPv6Address(client_ip)).ipv4_mapped:
            return str(IPv6Network((int(address), 64), strict=False))
    return client_ip
