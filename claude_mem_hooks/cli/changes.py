"""Commands that change, share, import and export cards."""

import os
import shlex
import subprocess
import sys
import termios
import tty
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import AsJson, CardId, CardIds, Yes, open_memory, print_json, say
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import plural, shorten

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


if TYPE_CHECKING:
    from claude_mem_hooks.memory import Memory
    from claude_mem_hooks.views import CardInfo

sharing_app = typer.Typer()
_QUESTION = "[s]hare  [e]dit  [k]eep private  [d]rop  [n]ext  [q]uit: "


@sharing_app.command()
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


if TYPE_CHECKING:
    from claude_mem_hooks.views import ImportReport as Report
    from claude_mem_hooks.views import Skipped

exchanging_app = typer.Typer()


class Format(StrEnum):
    json = "json"
    markdown = "markdown"


@exchanging_app.command()
def export(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="PATH", help="A .json file or a new folder; with none, JSON is printed."
        ),
    ] = None,
    format: Annotated[Format | None, typer.Option(help="If not the one that PATH implies.")] = None,
    personal: Annotated[bool, typer.Option("--personal", help="Add your personal cards.")] = False,
    yes: Yes = False,
) -> None:
    """Write this project's cards as JSON or as Markdown files."""
    from claude_mem_hooks import files
    from claude_mem_hooks.importers.export import as_json, check_target, write_folder

    path = None if path == Path("-") else path
    if path:
        check_target(path, personal=personal)
    elif format is Format.markdown:
        raise CmhError("a Markdown export is a folder; name one")
    batch = open_memory().export_cards(personal=personal)
    _warn(batch.skipped)
    if path is None:
        sys.stdout.buffer.write(as_json(batch.records))
        return
    if format is Format.json or (format is None and path.suffix.lower() == ".json"):
        if path.exists() and not path.is_file():
            raise CmhError(f"{path} is not a file")
        console.confirm_or_abort(f"Replace {path}?", yes=yes or not path.exists())
        files.write_atomically(path.resolve(), as_json(batch.records), 0o600)
    else:
        write_folder(batch.records, path)
    say(f"Exported {_by_shelf([record.shelf for record in batch.records])} to {path}.")


@exchanging_app.command("import")
def import_(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH",
            help="An export (- for stdin), notes or ADRs, ~/.claude for its auto memory, "
            "or ~/.claude-mem.",
        ),
    ],
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show what would be imported; write nothing.")
    ] = False,
    personal: Annotated[
        bool, typer.Option("--personal", help="Make personal cards of everything.")
    ] = False,
    from_project: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A project in claude-mem's database, if not this one; may be repeated.",
        ),
    ] = None,
    all_projects: Annotated[
        bool, typer.Option("--all-projects", help="Every project in claude-mem's database.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Add cards from an export, notes, auto memory or claude-mem. No card is overwritten."""
    from claude_mem_hooks import importers

    memory = open_memory()
    with console.progress() as progress:
        reading = progress.add_task("Reading", total=None)
        batch = importers.read(memory, path, from_project or (), all_projects=all_projects)
        progress.remove_task(reading)
        report = memory.import_cards(
            batch,
            personal=personal,
            dry_run=dry_run,
            track=lambda items, step: progress.track(items, description=step),
        )
    if as_json:
        print_json(report)
    else:
        _print_report(report)
    if report.skipped and not (report.imported or report.known):
        raise typer.Exit(1)


def _print_report(report: "Report") -> None:
    _print_imported(report)
    for remark in report.remarks:
        say(remark)
    _warn(report.skipped)
    verb = "Would import" if report.dry_run else "Imported"
    counts = {
        "already here": report.known,
        "redacted": sum(card.redacted for card in report.imported),
        "skipped": len(report.skipped),
    }
    rest = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
    say(f"{verb} {_by_shelf([c.shelf for c in report.imported])} from {report.source}{rest}.")
    if any(card.outcome == "renamed" for card in report.imported):
        say("Where a different card had the name, both are kept. `cmh review` finds overlaps.")


def _print_imported(report: "Report") -> None:
    """A dry run is there to be read. Otherwise only the first rows and the unusual ones matter."""
    rows = [
        (f"{card.outcome}, redacted" if card.redacted else card.outcome, card.shelf, card.id)
        for number, card in enumerate(report.imported)
        if report.dry_run or number < console.MOST_LISTED or card.outcome != "new" or card.redacted
    ]
    console.print_table(rows)
    if len(rows) < len(report.imported):
        say("…")


def _by_shelf(stores: list[str]) -> str:
    counts = Counter(shelf for shelf in stores if shelf != "project")
    listed = ", ".join(f"{count:,} {shelf}" for shelf, count in counts.items())
    return plural(len(stores), "card") + (f" ({listed})" if listed else "")


def _warn(skipped: "Iterable[Skipped]") -> None:
    for each in skipped:
        console.warn(f"Skipped {shorten(each.record, 200)}: {shorten(each.reason, 300)}")


@exchanging_app.command()
def mcp() -> None:
    """Serve the cards to an MCP client over stdio."""
    from importlib.util import find_spec

    if not find_spec("mcp"):
        raise CmhError("the `mcp` package is not installed; run install.sh again to see why")
    from claude_mem_hooks.mcp import serve

    serve()
