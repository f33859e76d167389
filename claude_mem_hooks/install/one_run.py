"""Claude Code with our hooks for a single run."""

import shutil
import signal
import subprocess
import tempfile
from itertools import takewhile
from pathlib import Path

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.install import client_settings, setup

_OPTION = "--settings"


def run(arguments: list[str]) -> int:
    if not (claude := shutil.which("claude")):
        raise CmhError("`claude` is not on PATH")
    setup.write_launcher()
    settings, others = _take_settings(arguments)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "settings.json")
        path.write_text(client_settings.with_hooks(settings), encoding="utf-8")
        with subprocess.Popen([claude, _OPTION, path, *others]) as client:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends it to the client too
            for number in signal.SIGTERM, signal.SIGHUP:
                signal.signal(number, lambda received, _: client.send_signal(received))
    return client.returncode if client.returncode >= 0 else 128 - client.returncode


def _take_settings(arguments: list[str]) -> tuple[str, list[str]]:
    """The client reads one `--settings`, so the user's is merged into ours."""
    for place, argument in enumerate(takewhile("--".__ne__, arguments)):
        name, equals, value = argument.partition("=")
        if name != _OPTION or not (equals or arguments[place + 1 :]):
            continue
        value = value if equals else arguments[place + 1]
        others = arguments[:place] + arguments[place + (1 if equals else 2) :]
        if value.lstrip().startswith("{"):
            return client_settings.checked(value), others
        if not Path(value).is_file():
            raise CmhError(f"{value} is not a file")
        return client_settings.read(Path(value)), others
    return client_settings.NO_SETTINGS, arguments
