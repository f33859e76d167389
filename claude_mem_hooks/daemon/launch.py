"""Starting the daemon. Hooks import this without site-packages: standard library only."""

import _socket
import contextlib
import fcntl
import os
import subprocess
import time

from claude_mem_hooks import hook
from claude_mem_hooks.children import plain_environment, python_command

LOCK = "daemon.lock"
_SECONDS_FOR_ANOTHER_STARTER = 0.5


def daemon_command(lock: int, listener: int) -> list[str]:
    return python_command("claude_mem_hooks.daemon", str(lock), str(listener))


def connect_or_start() -> _socket.socket | None:
    """A connection to the one daemon, or None where none can run."""
    deadline = time.monotonic() + _SECONDS_FOR_ANOTHER_STARTER
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            return hook.connect()
        try:
            _start()
            return hook.connect()
        except BlockingIOError:  # another daemon is just coming or going
            time.sleep(0.005)
        except (OSError, subprocess.CalledProcessError):
            break
    return None


def _start() -> None:
    """Take the lock and listen, then hand both on, so requests can queue while the daemon loads."""
    folder = hook.run_folder()
    os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
    os.makedirs(folder, 0o700, exist_ok=True)
    os.chmod(folder, 0o700)
    os.chdir(folder)
    with open(LOCK, "a") as lock, contextlib.closing(_socket.socket(_socket.AF_UNIX)) as listener:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        lock.truncate(0)  # the last daemon's process id
        with contextlib.suppress(FileNotFoundError):
            os.unlink(hook.SOCKET)
        listener.bind(hook.SOCKET)
        listener.listen(128)
        descriptors = lock.fileno(), listener.fileno()
        # The shell leaves at once: Claude Code kills what still descends from a cancelled hook.
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *daemon_command(*descriptors)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env=plain_environment(),
            pass_fds=descriptors,
            start_new_session=True,
            check=True,
        )
