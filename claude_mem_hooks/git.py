"""Read-only questions to Git. Seldom on the prompt path."""

import os
import subprocess
from pathlib import Path

_TIMEOUT_SECONDS = 60
# A larger file is data, and counts as binary in a diff.
_OPTIONS = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.bigFileThreshold=2m")


def ask(root: Path, *arguments: str, stdin: str = "") -> str | None:
    """Git's output, or None when it says no or is not there."""
    environment = {name: value for name, value in os.environ.items() if name[:4] != "GIT_"}
    try:
        done = subprocess.run(
            ["git", *_OPTIONS, "-C", root, *arguments],
            input=os.fsencode(stdin),
            capture_output=True,
            env=environment,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, ValueError, subprocess.SubprocessError):  # ValueError: a NUL in a name
        return None
    return os.fsdecode(done.stdout)


def names(root: Path, command: str, *arguments: str, stdin: str = "") -> list[str]:
    """The paths that a command lists."""
    listed = (ask(root, command, "-z", *arguments, stdin=stdin) or "").split("\0")
    return [name for field in listed if (name := field.strip("\n"))]


def tip(root: Path, branch: str) -> str:
    """The short hash of a branch's last commit; empty when there is no such branch."""
    return (ask(root, "rev-parse", "--verify", "--short", f"refs/heads/{branch}") or "").strip()


def may_track(root: Path, path: Path) -> bool:
    """True also when Git cannot say, since the callers then leave the file alone."""
    return ask(root, "ls-files", "--", f":(literal){path}") != ""
