"""`cmh share`: the walk through the drafts."""

import os
import sys
import termios
import tty
from typing import TYPE_CHECKING, Annotated

import typer

from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.changing import open_in_editor, print_forgotten
from claude_mem_hooks.cli.console import CardIds, open_memory, say
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import plural

if TYPE_CHECKING:
    from claude_mem_hooks.memory import Memory
    from claude_mem_hooks.views import CardInfo

app = typer.Typer()
_QUESTION = "[s]hare  [e]dit  [k]eep private  [d]rop  [n]ext  [q]uit: "


@app.command()
def share(
    ids: CardIds = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Keep these drafts private, and do not offer them again.")
    ] = False,
    drop: Annotated[bool, typer.Option("--drop", help="Forget these drafts.")] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Share all drafts but the session summaries.")
    ] = False,
) -> None:
    """Walk through your drafts: share, edit, keep private or drop. With an ID, share that one."""
    if (keep or drop) and (not ids or (keep and drop)):
        raise CmhError("give --keep or --drop, with the ids of the drafts")
    memory = open_memory()
    if keep:
        memory.keep_private(*ids or ())
        say(f"{plural(len(ids or ()), 'draft')} kept private.")
    elif drop:
        print_forgotten(memory.drop(*ids or ()))
    elif ids or yes:
        names = ids or [card.id for card in memory.drafts()]
        memory.share(*names)
        _report(len(names))
    else:
        _walk(memory)


def _walk(memory: "Memory") -> None:
    drafts, shared = memory.drafts(), 0
    if not drafts:
        say("No drafts to go through.")
        return
    for number, draft in enumerate(drafts, 1):
        key = _decide(memory, draft.id, f"{number}/{len(drafts)}")
        shared += key == "s"
        if key == "q":
            break
        if not key:
            _list_the_rest(memory, drafts[number:])
            break
    if shared:
        _report(shared)


def _decide(memory: "Memory", id: str, position: str) -> str:
    """Returns the key that ended it; none when there is nobody to ask."""
    _print_draft(memory, id, position)
    while (key := _read_key()) == "e":
        try:
            open_in_editor(memory, memory.card(id).path)
        except CmhError as error:
            console.warn(str(error))
        _print_draft(memory, id, position)
    if action := {"s": memory.share, "k": memory.keep_private, "d": memory.drop}.get(key):
        action(id)
    return key


def _print_draft(memory: "Memory", id: str, position: str) -> None:
    """The whole file, since all of it would reach the team."""
    say(f"\n{position}  {id}\n{memory.read(id).text.strip()}")
    for other in memory.show(id).neighbours:
        if other.relation == "supersedes":
            say(f"It replaces {other.id}: {other.title}")


def _read_key() -> str:
    sys.stdout.flush()
    print(_QUESTION, end="", file=sys.stderr, flush=True)
    read = _keystroke if sys.stdin.isatty() else sys.stdin.readline
    while (typed := read()) and typed.strip().lower()[:1] not in tuple("sekdnq"):
        pass
    console.warn(key := typed.strip().lower()[:1])
    return key


def _keystroke() -> str:
    """With no Enter. Unlike `typer.getchar`, it does not throw away a key that came early."""
    before = termios.tcgetattr(0)
    try:
        tty.setcbreak(0, termios.TCSANOW)
        return os.read(0, 1).decode("latin_1").replace("\x04", "q")
    finally:
        termios.tcsetattr(0, termios.TCSANOW, before)


def _list_the_rest(memory: "Memory", drafts: "list[CardInfo]") -> None:
    for draft in drafts:
        _print_draft(memory, draft.id, "also")
    say("\nAdd an ID to share that draft, --yes to share all, or --keep ID or --drop ID.")


def _report(count: int) -> None:
    shared = f"Shared {plural(count, 'card')}. `git add .memory` and commit, and your team has it."
    say(shared if count else "No drafts to share.")
