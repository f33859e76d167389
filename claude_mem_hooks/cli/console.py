"""Printing for people and for programs, and asking."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

    from claude_mem_hooks.config import Loaded
    from claude_mem_hooks.memory import Memory

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
MOST_LISTED = 20
_NARROWEST_TITLE = 24


def open_memory() -> "Memory":
    from claude_mem_hooks.memory import Memory

    return Memory()


def settings_here() -> "Loaded":
    """Without opening the state, which a wrong `storage_root` would prevent."""
    from claude_mem_hooks import config
    from claude_mem_hooks.project import find_checkout

    checkout = find_checkout(".")
    return config.load(checkout.config_file() if checkout else None)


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
    room = max(shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths), _NARROWEST_TITLE)
    may_cut = ends_in_title and sys.stdout.isatty()
    for *leading, last in cells:
        if may_cut and cell_len(last) > room:
            last = set_cell_size(last, room - 1) + "…"
        print("  ".join([*map(set_cell_size, leading, widths), last]).rstrip())


def confirm(question: str, *, yes: bool) -> bool:
    if yes:
        return True
    sys.stdout.flush()  # what the question is about comes first, in a pipe too
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:
        if sys.stdin.isatty():
            raise
        warn("")
        raise CmhError("nothing was done; add --yes to confirm") from None


def confirm_or_abort(question: str, *, yes: bool) -> None:
    if not confirm(question, yes=yes):
        raise typer.Abort


def progress() -> "Progress":
    """A progress bar on stderr, shown only in a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())


def chosen_bucket(option: str) -> str:
    """Outside a project, a named tmux session stands for the option."""
    if option or "TMUX" not in os.environ or not shutil.which("tmux"):
        return option
    import re
    import subprocess

    from claude_mem_hooks.project import find_checkout

    if find_checkout("."):
        return ""
    asked = subprocess.run(
        ["tmux", "-u", "display-message", "-p", "#S"], capture_output=True, check=False
    )
    name = re.sub(r"[^\w-]+", "-", asked.stdout.decode(errors="ignore")).strip("-")[:60]
    return "" if name.isdigit() else name


def complete_id(incomplete: str) -> list[str]:
    from claude_mem_hooks.daemon import client

    try:
        cards = client.call("cards", seconds=5, filter={"status": "all"}, limit=None)
    except CmhError:  # it would be printed into the line that is being typed
        return []
    return [card["id"] for card in cards if card["id"].startswith(incomplete)]


_ID = typer.Argument(
    metavar="ID", help="A card's id or path, or the end of its id.", autocompletion=complete_id
)
CardId = Annotated[str, _ID]
CardIds = Annotated[list[str] | None, _ID]
