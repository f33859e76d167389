"""Serving an event once when the client runs both the plugin's hook and the settings'.

Which settings a client has loaded depends on its folder, its options and its version, so nothing
is predicted. Both hooks get the same input: the first claims it, and the second yields.
This is on the prompt path, so it uses built-in modules only.
"""

import _imp
import _io
import posix
import sys

# The claims are a table of fixed size, so there is nothing to clean up.
_SLOTS, _SLOT_BYTES = 4096, 9
# These never reach the model, so cards recalled for them would wrongly count as given.
_SLASH_COMMAND = b'"prompt":"/mem-hooks:'


def claim(table: str, by_plugin: bool, payload: bytes) -> bool:
    """False when the other kind of hook has taken this event."""
    digest = _imp.source_hash(0, posix.environ.get(b"CLAUDE_PID", b"") + payload)
    offset = int.from_bytes(digest) % _SLOTS * _SLOT_BYTES
    ours, theirs = digest + bytes([by_plugin]), digest + bytes([not by_plugin])
    descriptor = posix.open(table, posix.O_RDWR)
    try:
        posix.lockf(descriptor, posix.F_LOCK, 0)
        first = posix.pread(descriptor, _SLOT_BYTES, offset) != theirs
        posix.pwrite(descriptor, ours if first else bytes(_SLOT_BYTES), offset)
    finally:
        posix.close(descriptor)
    return first


def guard_stdin(table: str, by_plugin: bool) -> None:
    """Claim the event when the hook reads it, which is within the hook's time limit."""

    class Claiming(_io.BufferedReader):
        def read(self, size: int | None = -1, /) -> bytes:
            payload = super().read(size)
            if _SLASH_COMMAND in payload or not claim(table, by_plugin, payload):
                posix._exit(0)
            return payload

    sys.stdin = _io.TextIOWrapper(Claiming(_io.FileIO(0, closefd=False)), "utf-8")
