"""What is kept of a failed command's output."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_mem_hooks.redaction import redact
from claude_mem_hooks.transcripts.tools import MAX_ERROR_CHARS, error_excerpt

NOISE = [f"compiling module number {n} of the project" for n in range(60)]
KEY = ["-----BEGIN RSA PRIVATE" + " KEY-----", *(f"{n:02}Ab" * 16 for n in range(25)), "c2hvcnQ="]


def test_long_output_keeps_the_cause_and_the_end():
    lines = ["Exit code 2", *NOISE, "\x1b[31ma.c:3: error: no x\x1b[0m", *NOISE, "make: stopped"]
    error = error_excerpt("\n".join(lines))
    assert error.startswith("a.c:3: error: no x\n")
    assert error.endswith("\nmake: stopped")
    assert len(error) <= MAX_ERROR_CHARS


@pytest.mark.parametrize(
    ("lines", "secret"),
    [
        ([*NOISE, *KEY], "Ab"),
        ([*NOISE, *KEY], "c2hvcnQ"),
        (KEY[5:9], "Ab"),
        (["<private>", *NOISE, "error: my salary", "</private>"], "salary"),
        (["error " * 64 + "ghp_" + "Zq7" * 12 + " and more" * 30], "Zq7"),
        (["a", "ghp_Zq7Zq7", "", "... [900 characters truncated] ...", "", "Zq7Zq7", "b"], "Zq7"),
        ([*NOISE, "word " * 70 + "password: |", "  Zq7-failed", "last " * 70], "Zq7"),
    ],
)
def test_no_part_of_a_secret_escapes_redaction(lines, secret):
    assert secret not in redact(error_excerpt("\n".join(lines)))


def test_one_long_line_is_cut_between_words():
    assert error_excerpt("error: " + "reason " * 500).endswith(" reason…")


@given(st.lists(st.tuples(st.sampled_from(["error ", "ok ", "失败"]), st.integers(1, 200))))
def test_error_lines_keep_to_their_limit(lines):
    output = "\n".join(word * count for word, count in lines)
    assert len(error_excerpt(output)) <= MAX_ERROR_CHARS


def test_an_error_is_found_in_the_middle_of_a_long_output():
    output = "\n".join([*NOISE * 10, "ld: cannot find -lssl", *NOISE * 10])
    assert error_excerpt(output).startswith("ld: cannot find -lssl\n")
