"""`Memory.rewrite` changes what was edited, and nothing else."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_mem_hooks.curation.editing import patched
from claude_mem_hooks.views import CardFile

KEY, OTHER_KEY = "ghp_" + "a1B2c3D4e5F6" * 3, "ghp_" + "z9Y8x7W6v5U4" * 3
GONE = "[redacted:api-key]"
PEM = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n-----END PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("old", "typed", "expected"),
    [
        (f"Use {KEY} now.\n", f"Use {KEY} later.\n", f"Use {KEY} later.\n"),
        (f"Use {KEY} now.\n", f"Use {OTHER_KEY} now.\n", f"Use {GONE} now.\n"),
        (f"A {KEY}\n", f"A {KEY}\nB {OTHER_KEY}\n", f"A {KEY}\nB {GONE}\n"),
        (f"A {KEY}\n", f"A {KEY}\n{PEM}\n", f"A {KEY}\n[redacted:private-key]\n"),
        ("A\r\nB\nC\r\n", "A\nb\nNew\nC\n", "A\r\nb\nNew\nC\r\n"),
        ("A\r\nB", "A\nB\nC", "A\r\nB\r\nC"),
        ("---\ntype: adr\n---\nA\n", "---\ntype: adr\n---\nB\n", "---\ntype: adr\n---\nB\n"),
    ],
)
def test_only_the_edit_changes(repo, memory, old, typed, expected):
    path = repo.write_card("a.md", old)
    memory.rewrite("a", CardFile(typed, memory.read("a").version))
    assert path.read_bytes().decode() == expected


@given(st.lists(st.sampled_from(["\n", "\r\n", "\r"]), min_size=1, max_size=9), st.data())
def test_every_line_keeps_its_end(ends, data):
    old = "".join(f"line {n}{end}" for n, end in enumerate(ends))
    line = f"line {data.draw(st.integers(0, len(ends) - 1))}"
    typed = "".join(f"line {n}\n" for n in range(len(ends))).replace(line, "edited")
    assert patched(old, typed, str) == old.replace(line, "edited")
