"""Runs `cmh` as a fork of a Python that has imported it already.

Imports are nine tenths of a short command's time. Each command still gets a process of its own,
with its own arguments, folder, environment and streams.
"""

import gc
import importlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

LIBRARIES = ("anthropic", "jieba", "pydantic", "rich.progress", "rich.table")
# These take long to load and few commands need them, or they read the environment as they load.
NOT_PRELOADED = ("__main__", ".mcp", ".viewer", ".embedding.")
START_ENVIRONMENT = {"LANG": "C.UTF-8"}
STREAMS = ("stdin", "stdout", "stderr")


class ForkServer:
    """Starts with the first command, and runs one at a time."""

    def __init__(self) -> None:
        self._server: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()

    def can_run(self, env: dict[str, str]) -> bool:
        """Python reads the locale and its own variables only when it starts."""
        at_start = {k: v for k, v in env.items() if k.startswith(("LANG", "LC_", "PYTHON"))}
        return at_start == START_ENVIRONMENT and not self._lock.locked()

    def run(
        self, argv: list[str], cwd: Path, env: dict[str, str], stdin: str, timeout: int
    ) -> subprocess.CompletedProcess[str]:
        with self._lock, tempfile.TemporaryDirectory(prefix="cmh-streams-") as folder:
            self._server = self._server or _start_server()
            Path(folder, "stdin").write_text(stdin, encoding="utf-8")
            request = [argv, str(cwd), env, folder, timeout]
            print(json.dumps(request), file=self._server.stdin, flush=True)
            code = int(self._server.stdout.readline())
            output = (Path(folder, name).read_text(encoding="utf-8") for name in STREAMS[1:])
            return subprocess.CompletedProcess(argv, code, *output)

    def close(self) -> None:
        if self._server:
            self._server.communicate()


def _start_server() -> subprocess.Popen[str]:
    return subprocess.Popen(
        [sys.executable, "-P", __file__],
        cwd="/",
        env=START_ENVIRONMENT | {"HOME": "/nonexistent"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def _preload() -> None:
    package = importlib.import_module("claude_mem_hooks")
    folder = Path(package.__file__).parent
    files = (path.relative_to(folder.parent).with_suffix("") for path in folder.rglob("*.py"))
    ours = sorted(".".join(path.parts).removesuffix(".__init__") for path in files)
    for name in *LIBRARIES, *ours:
        if not any(part in name for part in NOT_PRELOADED):
            importlib.import_module(name)
    gc.freeze()


def _become(argv: list[str], cwd: str, env: dict[str, str], folder: str, timeout: int) -> None:
    for number, name in enumerate(STREAMS):
        descriptor = os.open(Path(folder, name), os.O_RDWR | os.O_CREAT | os.O_APPEND)
        os.dup2(descriptor, number)
        os.close(descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    signal.alarm(timeout)
    sys.argv = argv


def _serve() -> bool:
    """Returns True in a fork that is ready to run its command, and False when the tests end."""
    with open(os.dup(0)) as requests, open(os.dup(1), "w") as replies:
        for line in requests:
            if (pid := os.fork()) == 0:
                _become(*json.loads(line))
                return True
            print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), file=replies, flush=True)
    return False


def _run_command() -> None:
    """Exits without Python's last clean-up, which would take longer than the command."""
    from claude_mem_hooks.cli import main

    status = 0
    try:
        main()
    except SystemExit as exit:
        status = exit.code or 0
    if isinstance(status, str):
        print(status, file=sys.stderr)
        status = 1
    for stream in sys.stdout, sys.stderr:
        if not stream.closed:
            stream.flush()
    os._exit(status)


if __name__ == "__main__":
    _preload()
    if _serve():
        _run_command()
