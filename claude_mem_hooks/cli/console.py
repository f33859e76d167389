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
    from claude_mem_hooks.memory import Memory

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
_NARROWEST_LAST_COLUMN = 24


def open_memory() -> "Memory":
    from claude_mem_hooks.memory import Memory

    return Memory()


def say(text: str) -> None:
    """Cards come from other people, so their escape sequences never reach the terminal."""
    print(printable(text))


def print_json(value: Any) -> None:
    def plain(struct: object) -> Any:
        import msgspec

        return msgspec.to_builtins(struct)

    ascii_only = sys.stdout.encoding.lower() != "utf-8"
    print(json.dumps(value, ensure_ascii=ascii_only, indent=2, default=plain))


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Aligned by terminal cells, of which a Chinese character takes two."""
    from rich.cells import cell_len, set_cell_size

    cells = [[" ".join(printable(str(cell)).split()) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)][:-1]
    room = max(
        shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths), _NARROWEST_LAST_COLUMN
    )
    for *leading, last in cells:
        if sys.stdout.isatty() and cell_len(last) > room:
            last = set_cell_size(last, room - 1) + "…"
        print("  ".join([*map(set_cell_size, leading, widths), last]).rstrip())


def confirm(question: str, *, yes: bool) -> bool:
    if yes:
        return True
    try:
        return typer.confirm(question, err=True)
    except typer.Abort:
        if sys.stdin.isatty():
            raise
        raise CmhError("nothing was done, as there is nobody to ask; add --yes") from None


def progress() -> Any:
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

    from claude_mem_hooks.checkout import find

    if find("."):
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


CardId = Annotated[str, typer.Argument(metavar="ID", autocompletion=complete_id)]
CardIds = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", autocompletion=complete_id)]
