"""Rate limits on password attempts and on new plays per IP address."""

from fastapi import HTTPException, Request
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

ACCOUNT_LIMIT = parse("10 per 5 minutes")
IP_LIMIT = parse("200 per 5 minutes")
# High enough for a large class that shares one IP address.
START_LIMIT = parse("1000 per 5 minutes")
THROTTLED_MESSAGE = "Too many tries. Wait five minutes, then try again."


def get_client_ip(request: Request) -> str:
    """Return the IP address of the client of `request`, or an empty string if it is unknown."""
    return request.client.host if request.client else ""


class Throttle:
    """In-memory rate limiter.

    Attempts count per IP address and account, so another address cannot lock a researcher out.
    """

    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def allow_attempt(self, client_ip: str, email: str) -> bool:
        """Count an attempt from `client_ip` on `email`, and return whether it is allowed."""
        hit = self._limiter.hit
        return hit(ACCOUNT_LIMIT, client_ip, email) and hit(IP_LIMIT, client_ip)

    def reset_attempts(self, client_ip: str, email: str) -> None:
        """Reset the attempt count of `client_ip` on `email` after a successful sign-in."""
        self._limiter.clear(ACCOUNT_LIMIT, client_ip, email)

    def allow_start(self, client_ip: str) -> bool:
        """Count a new play from `client_ip`, and return whether it is allowed."""
        return self._limiter.hit(START_LIMIT, client_ip)


async def limit_starts(request: Request) -> None:
    """Reject `request` with status 429 if its IP address has exceeded `START_LIMIT`."""
    if not request.app.state.throttle.allow_start(get_client_ip(request)):
        raise HTTPException(429, THROTTLED_MESSAGE)
