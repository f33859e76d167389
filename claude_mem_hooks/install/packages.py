"""Fills the environment that `install.sh` has made, with all that has wheels for this machine.

It is run by its path, from the root of a clone and before anything is installed, so it uses the
standard library only.
"""

import compileall
import itertools
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import threading
import time
import tomllib
from pathlib import Path

# jieba is published as source only, and is pure Python.
WHEELS_ONLY = ("--only-binary", ":all:", "--no-binary", "jieba")
_PROGRESS_SECONDS = 10


def requirements(pyproject: Path) -> dict[str, list[str]]:
    """By part, without markers: those only predict what has wheels, and here each part is tried."""
    project = tomllib.loads(pyproject.read_text(encoding="utf-8"))
    parts = project["tool"]["claude-mem-hooks"]["parts"]
    part_of = {name: part for part, names in parts.items() for name in names}
    found: dict[str, list[str]] = {}
    for line in project["project"]["dependencies"]:
        name = re.split(r"[^\w-]", line)[0]
        found.setdefault(part_of.get(name, "core"), []).append(line.partition(";")[0])
    return found


def _install(*arguments: str, may_fail: bool = False) -> bool:
    """Bytecode is left to the first import: most of it would never be used."""
    if shutil.which("uv"):
        command = ["uv", "pip", "install", "--python", sys.executable]
        command += ["--reinstall-package", "claude-mem-hooks"]
    else:
        command = [sys.executable, "-I", "-m", "pip", "install", "--no-compile", "--use-pep517"]
        command += ["--disable-pip-version-check", "--no-warn-conflicts"]
    done = subprocess.run([*command, "--quiet", *arguments], capture_output=may_fail, check=False)
    return done.returncode == 0


def _install_core(parts: dict[str, list[str]]) -> bool:
    print("Installing the program.", flush=True)
    has_libraries = (
        _install(*WHEELS_ONLY, *parts["core"], *parts["compiled"], may_fail=True)
        or _install(*WHEELS_ONLY, *parts["core"], *parts["pure"], may_fail=True)
        or _install(*parts["core"], *parts["pure"])
    )
    return has_libraries and _install("--no-deps", ".")


def _install_optional(name: str, wanted: list[str], otherwise: str) -> None:
    print(f"Installing {name}.", flush=True)
    if not _install(*WHEELS_ONLY, *wanted):
        print(f"Going on without {name}, for the reason above. {otherwise}", flush=True)


def _is_semantic_off() -> bool:
    command = [sys.executable, "-I", str(Path(sys.executable).with_name("cmh")), "config", "get"]
    done = subprocess.run([*command, "semantic"], capture_output=True, cwd="/", check=False)
    return done.stdout.strip() == b"false"


def _show_progress() -> None:
    for seconds in itertools.count(_PROGRESS_SECONDS, _PROGRESS_SECONDS):
        time.sleep(_PROGRESS_SECONDS)
        os.write(1, f"  still installing ({seconds} s)\n".encode())


def main(options: list[str]) -> int:
    threading.Thread(target=_show_progress, daemon=True).start()
    parts = requirements(Path("pyproject.toml"))
    if not _install_core(parts):
        return 1
    compileall.compile_dir(Path(sysconfig.get_path("purelib"), "claude_mem_hooks"), quiet=2)
    _install_optional("the MCP server", parts["mcp"], "All else works.")
    if "--no-semantic" not in options and not _is_semantic_off():
        _install_optional("the embedding runtime", parts["semantic"], "Recall works by keywords.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
