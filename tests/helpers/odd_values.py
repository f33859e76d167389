"""Odd values, and a way to try them on each entrance."""

import json

from claude_mem_hooks.daemon.server import answer_without_daemon

SOUND_CARD = (
    "# Payment webhook retries\n\nThe payment webhook is retried five times by retry_hook.\n"
)
QUESTION = "how often is the payment webhook retried by retry_hook?"
ODD_TEXTS = [
    *("", " ", "\0", "a\0b", "\ud800", "a\udcffb", "\x1b[2J", "\x85", "a\nb", "[/red]", "%s{0}"),
    *(
        "-",
        "--help",
        ":(top",
        "..",
        "/",
        "~nobody",
        "a/../../b",
        "x" * 5000,
        "a/" * 3000,
        "长" * 300,
    ),
    *("0", "-1", "nan", "inf", "1e400", "1e-320", "9" * 30, "9" * 5000, "²"),
    *("0001-01-01", "0001-01-02T00:00:00Z", "0999-01-01", "1969-12-31", "9999-12-31T23:59:59Z"),
    *("9999-12-31T23:59:59.999999Z", "9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59"),
]
ODD_VALUES = [*ODD_TEXTS, None, True, -1, 10**30, 1e308, [], [[]], [None], {}, {"a": {}}]


def hook(repo, event, **fields):
    """What a hook prints, from the daemon's code in this process."""
    payload = {"session_id": "s", "cwd": str(repo.path), **fields}
    reply = answer_without_daemon(event.encode() + b"\0\0" + json.dumps(payload).encode())
    return reply.decode()


def logged_faults(sandbox):
    log = sandbox.state / "errors.log"
    return log.read_text() if log.exists() else ""


def with_each_part_replaced(value, odd):
    """Copies of a JSON value, each with `odd` in another place."""
    yield odd
    if isinstance(value, dict):
        for key, part in value.items():
            yield from ({**value, key: new} for new in with_each_part_replaced(part, odd))
    elif isinstance(value, list):
        for n, part in enumerate(value):
            yield from (
                [*value[:n], new, *value[n + 1 :]] for new in with_each_part_replaced(part, odd)
            )
