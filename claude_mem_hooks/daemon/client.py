"""The command line's side of the daemon. Light to import."""

import contextlib
import fcntl
import json
import os
import signal
import time
from pathlib import Path
from typing import Any

from claude_mem_hooks import hook
from claude_mem_hooks.daemon import launch
from claude_mem_hooks.errors import CmhError

_SECONDS_TO_STOP = 4
_HUNG = "the daemon does not answer; run `cmh daemon stop`, and the next hook starts a new one"


def call(
    operation: str,
    *,
    cwd: Path | str | None = None,
    seconds: float | None = 300,
    **arguments: object,
) -> Any:
    """Have the daemon run a command, or run it here where no daemon can."""
    here = os.getcwd()
    body = json.dumps({"cwd": str(cwd or here), **arguments}, ensure_ascii=False)
    request = hook.pack(operation, body.encode(errors="replace"))
    with contextlib.chdir(here):
        connection = None if hook.is_disabled() else launch.connect_or_start()
    if connection is None:
        from claude_mem_hooks.daemon.service import answer_without_daemon

        reply = answer_without_daemon(request)
    else:
        try:
            with contextlib.closing(connection):
                connection.settimeout(seconds)
                reply = hook.exchange(connection, request)
        except TimeoutError:
            raise CmhError(_HUNG) from None
        except ConnectionError:
            reply = b""
    if not reply.endswith(b"\n"):
        raise CmhError(f"the daemon failed; see {Path(hook.run_folder()).parent / 'errors.log'}")
    answer = json.loads(reply)
    if "error" in answer:
        raise CmhError(answer["error"])
    return answer["result"]


def running_pid() -> int | None:
    """The holder of the lock; 0 while it is only starting."""
    try:
        with open(Path(hook.run_folder(), launch.LOCK), "rb") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return int(lock.read() or 0)
    except OSError:
        pass
    return None


def stop() -> bool:
    """Return once the daemon has gone; False when none ran."""
    from claude_mem_hooks import system

    while (pid := running_pid()) == 0:
        time.sleep(0.01)
    if pid is None:
        return False
    started = system.process_start(pid)
    for number in signal.SIGTERM, signal.SIGKILL:
        deadline = time.monotonic() + _SECONDS_TO_STOP
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
        while time.monotonic() < deadline:
            if running_pid() != pid and (not started or system.process_start(pid) != started):
                return True
            time.sleep(0.01)
    raise CmhError(f"the daemon (process {pid}) could not be stopped")
