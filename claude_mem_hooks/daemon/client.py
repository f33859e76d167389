"""Starting, calling and stopping the daemon.

A hook imports this file without site-packages, so it uses the standard library only.
"""

import _socket
import contextlib
import fcntl
import json
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Any

from claude_mem_hooks import ipc
from claude_mem_hooks.errors import CmhError

_SECONDS_FOR_ANOTHER_STARTER = 0.5
_SECONDS_TO_STOP = 4
_HUNG = "the daemon does not answer; run `cmh daemon stop`, and the next hook starts a new one"


def connect_or_start() -> _socket.socket | None:
    """A connection to the one daemon, or None where none can run."""
    deadline = time.monotonic() + _SECONDS_FOR_ANOTHER_STARTER
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            return ipc.connect()
        try:
            _start()
            return ipc.connect()
        except BlockingIOError:  # another daemon is just coming or going
            time.sleep(0.005)
        except (OSError, subprocess.CalledProcessError):
            break
    return None


def _start() -> None:
    """Take the lock and listen, then hand both on, so requests can queue while the daemon loads."""
    folder = ipc.run_folder()
    os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    os.chmod(folder, 0o700)
    os.chdir(folder)
    with (
        open(ipc.LOCK, "a") as lock,
        contextlib.closing(_socket.socket(_socket.AF_UNIX)) as listener,
    ):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        lock.truncate(0)  # the last daemon's process id
        with contextlib.suppress(FileNotFoundError):
            os.unlink(ipc.SOCKET)
        listener.bind(ipc.SOCKET)
        listener.listen(128)
        descriptors = lock.fileno(), listener.fileno()
        # The shell leaves at once: Claude Code kills what still descends from a cancelled hook.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *ipc.daemon_command(*descriptors)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=ipc.plain_environment(),
            pass_fds=descriptors,
            start_new_session=True,
            check=True,
        )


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
    request = ipc.pack(operation, body.encode(errors="replace"))
    with contextlib.chdir(here):
        connection = None if ipc.is_disabled() else connect_or_start()
    if connection is None:
        from claude_mem_hooks.daemon.server import answer_without_daemon

        reply = answer_without_daemon(request)
    else:
        try:
            with contextlib.closing(connection):
                connection.settimeout(seconds)
                reply = ipc.exchange(connection, request)
        except TimeoutError:
            raise CmhError(_HUNG) from None
        except ConnectionError:
            reply = b""
    if not reply.endswith(b"\n"):
        raise CmhError(f"the daemon failed; see {Path(ipc.run_folder()).parent / 'errors.log'}")
    answer = json.loads(reply)
    if "error" in answer:
        raise CmhError(answer["error"])
    return answer["result"]


def running_pid() -> int | None:
    """The holder of the lock; 0 while it is only starting."""
    try:
        with open(Path(ipc.run_folder(), ipc.LOCK), "rb") as lock:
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
