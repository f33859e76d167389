"""Commands that change memory."""

import os
import shlex
import subprocess
import sys
from typing import TYPE_CHECKING, Annotated, Any

import typer

from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import AsJson, CardId, CardIds, Yes, open_memory, print_json, say
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import plural

if TYPE_CHECKING:
    from claude_mem_hooks.memory import Memory
    from claude_mem_hooks.project import Checkout
    from claude_mem_hooks.views import Finding, Forgotten, Remembered

app = typer.Typer()
Repeated = list[str] | None


@app.command()
def remember(
    text: Annotated[
        list[str], typer.Argument(metavar="TEXT", help="The card's text; - reads it from stdin.")
    ],
    type: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="decision, constraint, gotcha, fact, preference, goal or todo."
        ),
    ] = "",
    tag: Annotated[Repeated, typer.Option(metavar="NAME", help="A tag; may be repeated.")] = None,
    file: Annotated[
        Repeated, typer.Option(metavar="PATH", help="A file that it concerns; may be repeated.")
    ] = None,
    entity: Annotated[
        Repeated,
        typer.Option(metavar="NAME", help="An identifier that it concerns; may be repeated."),
    ] = None,
    key: Annotated[
        str, typer.Option(metavar="NAME", help="Its subject. The newest card on a subject holds.")
    ] = "",
    scope: Annotated[
        str, typer.Option(metavar="DIR", help="The folder of a monorepo that it holds in.")
    ] = "",
    supersedes: Annotated[
        Repeated, typer.Option(metavar="ID", help="A card that it replaces; may be repeated.")
    ] = None,
    importance: Annotated[
        int, typer.Option(metavar="N", min=1, max=5, help="How much it matters.")
    ] = 3,
    ttl: Annotated[
        int, typer.Option(metavar="DAYS", min=0, help="Days until it expires; 0 means never.")
    ] = 0,
    pinned: Annotated[
        bool, typer.Option("--pinned", "--pin", help="Give it to every session.")
    ] = False,
    personal: Annotated[
        bool, typer.Option("--personal", help="Yours, in every project; never in Git.")
    ] = False,
    bucket: Annotated[
        str, typer.Option(metavar="NAME", help="Make it personal, in this bucket: work, temp, ...")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Write a card."""

    memory = open_memory()
    checkout = memory.workspace.checkout
    card_type: Any = type or None
    done = memory.remember(
        _read_stdin() if text == ["-"] else " ".join(text),
        type=card_type,
        tags=tag or (),
        files=[_from_root(checkout, path) for path in file or ()],
        entities=entity or (),
        key=key,
        scope=_scope(checkout, scope),
        supersedes=supersedes or (),
        importance=importance,
        ttl=ttl,
        pinned=pinned,
        personal=personal,
        bucket=bucket if personal else console.chosen_bucket(bucket),
    )
    if as_json:
        print_json(done)
    else:
        _print_remembered(done)


def _read_stdin() -> str:
    from claude_mem_hooks import files
    from claude_mem_hooks.cards.store import MAX_CARD_BYTES

    if len(data := sys.stdin.buffer.read(MAX_CARD_BYTES + 1)) > MAX_CARD_BYTES:
        raise CmhError("a card cannot be larger than 1 MB")
    return files.decode(data)


def _from_root(checkout: "Checkout | None", path: str) -> str:
    """A path is taken from this folder where it exists, and otherwise from the repo's root."""
    if checkout and os.path.exists(path):
        return checkout.relative(os.path.abspath(path)) or path
    return path


def _scope(checkout: "Checkout | None", folder: str) -> str:
    scope = checkout.relative(_from_root(checkout, folder)) if checkout else folder
    if scope is None:
        raise CmhError(f"the scope {folder} lies outside the project")
    return "" if scope == "." else scope


def _print_remembered(done: "Remembered") -> None:
    say(f"{'Already known' if done.known else 'Remembered'}: {done.card.path}")
    for old in done.supersedes:
        say(f"It supersedes {old}.")
    for other in done.similar:
        say(f"A similar card stays: {other.id} ({other.title})")
    if done.similar:
        old = done.similar[0].id
        say(f"If that no longer holds: cmh edit {done.card.id} --set supersedes={old}")
    if done.redacted:
        say("A secret in it was redacted.")


@app.command()
def edit(
    id: CardId,
    assignments: Annotated[
        Repeated,
        typer.Option("--set", metavar="FIELD=VALUE", help="Change one field, without an editor."),
    ] = None,
) -> None:
    """Open a card in $EDITOR, or change single fields."""
    memory = open_memory()
    if assignments:
        say(f"Changed {memory.update(id, dict(map(_field, assignments))).path}")
    else:
        open_in_editor(memory, memory.card(id).path)


def _field(assignment: str) -> tuple[str, object]:
    from claude_mem_hooks import yaml_text

    name, equals, value = assignment.partition("=")
    if not (name and equals):
        raise CmhError("--set takes FIELD=VALUE, such as --set status=archived")
    return name, yaml_text.load_value(value)


def open_in_editor(memory: "Memory", path: str) -> None:
    chosen = os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not chosen and not sys.stdin.isatty():
        raise CmhError(f"there is no terminal for an editor; use --set, or change {path}")
    editor = chosen or "vi"
    if subprocess.run(f"{editor} {shlex.quote(path)}", shell=True, check=False).returncode:
        raise CmhError(f"the editor `{editor}` failed")
    for shelf, name, problem in memory.index().problems():
        if str(shelf.root / name) == path:
            raise CmhError(f"{path}: line {problem.line}: {problem.text}")


@app.command()
def forget(
    ids: CardIds = None,
    about: Annotated[str, typer.Option(metavar="WORDS", help="The cards on this subject.")] = "",
    session: Annotated[str, typer.Option(metavar="ID", help="A session's cards and log.")] = "",
    before: Annotated[
        str, typer.Option(metavar="DATE", help="Cards and logs from before this date.")
    ] = "",
    everything: Annotated[
        bool, typer.Option("--all", help="All of this project's cards and logs.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete cards and their traces. Outside a project, --before and --all mean personal cards."""

    def agreed(going: "Forgotten") -> bool:
        show = console.warn if as_json else say
        for path in going.files[: console.MOST_LISTED]:
            show(path)
        if len(going.files) > console.MOST_LISTED:
            show("…")
        for card in going.edited:
            show(f"(its mention in {card})")
        what = (
            f"{plural(len(going.files), 'file')} and text in {plural(going.turns, 'logged turn')}"
        )
        console.confirm_or_abort(f"Delete {what}?", yes=yes or not (going.files or going.turns))
        return True

    gone = open_memory().forget(
        *ids or (), session=session, before=before, about=about, all=everything, confirm=agreed
    )
    if as_json:
        print_json(gone)
    else:
        print_forgotten(gone)


def print_forgotten(gone: "Forgotten") -> None:
    say(
        f"Forgot {plural(len(gone.cards), 'card')} and text in {plural(gone.turns, 'logged turn')}."
    )
    if gone.in_git:
        say(
            f"Git history still holds {plural(len(gone.in_git), 'card')}, as do other branches "
            "and clones. Commit the deletion; only rewriting history removes the text."
        )
    for card in gone.revived:
        say(f"{card} is no longer superseded, and holds again.")
    for source in gone.still_logged:
        say(f"The rest of its session's log is kept: `cmh forget --session {source}` removes it.")
    if gone.turns or gone.still_logged:
        say("Claude Code's own transcripts are not touched.")


@app.command()
def review(
    apply: Annotated[
        bool, typer.Option("--apply", help="Make the changes, asking for each.")
    ] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit 1 on a fault in the shared cards; calls no model.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Check the cards. Finds duplicates, clashes, secrets, and stale, expired or pending cards."""

    def agreed(finding: "Finding") -> bool:
        if not as_json:
            _print_findings([finding])
        return console.confirm("Apply?", yes=yes)

    findings = open_memory().review(apply=agreed if apply else False, use_model=not check)
    left = [f for f in findings if not f.applied and (f.blocking or not check)]
    if as_json:
        print_json(left if check else findings)
    elif apply:
        _print_findings([finding for finding in left if not finding.diff])  # the rest were shown
        applied = sum(finding.applied for finding in findings)
        say(f"Applied {applied}. {plural(len(left), 'finding')} left.")
    else:
        _print_findings(left)
        hint = " `cmh review --apply` makes the changes." if any(f.diff for f in left) else ""
        say(f"{plural(len(left), 'finding')}.{hint}")
    raise typer.Exit(1 if check and left else 0)


def _print_findings(findings: "list[Finding]") -> None:
    for finding in findings:
        say(f"{finding.kind}: {', '.join(finding.cards)}\n  {finding.text}\n{finding.diff}")


@app.command()
def approve(id: CardId) -> None:
    """Put a pending card into recall."""
    say(f"Approved: {open_memory().approve(id).path}")


@app.command()
def mute(
    id: CardId, undo: Annotated[bool, typer.Option("--undo", help="Recall it again.")] = False
) -> None:
    """Hide a card from yourself, without changing its file."""
    card = open_memory().mute(id, muted=not undo)
    say(f"{card.id} is {'muted' if card.muted else 'recalled again'}.")
