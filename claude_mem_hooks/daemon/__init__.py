"""The per-user server behind the hooks, and the log of its errors.

A hook imports this file without site-packages, so it uses the standard library only.
"""

import contextlib
import time
import traceback

from claude_mem_hooks import dates, files
from claude_mem_hooks.errors import EXPECTED, CmhError

_MOST_LOG_BYTES = 200_000


def log_error(error: BaseException) -> str:
    """Log a fault, and return a line about it for the user.

    An unexpected error's message may quote anything, so the log has just its type and its place.
    """
    cause = type(error).__name__
    if isinstance(error, EXPECTED):
        from claude_mem_hooks import config
        from claude_mem_hooks.redaction import redact

        with contextlib.suppress(CmhError):
            cause = redact(str(error), config.load().settings.redact_patterns)
    entry = f"{dates.iso(time.time())} {cause}\n{''.join(traceback.format_tb(error.__traceback__))}"
    with contextlib.suppress(OSError):
        path = files.private_folder(files.error_log().parent) / files.error_log().name
        is_full = path.exists() and path.stat().st_size > _MOST_LOG_BYTES
        with path.open("w" if is_full else "a", encoding="utf-8", errors="replace") as log:
            log.write(entry)
    return f"{cause} (see {files.error_log()})"
