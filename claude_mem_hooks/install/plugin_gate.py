"""Serving an event once when the client runs several of our hooks for it.

It runs the plugin's, the settings' and an older release's line from a committed file as three.
Which it has loaded depends on its folder, its options and its version, so nothing is predicted.
All get the same input: the first claims it, and the others yield.
This is on the prompt path, so it uses built-in modules only.
"""

import _imp
import _io
import posix
import sys

# The claims are a table of fixed size, so there is nothing to clean up.
_SLOTS, _SLOT_BYTES = 4096, 9
SETTINGS, PLUGIN, OLD_LINE = 1, 2, 4


def claim(table: str, source: int, payload: bytes) -> bool:
    """False when a hook from another source has taken this event."""
    digest = _imp.source_hash(0, posix.environ.get(b"CLAUDE_PID", b"") + payload)
    offset = int.from_bytes(digest) % _SLOTS * _SLOT_BYTES
    descriptor = posix.open(table, posix.O_RDWR | posix.O_CREAT, 0o600)
    try:
        posix.lockf(descriptor, posix.F_LOCK, 0)
        slot = posix.pread(descriptor, _SLOT_BYTES, offset)
        # A source that comes a second time brings a new event with the same input.
        earlier = slot[-1] if slot[:-1] == digest and not slot[-1] & source else 0
        posix.pwrite(descriptor, digest + bytes([earlier | source]), offset)
    finally:
        posix.close(descriptor)
    return not earlier


def guard_stdin(table: str, source: int) -> None:
    """Claim the event when the hook reads it, which is within the hook's time limit."""

    class Claiming(_io.BufferedReader):
        def read(self, size: int | None = -1, /) -> bytes:
            payload = super().read(size)
            if not claim(table, source, payload):
                posix._exit(0)
            return payload

    sys.stdin = _io.TextIOWrapper(Claiming(_io.FileIO(0, closefd=False)), "utf-8")
