"""Commands that read memory. Most ask the daemon's `Memory`, which has the index loaded."""

from collections.abc import Sequence
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from claude_mem_hooks import dates
from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import ID, JSON, argument, flag, option, print_table, say
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import shorten

if TYPE_CHECKING:
    from claude_mem_hooks.views import Passage

Row = dict[str, Any]  # a struct of views.py, as the daemon sends it
_SINCE = option("--since DATE", "A date (2027/1/2, 2027年1月2日) or a span (30d).")
_ALL = flag("--all", "Add archived, superseded, expired and pending cards.")
# `cmh show` lists a card's other fields.
_UNLISTED = {
    "id",
    "title",
    "text",
    "shelf",
    "bucket",
    "importance",
    "confidence",
    "pinned",
    "muted",
}


def _limit(default: int | None) -> Any:
    return option("--limit -n N", "Show at most this many.", default, min=1, max=10**9)


def search(
    query: list[str] = argument("QUERY"),
    explain: bool = flag("--explain", "Show the evidence behind each score."),
    everything: bool = _ALL,
    all_projects: bool = flag("--all-projects", "Search every project that you set up."),
    sessions: bool = flag("--sessions", "Search this project's session logs."),
    limit: int = _limit(10),
    as_json: bool = JSON,
) -> None:
    """Find cards, the best match first."""
    text = " ".join(query)
    if sessions and (explain or all_projects):
        raise CmhError("--sessions cannot be used with --explain or --all-projects")
    if sessions:
        _print_passages(console.open_memory().search_sessions(text, limit=limit), as_json)
        return
    found = {
        row["path"]: row
        for root in (client.call("roots") if all_projects else [""])
        for row in client.call("search", cwd=root, text=text, limit=limit, all=everything)
    }
    rows = sorted(found.values(), key=lambda row: -row["score"])[:limit]
    name = "path" if all_projects else "id"
    if as_json:
        console.print_json(rows)
    elif explain and rows:
        figures = ([*map(_figure, [r["score"], *r["evidence"].values()]), r[name]] for r in rows)
        print_table([["score", *rows[0]["evidence"], "card"], *figures])
    else:
        _print_titled([(_figure(row["score"]), row[name], _title(row)) for row in rows])


def show(
    id: str = ID,
    source: bool = flag("--source", "Show where in its session it was said."),
    as_json: bool = JSON,
) -> None:
    """Show a card, and the cards related to it."""
    if source:
        _print_passages(console.open_memory().source(id), as_json)
        return
    shown = client.call("show", id=id)
    card = shown.pop("card")
    if as_json:
        console.print_json(card | shown)
        return
    fields = ((name, value) for name, value in card.items() if value and name not in _UNLISTED)
    print_table((name, ", ".join(v) if isinstance(v, list) else v) for name, v in fields)
    say("\n".join(["", card["text"], *shown["remarks"]]))
    if related := shown["neighbours"]:
        print()
        _print_titled([(other["relation"], other["id"], other["title"]) for other in related])


def recall(
    tag: str = option("--tag NAME", "A tag, or a folder's name."),
    type: str = option(
        "--type NAME", "decision, constraint, gotcha, fact, preference, goal, todo or session."
    ),
    since: str = _SINCE,
    bucket: str = option("--bucket NAME", "A bucket of personal cards."),
    entity: str = option("--entity NAME", "An identifier or file that cards cite."),
    everything: bool = _ALL,
    limit: int | None = _limit(None),
    as_json: bool = JSON,
) -> None:
    """List cards by their fields, newest first."""
    bucket, status = console.chosen_bucket(bucket), "all" if everything else ""
    rows = _cards(limit, since, tag=tag, type=type, entity=entity, bucket=bucket, status=status)
    _print_cards(rows, as_json)


def timeline(since: str = _SINCE, limit: int = _limit(100), as_json: bool = JSON) -> None:
    """Show what was learned each day, replaced cards included."""
    rows = _cards(limit, since, status="all")[::-1]
    if as_json or not rows:
        _print_cards(rows, as_json)
        return
    for day, of_day in groupby(rows, lambda row: dates.day_of(row["date"])):
        print(day)
        _print_titled([("", row["type"], row["id"], _title(row)) for row in of_day])


def _cards(limit: int | None, since: str, **wanted: str) -> list[Row]:
    if since:  # in this shell's time zone, which need not be the daemon's
        wanted["since"] = dates.iso(dates.parse_moment(since))
    return list(client.call("cards", filter=wanted, limit=limit))


def profile(as_json: bool = JSON) -> None:
    """Show your lasting preferences."""
    _print_cards(client.call("profile"), as_json)


def stats(as_json: bool = JSON) -> None:
    """Count cards, sessions and model tokens."""
    figures = client.call("stats")
    if as_json:
        console.print_json(figures)
    else:
        print_table((name.replace("_", " "), _counts(value)) for name, value in figures.items())


def _counts(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{count:,} {name}" for name, count in sorted(value.items())) or "-"
    return f"{value:,}" if isinstance(value, int) else str(value)


def why(limit: int = _limit(5), as_json: bool = JSON) -> None:
    """Explain which cards the last prompts got. Also shows what the last sessions left."""
    found = client.call("why", count=limit)
    if as_json:
        console.print_json(found)
        return
    say(f"Prompts, newest first. A card is given in full from a score of {found['threshold']}:")
    for prompt in found["prompts"]:
        _print_prompt(prompt)
    if not found["prompts"]:
        say("  none yet; if you have used Claude Code here, run `cmh doctor`")
    say("\nSessions:" if found["sessions"] else "\nSessions:\n  none yet")
    print_table(("", dates.minute(s["at"]), s["session"], s["outcome"]) for s in found["sessions"])


def _print_prompt(prompt: Row) -> None:
    say(f"\n{dates.minute(prompt['at'])}  {shorten(prompt['prompt'], 80) or '(not logged)'}")
    rows = []
    for verdict in prompt["verdicts"]:
        outcome = "given in full" if verdict["tier"] == "full" else verdict["outcome"]
        words = ", ".join(verdict["words"])
        rows.append(("", _figure(verdict["score"]), outcome, verdict["card"], words))
    print_table(rows)
    if not rows:
        say("  no card has anything in common with it, or it names no subject")


def eval_(
    labels: Path = argument("LABELS", 'JSON lines of {"query": TEXT, "relevant": [ID]}.'),
    as_json: bool = JSON,
) -> None:
    """Measure recall on your own prompts."""
    memory = console.open_memory()
    rows = memory.evaluate(labels)
    if as_json:
        console.print_json(rows)
        return
    table = [
        ["threshold", "delivered (recall)", "precision", "false injection", "named", "false naming"]
    ]
    for row in rows:
        mark = " (yours)" if row.threshold == memory.settings.recall_threshold else ""
        shares = row.delivered, row.precision, row.false_injection, row.named, row.false_naming
        percentages = ("-" if share is None else f"{share:.0f}%" for share in shares)
        table.append([f"{row.threshold:g}{mark}", *percentages])
    print_table(table)


def ui(
    port: int = option(
        "--port N", "The port on 127.0.0.1; 0 takes a free one.", 0, min=0, max=65535
    ),
    browser: bool = typer.Option(True, "--open/--no-open", help="Open the page in your browser."),
) -> None:
    """Browse, edit and approve cards on a local page."""
    from claude_mem_hooks.viewer import serve

    serve(port, open_browser=browser)


def mcp() -> None:
    """Serve the cards to an MCP client over stdio."""
    if not find_spec("mcp"):
        raise CmhError("the `mcp` package is not installed; run install.sh again to see why")
    from claude_mem_hooks.mcp import serve

    serve()


def _print_cards(rows: list[Row], as_json: bool) -> None:
    if as_json:
        console.print_json(rows)
    else:
        _print_titled([(dates.day_of(r["date"]), r["type"], r["id"], _title(r)) for r in rows])


def _print_titled(rows: Sequence[Sequence[object]]) -> None:
    print_table(rows or [["No cards."]], ends_in_title=True)


def _print_passages(passages: "list[Passage]", as_json: bool) -> None:
    if as_json:
        console.print_json(passages)
        return
    for passage in passages:
        day = dates.day_of(passage.date) if passage.date else "(undated)"
        say(f"{day}  {passage.session}  {passage.speaker}\n{passage.text}\n")
    if not passages:
        say("Nothing in the session logs.")


def _title(row: Row) -> str:
    marks = {
        row["status"]: row["status"] != "active",
        "muted": row["muted"],
        "draft": row["shelf"] == "private",
    }
    states = ", ".join(mark for mark, applies in marks.items() if applies)
    return f"[{states}] {row['title']}" if states else str(row["title"])


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
