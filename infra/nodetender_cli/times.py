"""Times and durations, as people type and read them. It imports nothing that is slow to load."""

import re
from datetime import UTC, datetime, timedelta

_UNIT_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}


def parse_span(given: str) -> timedelta | None:
    """Of `90s` or `1h30m`. A bare number could as well mean minutes as hours, so it gives None."""
    text = given.lower().replace(" ", "")
    if not re.fullmatch(r"(\d{1,6}(\.\d{1,6})?[wdhms]){1,5}", text, re.ASCII):
        return None
    parts = re.findall(r"([\d.]+)(\w)", text)
    return timedelta(seconds=sum(float(count) * _UNIT_SECONDS[unit] for count, unit in parts))


def span(duration: timedelta, *, most_units: int = 4) -> str:
    seconds = max(0, int(duration.total_seconds()))
    counts = (seconds // 86400, seconds // 3600 % 24, seconds // 60 % 60, seconds % 60)
    first = next((at for at, count in enumerate(counts) if count), 0)
    parts = list(zip(counts, "dhms", strict=True))[first : first + most_units]
    return "".join(f"{count}{unit}" for count, unit in parts if count) or "0s"


def roughly(duration: timedelta) -> str:
    return span(duration, most_units=2)


def stamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
