"""The minimum and maximum time on a page, measured by the server's clock."""

import math
from typing import NamedTuple

# A submission that was sent by hand before the deadline may arrive this much later.
GRACE_SECONDS = 2


class PageTimer(NamedTuple):
    """The limits of a page, and the time since it was first served, all in seconds."""

    wait_seconds: int
    timeout_seconds: int | None
    elapsed_seconds: float = 0

    @property
    def remaining_wait(self) -> float:
        """The seconds until the page accepts a submission."""
        return max(self.wait_seconds - self.elapsed_seconds, 0)

    @property
    def remaining_time(self) -> float | None:
        """The seconds until the deadline, or None if there is none."""
        return self.timeout_seconds and max(self.timeout_seconds - self.elapsed_seconds, 0)

    @property
    def is_expired(self) -> bool:
        """Whether the deadline has passed."""
        return self.remaining_time == 0

    def is_timeout(self, is_automatic: bool) -> bool:
        """Returns whether a submission is a timeout. It `is_automatic` if the page sent it."""
        if self.timeout_seconds is None:
            return False
        has_grace = not is_automatic and self.wait_seconds < self.timeout_seconds
        return self.elapsed_seconds >= self.timeout_seconds + GRACE_SECONDS * has_grace

    @staticmethod
    def format_clock(seconds: float) -> str:
        """Formats `seconds`, rounded up, as a countdown shows them.

        >>> PageTimer.format_clock(64.2)
        '1:05'
        """
        minutes, remainder = divmod(math.ceil(seconds), 60)
        return f"{minutes}:{remainder:02}"
