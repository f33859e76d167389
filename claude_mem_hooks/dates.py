"""Dates as people type them."""

import re
import time
import unicodedata
from datetime import UTC, date, datetime, timedelta

from claude_mem_hooks.errors import CmhError

DAY = 86_400
_EARLIEST, _LATEST = (datetime(year, 1, 1, tzinfo=UTC).timestamp() for year in (1001, 9999))
_CALENDAR = re.compile(
    r"(\d{4})\s*[-/.年]\s*(\d{1,2})(?:\s*月|\s*[-/.月]\s*(\d{1,2})\s*[日号號]?"
    r"(?:\s*(\d{1,2}):(\d\d)(?::(\d\d))?)?)?"
)
_SPAN = re.compile(r"(\d{1,5})\s*(\D{1,8}?)(?:前| ago)?")
_UNITS = {
    **dict.fromkeys(["h", "hour", "hours", "小时", "小時"], 3600),
    **dict.fromkeys(["d", "day", "days", "天"], DAY),
    **dict.fromkeys(["w", "week", "weeks", "周", "週"], 7 * DAY),
    **dict.fromkeys(["mo", "month", "months", "个月", "個月"], 30 * DAY),
    **dict.fromkeys(["y", "year", "years"], 365 * DAY),
}
_DAYS_AGO = {"today": 0, "今天": 0, "yesterday": 1, "昨天": 1}


def parse_date(text: str) -> float:
    """A calendar date, a month or an ISO time. Without a zone it is local time."""
    plain = unicodedata.normalize("NFKC", text).strip()
    try:
        if match := _CALENDAR.fullmatch(plain):
            year, month, day, hour, minute, second = (int(part or 0) for part in match.groups())
            moment = datetime(year, month, day if match[3] else 1, hour, minute, second)
        else:
            moment = datetime.fromisoformat(plain)
        return bounded(moment.astimezone(UTC).timestamp())
    except (ValueError, OverflowError):
        raise CmhError(f"`{text}` is not a date; write it year first, as 2027-01-02") from None


def time_of(stamp: str) -> float:
    """When a turn was said, to the second. One that does not say, or is from the future: now."""
    try:
        return min(parse_date(stamp), time.time()) // 1
    except CmhError:
        return time.time() // 1


def parse_moment(text: str) -> float:
    """A date, `today`, `yesterday`, or a span back from now such as `30d`."""
    plain = unicodedata.normalize("NFKC", text).strip().lower()
    if (match := _SPAN.fullmatch(plain)) and match[2] in _UNITS:
        return max(time.time() - int(match[1]) * _UNITS[match[2]], 0)
    if plain in _DAYS_AGO:
        return parse_date(str(date.fromtimestamp(time.time()) - timedelta(_DAYS_AGO[plain])))
    return parse_date(text)


def bounded(moment: float) -> float:
    """The nearest moment that has a year of four digits in every time zone."""
    return min(max(moment, _EARLIEST), _LATEST)


def iso(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def minute(iso_time: str) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(parse_date(iso_time)))


def day_of(iso_time: str) -> str:
    return day(parse_date(iso_time))


def day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))
