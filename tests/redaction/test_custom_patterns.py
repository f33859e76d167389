import subprocess
import sys

import pytest

from claude_mem_hooks import redaction as custom
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.redaction import check_pattern, redact


def test_custom_patterns_leave_markers_alone():
    once = redact("host 10.1.2.3", [r"\S+"])
    assert once == "[redacted:custom] [redacted:ip]"
    assert redact(once, [r"\S+", "redacted", "z*"]) == once


def test_a_slow_pattern_fails_closed(monkeypatch):
    monkeypatch.setattr(custom, "_SECONDS", 0.02)
    with pytest.raises(CmhError, match=r"'\(a\|aa\)\+\$' ran out of time"):
        redact("a" * 80 + "!", ["(a|aa)+$"])


@pytest.mark.parametrize(
    ("pattern", "fault"),
    [
        ("(a", "not valid: missing"),
        ("a*", "matches the empty text"),
        ("((a{999}){999}){999}", "repeats too many times"),
        ("(?x)(a{999}) {9 9 9}", "repeats too many times"),
        ("a" * 1001, "longer than"),
        ("(?R)", "calls itself or a group"),
        ("x|((?1)a)", "calls itself or a group"),
    ],
    ids=["syntax", "empty", "nested", "verbose", "long", "recursive", "call"],
)
def test_faulty_patterns_are_named(pattern, fault):
    with pytest.raises(CmhError, match=fault):
        check_pattern(pattern)


def test_an_optional_bracket_is_no_call():
    assert redact("dial (0123", [r"(\(?0)\d+"]) == "dial [redacted:custom]"


def test_a_sound_pattern_passes_and_works():
    pattern = r"(?i)acme(-[0-9a-f]{4}){2}-\p{Han}{2,8}"
    check_pattern(pattern)
    assert redact("见ACME-12ab-34cd-机密", [pattern]) == "见[redacted:custom]"


def test_the_regex_module_loads_only_for_custom_patterns():
    code = (
        "import sys, claude_mem_hooks.redaction as r; r.redact('a'); print('regex' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True, env={}) == "False\n"
