"""Dates as people type them."""

import re
import time
from datetime import UTC, datetime

from claude_mem_hooks.errors import CmhError

DAY = 86_400
_CALENDAR = re.compile(
    r"(\d{4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,2})\s*[日号號]?"
    r"(?:\s*(\d{1,2}):(\d\d)(?::(\d\d))?)?"
)
_SPAN = re.compile(r"(\d{1,5})\s*(h|d|days?|w|weeks?|y|天|周|週)前?")
_UNITS = {
    "h": 3600,
    "d": DAY,
    "天": DAY,
    "w": 7 * DAY,
    "周": 7 * DAY,
    "週": 7 * DAY,
    "y": 365 * DAY,
}


def parse_date(text: str) -> float:
    """A calendar date or ISO time. Without a zone it is local time."""
    text = text.strip()
    try:
        if match := _CALENDAR.fullmatch(text):
            year, month, day, hour, minute, second = (int(part or 0) for part in match.groups())
            return datetime(year, month, day, hour, minute, second).timestamp()
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise CmhError(f"`{text}` is not a date; write it year first, as 2027-01-02") from None


def parse_moment(text: str) -> float:
    """A date, or a span back from now such as `30d`."""
    if match := _SPAN.fullmatch(text.strip().lower()):
        return time.time() - int(match[1]) * _UNITS[match[2][0]]
    return parse_date(text)


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def minute(iso_time: str) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(parse_date(iso_time)))


def day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))
