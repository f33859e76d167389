"""Commands that change, share, import and export cards."""

import os
import shlex
import subprocess
import sys
import termios
import tty
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import typer

from claude_mem_hooks import files
from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import ID, IDS, JSON, YES, argument, flag, option, repeated, say
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import plural, shorten

if TYPE_CHECKING:
    from claude_mem_hooks import views
    from claude_mem_hooks.memory import Memory
    from claude_mem_hooks.project import Checkout

_MAX_LISTED = 20
_SHARE_KEYS = "[s]hare  [e]dit  [k]eep private  [d]rop  [n]ext  [q]uit: "


def remember(
    text: list[str] = argument("TEXT", "The card's text; - reads it from stdin."),
    type: str = option(
        "--type NAME", "decision, constraint, gotcha, fact, preference, goal or todo."
    ),
    tags: list[str] = repeated("--tag NAME", "A tag"),
    paths: list[str] = repeated("--file PATH", "A file that it is about"),
    entities: list[str] = repeated("--entity NAME", "An identifier that it is about"),
    key: str = option("--key NAME", "Its subject. It replaces older cards with this key."),
    scope: str = option("--scope DIR", "The folder of a monorepo that it applies to."),
    supersedes: list[str] = repeated("--supersedes ID", "A card that it replaces"),
    importance: int = option("--importance N", "How much it matters.", 3, min=1, max=5),
    ttl: int = option("--ttl DAYS", "Days until it expires; 0 means never.", 0, min=0),
    pinned: bool = flag("--pinned --pin", "Give it to every session."),
    personal: bool = flag("--personal", "Yours, in every project; never in Git."),
    bucket: str = option("--bucket NAME", "Make it personal, in this bucket: work, temp, ..."),
    as_json: bool = JSON,
) -> None:
    """Write a card."""
    memory = console.open_memory()
    card_type: Any = type or None  # Memory checks it
    done = memory.remember(
        _read_stdin() if text == ["-"] else " ".join(text),
        type=card_type,
        tags=tags,
        files=[_from_root(memory.checkout, path) for path in paths],
        entities=entities,
        key=key,
        scope=_scope(memory.checkout, scope),
        supersedes=supersedes,
        importance=importance,
        ttl=ttl,
        pinned=pinned,
        personal=personal,
        bucket=bucket if personal else console.chosen_bucket(bucket),
    )
    (console.print_json if as_json else _print_remembered)(done)


def _read_stdin() -> str:
    from claude_mem_hooks.cards import MAX_CARD_BYTES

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


def _print_remembered(done: "views.Remembered") -> None:
    say(f"{'Already known' if done.known else 'Remembered'}: {done.card.path}")
    for old in done.supersedes:
        say(f"It supersedes {old}.")
    for other in done.similar:
        say(f"A similar card exists: {other.id} ({other.title})")
    if done.similar:
        say(f"To replace it: cmh edit {done.card.id} --set supersedes={done.similar[0].id}")
    if done.redacted:
        say("A secret in it was redacted.")


def edit(
    id: str = ID,
    assignments: list[str] = repeated("--set FIELD=VALUE", "Change a field, without an editor"),
) -> None:
    """Open a card in $EDITOR, or change single fields."""
    memory = console.open_memory()
    if assignments:
        say(f"Changed {memory.update(id, dict(map(_field, assignments))).path}")
    else:
        _open_in_editor(memory, id)


def _field(assignment: str) -> tuple[str, object]:
    from claude_mem_hooks import yaml_text

    name, equals, value = assignment.partition("=")
    if not (name and equals):
        raise CmhError("--set takes FIELD=VALUE, such as --set status=archived")
    return name, yaml_text.load_value(value)


def _open_in_editor(memory: "Memory", id: str) -> None:
    path, chosen = memory.card(id).path, os.environ.get("VISUAL") or os.environ.get("EDITOR")
    if not chosen and not sys.stdin.isatty():
        raise CmhError(f"there is no terminal for an editor; use --set, or change {path}")
    editor = chosen or "vi"
    if subprocess.run(f"{editor} {shlex.quote(path)}", shell=True).returncode:
        raise CmhError(f"the editor `{editor}` failed")
    for broken, problem in memory.problems():
        if str(broken) == path:
            raise CmhError(f"{path}: {problem}")


def forget(
    ids: list[str] = IDS,
    about: str = option("--about WORDS", "The cards on this subject."),
    session: str = option("--session ID", "A session's cards and log."),
    before: str = option("--before DATE", "Cards and logs from before this date."),
    everything: bool = flag("--all", "All of this project's cards and logs."),
    yes: bool = YES,
    as_json: bool = JSON,
) -> None:
    """Delete cards, and their text in the logs.

    Outside a project, --before and --all mean personal cards.
    """

    def confirm(going: "views.Forgotten") -> bool:
        lines = going.files[:_MAX_LISTED] + (["…"] if going.files[_MAX_LISTED:] else [])
        for line in lines + [f"(its mention in {card})" for card in going.edited]:
            (console.warn if as_json else say)(line)
        question = f"Delete {plural(len(going.files), 'file')}{_and_turns(going)}?"
        console.confirm_or_abort(question, yes=yes or not (going.files or going.turns))
        return True

    gone = console.open_memory().forget(
        *ids, session=session, before=before, about=about, all=everything, confirm=confirm
    )
    (console.print_json if as_json else _print_forgotten)(gone)


def _and_turns(gone: "views.Forgotten") -> str:
    return f" and text in {plural(gone.turns, 'logged turn')}" if gone.turns else ""


def _print_forgotten(gone: "views.Forgotten") -> None:
    say(f"Forgot {plural(len(gone.cards), 'card')}{_and_turns(gone)}.")
    if gone.in_git:
        say(
            f"Git history still holds {plural(len(gone.in_git), 'card')}, as do other branches "
            "and clones. Commit the deletion; only rewriting history removes the text."
        )
    for card in gone.revived:
        say(f"{card} is no longer superseded, and is recalled again.")
    for source in gone.still_logged:
        say(f"The rest of its session's log is kept: `cmh forget --session {source}` removes it.")
    if gone.turns or gone.still_logged:
        say("Claude Code's own transcripts are not touched.")


def review(
    apply: bool = flag("--apply", "Make the changes, asking for each."),
    check: bool = flag("--check", "Exit 1 on a problem in the shared cards; calls no model."),
    yes: bool = YES,
    as_json: bool = JSON,
) -> None:
    """Check the cards. Finds duplicates, conflicts, secrets, and stale, expired or pending ones."""

    def confirm(finding: "views.Finding") -> bool:
        if not as_json:
            _print_findings([finding])
        return console.confirm("Apply?", yes=yes)

    findings = console.open_memory().review(apply=apply and confirm, use_model=not check)
    left = [f for f in findings if not f.applied and (f.blocking or not check)]
    if as_json:
        console.print_json(left if check else findings)
    elif apply:
        _print_findings(finding for finding in left if not finding.diff)  # the rest were shown
        say(f"Applied {sum(f.applied for f in findings)}. {plural(len(left), 'finding')} left.")
    else:
        _print_findings(left)
        hint = " `cmh review --apply` makes the changes." if any(f.diff for f in left) else ""
        say(f"{plural(len(left), 'finding')}.{hint}")
    raise typer.Exit(1 if check and left else 0)


def _print_findings(findings: "Iterable[views.Finding]") -> None:
    for finding in findings:
        say(f"{finding.kind}: {', '.join(finding.cards)}\n  {finding.text}\n{finding.diff}")


def approve(id: str = ID) -> None:
    """Accept a pending card, so that it is recalled."""
    say(f"Approved: {console.open_memory().approve(id).path}")


def mute(id: str = ID, undo: bool = flag("--undo", "Recall it again.")) -> None:
    """Hide a card from yourself, without changing its file."""
    card = console.open_memory().mute(id, muted=not undo)
    say(f"{card.id} is {'muted' if card.muted else 'recalled again'}.")


def share(
    ids: list[str] = IDS,
    keep: bool = flag("--keep", "Keep these drafts private, and do not offer them again."),
    drop: bool = flag("--drop", "Forget these drafts."),
    yes: bool = flag("--yes -y", "Share all drafts except the session summaries."),
) -> None:
    """Go through your drafts: share, edit, keep private or drop. With an ID, share that one."""
    if (keep or drop) and (not ids or (keep and drop)):
        raise CmhError("give --keep or --drop, with the ids of the drafts")
    memory = console.open_memory()
    if keep:
        memory.keep_private(*ids)
        say(f"{plural(len(ids), 'draft')} kept private.")
    elif drop:
        _print_forgotten(memory.drop(*ids))
    elif not (names := ids or [card.id for card in memory.drafts()]):
        say("No drafts to share.")
    elif ids or yes:
        memory.share(*names)
        _print_shared(len(names))
    elif count := _go_through(memory, names):
        _print_shared(count)


def _print_shared(count: int) -> None:
    say(f"Shared {plural(count, 'card')}. `git add .memory` and commit, and your team has it.")


def _go_through(memory: "Memory", ids: list[str]) -> int:
    """Returns how many were shared."""
    actions, shared = {"s": memory.share, "k": memory.keep_private, "d": memory.drop}, 0
    for number, id in enumerate(ids, 1):
        key = _ask_about(memory, id, f"{number}/{len(ids)}")
        if key in actions:
            actions[key](id)
            shared += key == "s"
        elif key == "q":
            break
        elif not key:  # there is nobody to ask
            for other in ids[number:]:
                _print_draft(memory, other, "also")
            say("\nAdd an ID to share that draft, --yes to share all, or --keep ID or --drop ID.")
            break
    return shared


def _ask_about(memory: "Memory", id: str, position: str) -> str:
    while True:
        _print_draft(memory, id, position)
        if (key := _read_key()) != "e":
            return key
        try:
            _open_in_editor(memory, id)
        except CmhError as error:
            console.warn(str(error))


def _print_draft(memory: "Memory", id: str, position: str) -> None:
    """The whole file, since all of it would reach the team."""
    say(f"\n{position}  {id}\n{memory.read(id).text.strip()}")
    for other in memory.show(id).neighbours:
        if other.relation == "supersedes":
            say(f"It replaces {other.id}: {other.title}")


def _read_key() -> str:
    """One of `_SHARE_KEYS`; empty at the end of the input."""
    sys.stdout.flush()
    print(_SHARE_KEYS, end="", file=sys.stderr, flush=True)
    lines = iter(_keystroke if sys.stdin.isatty() else sys.stdin.readline, "")
    typed = (line.strip().lower()[:1] for line in lines)
    console.warn(key := next((key for key in typed if key in tuple("sekdnq")), ""))
    return key


def _keystroke() -> str:
    """With no Enter. Unlike `typer.getchar`, it does not throw away a key that came early."""
    before = termios.tcgetattr(0)
    try:
        tty.setcbreak(0, termios.TCSANOW)
        return os.read(0, 1).decode("latin_1").replace("\x04", "q")
    finally:
        termios.tcsetattr(0, termios.TCSANOW, before)


def export(
    path: Path | None = argument(
        "PATH", "A .json file or a new folder; with none, JSON is printed.", None
    ),
    format: Literal["json", "markdown"] | None = typer.Option(None, help="By default, from PATH."),
    personal: bool = flag("--personal", "Add your personal cards."),
    yes: bool = YES,
) -> None:
    """Write this project's cards as JSON or as Markdown files."""
    from claude_mem_hooks.importers.exports import as_json, check_target, write_folder

    path = None if path == Path("-") else path
    if path:
        check_target(path, personal=personal)
    elif format == "markdown":
        raise CmhError("a Markdown export is a folder; name one")
    batch = console.open_memory().export_cards(personal=personal)
    _print_skipped(batch.skipped)
    if path is None:
        sys.stdout.buffer.write(as_json(batch.records))
        return
    if (format or path.suffix.lower()[1:]) == "json":
        if path.exists() and not path.is_file():
            raise CmhError(f"{path} is not a file")
        console.confirm_or_abort(f"Replace {path}?", yes=yes or not path.exists())
        files.write_atomically(path.resolve(), as_json(batch.records), 0o600)
    else:
        write_folder(batch.records, path)
    say(f"Exported {_by_store([record.shelf for record in batch.records])} to {path}.")


def import_(
    path: Path = argument(
        "PATH",
        "An export (- for stdin), notes or ADRs, ~/.claude for its auto memory, or ~/.claude-mem.",
    ),
    dry_run: bool = flag("--dry-run", "Show what would be imported; write nothing."),
    personal: bool = flag("--personal", "Make personal cards of everything."),
    projects: list[str] = repeated(
        "--from-project NAME", "A project in claude-mem's database, if not this one"
    ),
    all_projects: bool = flag("--all-projects", "Every project in claude-mem's database."),
    as_json: bool = JSON,
) -> None:
    """Add cards from an export, notes, auto memory or claude-mem. No card is overwritten."""
    from claude_mem_hooks import importers

    memory = console.open_memory()
    with console.progress() as bar:
        reading = bar.add_task("Reading", total=None)
        batch = importers.read(memory, path, projects, all_projects=all_projects)
        bar.remove_task(reading)
        report = memory.import_cards(
            batch,
            personal=personal,
            dry_run=dry_run,
            track=lambda items, step: bar.track(items, description=step),
        )
    (console.print_json if as_json else _print_report)(report)
    raise typer.Exit(1 if report.skipped and not (report.imported or report.known) else 0)


def _print_report(report: "views.ImportReport") -> None:
    # A dry run lists all. Otherwise only the first rows and the unusual ones matter.
    rows = [
        (f"{card.outcome}, redacted" if card.redacted else card.outcome, card.shelf, card.id)
        for number, card in enumerate(report.imported)
        if report.dry_run or number < _MAX_LISTED or card.outcome != "new" or card.redacted
    ]
    console.print_table(rows)
    if len(rows) < len(report.imported):
        say("…")
    for remark in report.remarks:
        say(remark)
    _print_skipped(report.skipped)
    counts = {
        "already here": report.known,
        "redacted": sum(card.redacted for card in report.imported),
        "skipped": len(report.skipped),
    }
    verb = "Would import" if report.dry_run else "Imported"
    rest = "".join(f"; {count:,} {what}" for what, count in counts.items() if count)
    say(f"{verb} {_by_store([c.shelf for c in report.imported])} from {report.source}{rest}.")
    if any(card.outcome == "renamed" for card in report.imported):
        say("Where a different card had the name, both are kept. `cmh review` finds overlaps.")


def _by_store(stores: list[str]) -> str:
    counts = Counter(store for store in stores if store != "project")
    listed = ", ".join(f"{count:,} {store}" for store, count in counts.items())
    return plural(len(stores), "card") + (f" ({listed})" if listed else "")


def _print_skipped(skipped: "Iterable[views.Skipped]") -> None:
    for each in skipped:
        console.warn(f"Skipped {shorten(each.record, 200)}: {shorten(each.reason, 300)}")
