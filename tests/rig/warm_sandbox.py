"""The sandbox of the tests. Unlike the benchmarks', it keeps start-up times out of the result."""

import subprocess
import sys
from pathlib import Path

import psutil

from rig.fork_server import ForkServer
from rig.sandbox import COMMAND_SECONDS, Sandbox

CMH = Path(sys.executable).with_name("cmh")
EVENTS_WITHOUT_ANSWER = ("PreCompact", "SessionEnd")


class WarmSandbox(Sandbox):
    """Forks `cmh` from a server, and fires a hook only once the daemon answers.

    A hook gives up after a second, and on a busy machine the daemon takes longer to start.
    A test in which the hook itself must start the daemon sets `waits_for_daemon` to False.
    """

    def __init__(self, fork_server: ForkServer) -> None:
        super().__init__(CMH)
        self.waits_for_daemon = True
        self._fork_server = fork_server
        self._daemon: int | None = None

    def attempt(
        self, *argv: str | Path, cwd: Path | None = None, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        if argv[0] != CMH or not self._fork_server.can_run(self.env):
            return super().attempt(*argv, cwd=cwd, stdin=stdin)
        words = [str(word) for word in argv]
        return self._fork_server.run(words, cwd or self.root, self.env, stdin, COMMAND_SECONDS)

    def processes(self) -> list[psutil.Process]:
        """The daemon, its workers and whatever else was started with this home."""
        found = psutil.process_iter(["cmdline", "environ"])
        return [p for p in found if (p.info["environ"] or {}).get("HOME") == str(self.home)]

    def before_hook(self, event: str, env: dict[str, str]) -> None:
        needs_daemon = event not in EVENTS_WITHOUT_ANSWER and "CMH_DISABLE" not in env
        if self.waits_for_daemon and needs_daemon and not _is_alive(self._daemon):
            self.run(self.cmh, "daemon", "start", check=False)  # returns with its first answer
            self._daemon = self.daemon_pid()


def _is_alive(pid: int | None) -> bool:
    try:
        return bool(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
