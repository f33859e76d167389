"""Dates and spans of time, as people type them."""

import time
from datetime import datetime

import pytest

from claude_mem_hooks import CmhError, dates


@pytest.mark.parametrize(
    "typed", ["2025-01-1", "2025/1/1", "2025年1月1日", "2025.1.1", "２０２５／１／１", "2025年1月"]
)
def test_dates(typed):
    assert dates.parse_moment(typed) == datetime(2025, 1, 1).timestamp()


@pytest.mark.parametrize(
    ("typed", "days"), [("30d", 30), ("2 weeks ago", 14), ("3天前", 3), ("2个月", 60), ("1Y", 365)]
)
def test_spans(typed, days, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: 1e9)
    assert dates.parse_moment(typed) == 1e9 - days * dates.DAY
    assert dates.parse_moment("99999y") == 0
    assert dates.day(dates.parse_moment("昨天")) == dates.day(1e9 - dates.DAY)


@pytest.mark.parametrize("typed", ["01/02/2025", "2025-2-30", "5m", "30", "2025", "2025-1-0", ""])
def test_unclear_dates_are_refused(typed):
    with pytest.raises(CmhError, match="not a date"):
        dates.parse_moment(typed)
