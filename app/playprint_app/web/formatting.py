"""Format numbers and times for display. Each function is also a template filter."""

from datetime import datetime


def format_number(value: float, signed: bool = False) -> str:
    """Format `value` in full precision with a Unicode minus, and a plus if `signed`.

    >>> format_number(-2.5), format_number(3.0, signed=True)
    ('−2.5', '+3')
    """
    return f"{value + 0.0:{'+' if signed and value else ''}.15g}".replace("-", "−")


def format_decimal(value: float, decimals: int = 2) -> str:
    """Format `value` with `decimals` digits after the point and a Unicode minus."""
    return f"{value:z.{decimals}f}".replace("-", "−")


def format_percent(fraction: float) -> str:
    """Format `fraction` as a whole percentage."""
    return f"{fraction:.0%}"


def format_count(count: int, noun: str) -> str:
    """Format `count` followed by `noun`, with a plural "s" unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_duration(seconds: float) -> str:
    """Format `seconds` as whole seconds, or as whole minutes from 90 seconds."""
    return f"{max(1, round(seconds))} s" if seconds < 90 else f"{seconds / 60:.0f} min"


def format_datetime(time: datetime) -> str:
    """Format `time`, which must be in UTC, to the minute."""
    return f"{time.day} {time:%b %Y, %H:%M} UTC"
