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
from claude_mem_hooks.text import plural, printable

if TYPE_CHECKING:
    from claude_mem_hooks.views import Finding, Forgotten

app = typer.Typer()
_MOST_LISTED = 20


@app.command()
def remember(
    text: Annotated[list[str], typer.Argument(help="The card's text; - reads it from stdin.")],
    type: Annotated[
        str, typer.Option(help="decision, constraint, gotcha, fact, preference, goal or todo.")
    ] = "",
    tag: Annotated[list[str] | None, typer.Option(help="A tag; may be repeated.")] = None,
    file: Annotated[
        list[str] | None, typer.Option(help="A file that it concerns; may be repeated.")
    ] = None,
    entity: Annotated[
        list[str] | None, typer.Option(help="An identifier that it concerns; may be repeated.")
    ] = None,
    key: Annotated[str, typer.Option(help="Its subject. The newest card on a subject holds.")] = "",
    scope: Annotated[str, typer.Option(help="The folder of a monorepo that it holds in.")] = "",
    supersedes: Annotated[list[str] | None, typer.Option(help="A card that it replaces.")] = None,
    importance: Annotated[int, typer.Option(min=1, max=5, help="From 1 to 5.")] = 3,
    ttl: Annotated[int, typer.Option(min=0, help="Days until it expires.")] = 0,
    pinned: Annotated[
        bool, typer.Option("--pinned", "--pin", help="Give it to every session.")
    ] = False,
    personal: Annotated[
        bool, typer.Option("--personal", help="Yours, in every project; never in Git.")
    ] = False,
    bucket: Annotated[
        str, typer.Option(help="A bucket of personal cards: work, writing, temp, ...")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Write a card."""
    from claude_mem_hooks import files

    memory = open_memory()
    checkout = memory.workspace.checkout
    # A path is taken from this folder where it exists, and otherwise from the repo's root.
    cited = [
        (checkout and os.path.exists(p) and checkout.relative(os.path.abspath(p))) or p
        for p in file or []
    ]
    card_type: Any = type or None
    done = memory.remember(
        files.decode(sys.stdin.buffer.read()) if text == ["-"] else " ".join(text),
        type=card_type,
        tags=tag or (),
        files=cited,
        entities=entity or (),
        key=key,
        scope=scope,
        supersedes=supersedes or (),
        importance=importance,
        ttl=ttl,
        pinned=pinned,
        personal=personal,
        bucket=bucket if personal else console.chosen_bucket(bucket),
    )
    if as_json:
        print_json(done)
        return
    say(f"{'Already known' if done.known else 'Remembered'}: {done.card.path}")
    for old in done.supersedes:
        say(f"It supersedes {old}.")
    if done.redacted:
        say("A secret in it was redacted.")


@app.command()
def edit(
    id: CardId,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FIELD=VALUE", help="Change one field, without an editor."),
    ] = None,
) -> None:
    """Open a card in $EDITOR, or change single fields."""
    from claude_mem_hooks import yaml_text

    memory = open_memory()
    if assignments:
        if not all("=" in assignment for assignment in assignments):
            raise CmhError("--set takes FIELD=VALUE, such as --set status=archived")
        pairs = (assignment.split("=", 1) for assignment in assignments)
        fields = {name: yaml_text.load_value(value) for name, value in pairs}
        say(f"Changed {memory.update(id, fields).path}")
        return
    path = memory.card(id).path
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    if subprocess.run(f"{editor} {shlex.quote(path)}", shell=True, check=False).returncode:
        raise CmhError(f"the editor `{editor}` failed")
    for shelf, name, problem in memory.index().problems():
        if str(shelf.root / name) == path:
            raise CmhError(f"{path}: line {problem.line}: {problem.text}")


@app.command()
def forget(
    ids: CardIds = None,
    session: Annotated[str, typer.Option(help="A session's cards and log.")] = "",
    before: Annotated[str, typer.Option(help="Cards and logs from before this date.")] = "",
    everything: Annotated[
        bool, typer.Option("--all", help="All of this project's cards and logs.")
    ] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete cards and their traces. Outside a project, --before and --all mean personal cards."""

    def agreed(going: "Forgotten") -> bool:
        for line in [*going.files[:_MOST_LISTED], *["…"] * (len(going.files) > _MOST_LISTED)]:
            typer.echo(printable(line), err=as_json)
        what = f"{plural(len(going.files), 'file')} and {plural(going.turns, 'logged turn')}"
        if not console.confirm(f"Delete {what}?", yes=yes or not (going.files or going.turns)):
            raise typer.Abort
        return True

    gone = open_memory().forget(
        *ids or (), session=session, before=before, all=everything, confirm=agreed
    )
    if as_json:
        print_json(gone)
        return
    say(f"Forgot {plural(len(gone.cards), 'card')} and {plural(gone.turns, 'logged turn')}.")
    if gone.in_git:
        say(
            f"Git history still holds {plural(len(gone.in_git), 'card')}, as do other branches "
            "and clones. Commit the deletion; only rewriting history removes the text."
        )
    for card in gone.revived:
        say(f"{card} is no longer superseded, and holds again.")
    for source in gone.still_logged:
        say(f"Its session's log is kept: `cmh forget --session {source}` removes that too.")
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
    """Find duplicates, contradictions, secrets, and stale, expired or pending cards."""

    def agreed(finding: "Finding") -> bool:
        if not as_json:
            _print_finding(finding)
        return console.confirm("Apply?", yes=yes)

    findings = open_memory().review(apply=agreed if apply else False, use_model=not check)
    left = [f for f in findings if not f.applied and (f.blocking or not check)]
    if as_json:
        print_json(left if check else findings)
    else:
        for finding in left:
            if not (apply and finding.diff):
                _print_finding(finding)
        applied = f"Applied {sum(finding.applied for finding in findings)}. " if apply else ""
        hint = " `cmh review --apply` makes the changes." * (
            not apply and any(f.diff for f in left)
        )
        say(f"{applied}{plural(len(left), 'finding')}{' left' * apply}.{hint}")
    raise typer.Exit(int(check and bool(left)))


def _print_finding(finding: "Finding") -> None:
    say(f"{finding.kind}: {', '.join(finding.cards)}\n  {finding.text}\n{finding.diff}")


@app.command()
def approve(id: CardId) -> None:
    """Put a pending card into recall."""
    say(f"Approved: {open_memory().approve(id).path}")


@app.command()
def share(ids: CardIds = None, yes: Yes = False) -> None:
    """Move private cards into .memory/; with no ID, all of them."""
    memory = open_memory()
    with memory.browser() as browser:
        named = [browser.describe(browser.find(id)) for id in ids or ()]
    cards = named or memory.private_cards()
    if not cards:
        say("No private cards.")
        return
    console.print_table((card.id, card.title) for card in cards)
    if console.confirm(f"Move {plural(len(cards), 'card')} into .memory/?", yes=yes or bool(ids)):
        memory.share(*(card.id for card in cards))
        say(f"Shared {plural(len(cards), 'card')}. Commit them to give them to your team.")


@app.command()
def mute(
    id: CardId, undo: Annotated[bool, typer.Option("--undo", help="Recall it again.")] = False
) -> None:
    """Hide a card from yourself, without changing its file."""
    card = open_memory().mute(id, muted=not undo)
    say(f"{card.id} is {'muted' if card.muted else 'recalled again'}.")
