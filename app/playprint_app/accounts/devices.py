"""Derive a display name from a User-Agent header. The header itself is never stored."""

# Order matters: a browser's User-Agent can also contain the later keys.
BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "Chrome": "Chrome", "Safari": "Safari"}
OPERATING_SYSTEMS = {
    name: name for name in ("Android", "iPhone", "iPad", "Windows", "Mac", "Linux")
}


def get_device_name(user_agent: str) -> str | None:
    """Return the browser and operating system named in `user_agent`, or None if neither is known.

    >>> get_device_name("Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/140.0")
    'Firefox on Linux'
    """
    parts = [
        next((name for key, name in names.items() if key in user_agent), None)
        for names in (BROWSERS, OPERATING_SYSTEMS)
    ]
    return " on ".join(filter(None, parts)) or None
