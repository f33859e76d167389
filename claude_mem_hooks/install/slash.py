"""The plugin's slash commands.

A hook hands them over as JSON and shows the answer in place of a turn, so what the user typed
meets no shell, and no model can reword it.
"""

import os
import re
import subprocess
import sys

import msgspec

from claude_mem_hooks import config, files
from claude_mem_hooks.errors import EXPECTED, CmhError, cause_of

# `cmh` for the plugin, which cannot count on PATH.
CMH_SCRIPT = "import sys\nsys.argv[0] = 'cmh'\nfrom claude_mem_hooks.cli import main\nmain()\n"
_REMEMBER_OPTIONS = re.compile(r"(?:--(?:personal|pinned)\s+)*")
_USAGE = {
    "remember": "[--personal] [--pinned] TEXT",
    "search": "QUERY",
    "forget": "ID... or a description [--yes]",
}


class Invocation(msgspec.Struct):
    command_name: str
    command_args: str = ""


def answer(payload: bytes) -> dict[str, object]:
    try:
        typed = msgspec.json.decode(payload, type=Invocation)
        output = _run(typed.command_name.removeprefix("mem-hooks:"), typed.command_args.strip())
    except (*EXPECTED, ValueError, msgspec.DecodeError) as error:
        output = cause_of(error)
    return {"continue": False, "stopReason": f"answered without the model.\n{output.strip()}"}


def _run(name: str, text: str) -> str:
    if name in _USAGE and not text:
        raise CmhError(f"Usage: /mem-hooks:{name} {_USAGE[name]}")
    match name:
        case "setup":
            return _set_up(text)
        case "remember":
            words = _REMEMBER_OPTIONS.sub("", text, count=1)
            return _cmh("remember", *text.removesuffix(words).split(), "-", stdin=words)
        case "search":
            return _cmh("search", "--", text)
        case "forget":
            return _forget(text.split())
        case "share":
            return _cmh("share", *text.split())
        case "why":
            return _cmh("why")
    raise CmhError(f"/mem-hooks:{name} is newer than the installed program; try again in a minute")


def _forget(words: list[str]) -> str:
    """Words that do not all name cards are a description."""
    from claude_mem_hooks.memory import Memory

    names = [word for word in words if word not in ("--yes", "-y")]
    memory = Memory(os.environ.get("CLAUDE_PROJECT_DIR"))
    if all(map(memory.has_card, names)) or names[0].startswith("--"):
        return _cmh("forget", *words)
    options = ["--yes"] if names != words else []
    return _cmh("forget", f"--about={' '.join(names)}", *options)


def _set_up(distiller: str) -> str:
    if distiller:
        config.store(files.user_config(), "distiller", distiller)
    chosen = config.load().settings.distiller
    choose = f"{config.DISTILLERS}\n/mem-hooks:setup auto turns it on; until then it is local."
    return _cmh("init") + (f"Distiller: {chosen}." if chosen else choose)


def _cmh(*arguments: str, stdin: str = "") -> str:
    """What the command prints. With no terminal to ask in, it deletes only when given --yes."""
    done = subprocess.run(
        [sys.executable, "-EP", "-X", "utf8", "-c", CMH_SCRIPT, *arguments],
        cwd=os.environ.get("CLAUDE_PROJECT_DIR"),
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    error = done.stderr.strip().rpartition("\n")[2] if done.returncode else ""
    return f"{done.stdout.strip()}\n{error}"
