"""What all commands share: declaring options, printing, and asking."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import typer

from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from claude_mem_hooks.memory import Memory

_MIN_TITLE_CELLS = 24
_BLAS_THREADS = "OPENBLAS_NUM_THREADS"


def flag(names: str, help: str) -> Any:
    return typer.Option(False, *names.split(), help=help)


def option(usage: str, help: str, default: object = "", **limits: Any) -> Any:
    """`usage` is the option's names, then a word for its value: `--limit -n N`."""
    *names, value = usage.split()
    return typer.Option(default, *names, metavar=value, help=help, **limits)


def repeated(usage: str, help: str) -> Any:
    return option(usage, f"{help}; may be repeated.", [])


def argument(name: str, help: str | None = None, default: object = ...) -> Any:
    """Without a default it is required."""
    return typer.Argument(default, metavar=name, help=help)


def _complete_id(incomplete: str) -> list[str]:
    try:
        cards = client.call("cards", seconds=5, filter={"status": "all"}, limit=None)
    except CmhError:  # it would be printed into the line that is being typed
        return []
    return [card["id"] for card in cards if card["id"].startswith(incomplete)]


_ID_HELP = "A card's id or path, or the end of its id."
ID = typer.Argument(metavar="ID", help=_ID_HELP, autocompletion=_complete_id)
IDS = typer.Argument([], metavar="ID", help=_ID_HELP, autocompletion=_complete_id)
JSON = flag("--json", "Print JSON.")
YES = flag("--yes -y", "Do not ask.")


def open_memory(project: str | os.PathLike[str] | None = None) -> "Memory":
    # As numpy loads, OpenBLAS starts a thread for each core, and each spins for 0.1 s.
    limit = {} if _BLAS_THREADS in os.environ else {_BLAS_THREADS: "1"}
    os.environ.update(limit)
    from claude_mem_hooks.memory import Memory

    if limit:  # not for the editor or the `claude` that a command starts
        del os.environ[_BLAS_THREADS]
    return Memory(project)


def chosen_bucket(given: str) -> str:
    """Outside a project, the name of the tmux session is the default bucket."""
    from claude_mem_hooks.project import find_checkout

    if given or "TMUX" not in os.environ or not shutil.which("tmux") or find_checkout("."):
        return given
    asked = subprocess.run(["tmux", "-u", "display-message", "-p", "#S"], capture_output=True)
    name = re.sub(r"[^\w-]+", "-", asked.stdout.decode(errors="ignore")).strip("-")[:60]
    return "" if name.isdigit() else name


def say(text: str) -> None:
    """Cards come from other people, so their escape sequences never reach the terminal."""
    print(printable(text))


def warn(text: str) -> None:
    print(printable(text), file=sys.stderr)


def print_json(value: Any) -> None:
    def plain(struct: object) -> Any:
        import msgspec

        return msgspec.to_builtins(struct)

    ascii_only = sys.stdout.encoding.lower() != "utf-8"
    print(json.dumps(value, ensure_ascii=ascii_only, indent=2, default=plain))


def print_table(rows: Iterable[Sequence[object]], *, ends_in_title: bool = False) -> None:
    """Aligned by terminal cells, of which a Chinese character takes two. Only titles are cut."""
    from rich.cells import cell_len, set_cell_size

    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)][:-1]
    room = max(shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths), _MIN_TITLE_CELLS)
    may_cut = ends_in_title and sys.stdout.isatty()
    for *leading, last in cells:
        if may_cut and cell_len(last) > room:
            last = set_cell_size(last, room - 1) + "…"
        print("  ".join([*map(set_cell_size, leading, widths), last]).rstrip())


def progress() -> "Progress":
    """A progress bar on stderr, shown only in a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


def confirm(question: str, *, yes: bool) -> bool:
    sys.stdout.flush()  # what the question is about comes first, in a pipe too
    try:
        return yes or typer.confirm(question, err=True)
    except typer.Abort:
        if sys.stdin.isatty():
            raise
        warn("")
        raise CmhError("nothing was done; add --yes to confirm") from None


def confirm_or_abort(question: str, *, yes: bool) -> None:
    if not confirm(question, yes=yes):
        raise typer.Abort
