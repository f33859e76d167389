"""The one file that knows where this machine's copy of the product is."""

import os
import shlex
import sys
from importlib.resources import files as package_files
from pathlib import Path

from claude_mem_hooks import files, paths

_LONGEST_SHEBANG = 127


def script(python: str = sys.executable) -> bytes:
    start = f"#!{python} -IS"
    if len(os.fsencode(start)) > _LONGEST_SHEBANG or len(start.split()) > 2:
        # A shebang cannot hold this path. The next line is a command to sh and a string to Python.
        start = f"#!/bin/sh\n'''exec' {shlex.quote(python)} -IS \"$0\" \"$@\"\n'''"
    home = ascii(str(Path(files.__file__).parent.parent))
    body = package_files("claude_mem_hooks").joinpath("hooks", "launcher.py").read_text()
    return os.fsencode(f"{start}\nimport sys; sys.path.append({home})\n{body}")


def write() -> bool:
    """Returns whether it changed."""
    path = paths.launcher()
    if os.access(path, os.X_OK) and path.read_bytes() == script():
        return False
    files.write_atomically(path, script(), mode=0o755)
    return True
