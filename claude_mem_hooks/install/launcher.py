"""The files that know where this machine's copy of the product is."""

import json
import os
import shlex
import sys
from importlib.resources import files as package_files
from pathlib import Path

from claude_mem_hooks import files
from claude_mem_hooks.errors import CmhError

_LONGEST_SHEBANG = 127
# `cmh` for the plugin, which cannot count on PATH.
COMMAND = "import sys\nsys.argv[0] = 'cmh'\nfrom claude_mem_hooks.cli import main\nmain()\n"


def script(option: str, body: str, python: str = sys.executable) -> bytes:
    home = ascii(str(Path(files.__file__).parent.parent))
    code = f"import sys; sys.path.append({home})\n{body}"
    fits = len(os.fsencode(f"#!{python} {option}")) <= _LONGEST_SHEBANG
    if fits and python.isprintable() and " " not in python:
        return os.fsencode(f"#!{python} {option}\n{code}")
    return os.fsencode(f'#!/bin/sh\nexec {shlex.join([python, option, "-c", code])} "$@"\n')


def write() -> bool:
    """Returns whether the hooks ran another installation until now."""
    if not os.path.isabs(data := os.environ.get("XDG_DATA_HOME") or "/"):
        raise CmhError(f"XDG_DATA_HOME is `{data}`; the hooks need an absolute path there")
    body = package_files("claude_mem_hooks").joinpath("hooks", "launcher.py").read_text()
    (files.data_folder() / "plugin").mkdir(parents=True, exist_ok=True)  # for the gate's table
    files.write_atomically(notice_path(), _notice_if_broken())
    _write(files.launcher().with_name("cmh"), script("-EP", COMMAND))
    return _write(files.launcher(), script("-IS", body))


def notice_path() -> Path:
    return files.launcher().with_name("broken.json")


def _notice_if_broken() -> str:
    """What a session's start prints, with `cat`, when the launcher no longer runs."""
    by_script = Path(sys.prefix) == files.data_folder() / "venv"
    remedy = "run install.sh again" if by_script else "install it again, then run `cmh install`"
    message = (
        f"Memory is off: claude-mem-hooks or its Python has gone from {sys.prefix}. "
        f"To mend it, {remedy}. To end this notice, delete {files.launcher().parent}"
    )
    return json.dumps({"systemMessage": message}) + "\n"


def _write(path: Path, content: bytes) -> bool:
    if os.access(path, os.X_OK) and path.read_bytes() == content:
        return False
    files.write_atomically(path, content, mode=0o755)
    return True
