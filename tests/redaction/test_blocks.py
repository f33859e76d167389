import pytest

from claude_mem_hooks.redaction import redact
from redaction.samples import KEY_BODY, KEY_LINES, fence


@pytest.mark.parametrize(
    "key",
    [
        f"{fence('BEGIN')}\n{KEY_BODY}\n{fence('END')}",
        f"{fence('BEGIN', '')}\n{KEY_BODY}\n{fence('END', '')}".replace("\n", "\\n"),
        f"{fence('BEGIN')}\nProc-Type: 4,ENCRYPTED\n\n{KEY_BODY}",
        f"{fence('BEGIN', 'OPENSSH ')}\n{KEY_BODY}",
        f"{fence('BEGIN')}\n{KEY_LINES[0][:9]}",
        f"{fence('BEGIN')}\n     2\t{KEY_LINES[0]}\n     3\t{KEY_LINES[1]}",
        f"{KEY_BODY}\n{fence('END')}",
        f"{KEY_BODY}\n{fence('END')}".replace("\n", "\\n"),
        "MIIEow" + f"IBAAK{KEY_BODY}",
    ],
    ids=lambda key: f"{len(key)}-characters",
)
def test_private_keys(key):
    assert redact(f"看这个。{key}\nIs it right?") == "看这个。[redacted:private-key]\nIs it right?"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a <private>b\nc</private> d <PRIVATE>e</PRIVATE>", "a § d §"),
        ("a <private>b <private>c</private> d</private> e", "a § e"),
        ("a <private>b\nc", "a §"),
        ("a<private>b", "a§"),
        ("a<Private>b</Private> c", "a§ c"),
        ("List<Private> <private>b</private> c", "List<Private> § c"),
    ],
)
def test_private_passages(text, expected):
    assert redact(text) == expected.replace("§", "[redacted:private]")
