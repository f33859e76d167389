"""Commands that exchange cards with other programs."""

import sys
from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import AsJson, Yes, open_memory, print_json, say
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import plural, shorten

if TYPE_CHECKING:
    from claude_mem_hooks.importers.importing import Report
    from claude_mem_hooks.importers.record import Skipped

app = typer.Typer()


class Format(StrEnum):
    json = "json"
    markdown = "markdown"


@app.command()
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
    from claude_mem_hooks.importers import archive

    path = None if path == Path("-") else path
    if path:
        archive.check_target(path, personal=personal)
    elif format is Format.markdown:
        raise CmhError("a Markdown export is a folder; name one")
    batch = archive.collect(open_memory().workspace, personal=personal)
    _warn(batch.skipped)
    if path is None:
        sys.stdout.buffer.write(archive.as_json(batch.records))
        return
    if format is Format.json or (format is None and path.suffix.lower() == ".json"):
        if path.exists() and not path.is_file():
            raise CmhError(f"{path} is not a file")
        console.confirm_or_abort(f"Replace {path}?", yes=yes or not path.exists())
        files.write_atomically(path.resolve(), archive.as_json(batch.records), 0o600)
    else:
        archive.write_folder(batch.records, path)
    say(f"Exported {_by_shelf([record.shelf for record in batch.records])} to {path}.")


@app.command("import")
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
    from claude_mem_hooks.importers import importing, sources

    workspace = open_memory().workspace
    with console.progress() as progress:
        reading = progress.add_task("Reading", total=None)
        batch = sources.read(workspace, path, from_project or (), all_projects=all_projects)
        progress.remove_task(reading)
        report = importing.run(
            workspace,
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


@app.command()
def mcp() -> None:
    """Serve the cards to an MCP client over stdio."""
    from importlib.util import find_spec

    if not find_spec("mcp"):
        raise CmhError("the `mcp` package is not installed; run install.sh again to see why")
    from claude_mem_hooks.mcp import serve

    serve()
