"""Commands that look at memory."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from claude_mem_hooks import dates
from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import AsJson, CardId, print_json, print_table, say
from claude_mem_hooks.daemon import client

if TYPE_CHECKING:
    from claude_mem_hooks.views import Passage

app = typer.Typer()
Row = dict[str, Any]
Limit = Annotated[int, typer.Option("--limit", "-n", min=1, max=10**9, help="Most rows.")]
Since = Annotated[str, typer.Option(help="A date (2027/1/2, 2027年1月2日) or a span (30d).")]
All = Annotated[
    bool, typer.Option("--all", help="Add archived, superseded, expired and pending cards.")
]


@app.command()
def search(
    query: list[str],
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the evidence behind each score.")
    ] = False,
    everything: All = False,
    all_projects: Annotated[
        bool, typer.Option("--all-projects", help="Search every project that you set up.")
    ] = False,
    sessions: Annotated[bool, typer.Option("--sessions", help="Search the session logs.")] = False,
    limit: Limit = 10,
    as_json: AsJson = False,
) -> None:
    """Rank cards for a query."""
    text = " ".join(query)
    if sessions:
        _print_passages(console.open_memory().search_sessions(text, limit=limit), as_json)
        return
    found = {
        row["path"]: row
        for root in [None, *(client.call("projects") if all_projects else [])]
        for row in client.call("search", cwd=root, text=text, limit=limit, all=everything)
    }
    rows = sorted(found.values(), key=lambda row: -row["score"])[:limit]
    if as_json:
        print_json(rows)
    elif explain:
        _print_evidence(rows)
    else:
        name = "path" if all_projects else "id"
        _print_or_none([(f"{row['score']:.2f}", row[name], _title(row)) for row in rows])


def _print_evidence(rows: list[Row]) -> None:
    names = list(rows[0]["evidence"]) if rows else []
    figures = [
        [
            *(
                "-" if value is None else f"{value:.2f}"
                for value in (row["score"], *row["evidence"].values())
            ),
            row["id"],
        ]
        for row in rows
    ]
    _print_or_none([["score", *names, "card"], *figures] if rows else [])


def _print_passages(passages: "list[Passage]", as_json: bool) -> None:
    if as_json:
        print_json(passages)
    elif not passages:
        say("Nothing in the session logs.")
    for passage in [] if as_json else passages:
        say(f"{passage.date[:10]}  {passage.session}  {passage.speaker}\n{passage.text}\n")


def _print_or_none(rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print_table(rows)
    else:
        say("No cards.")


def _title(row: Row) -> str:
    states = [row["status"]] * (row["status"] != "active") + ["muted"] * row["muted"]
    states += ["private"] * (row["shelf"] == "private")
    return f"[{', '.join(states)}] {row['title']}" if states else str(row["title"])


def _day(moment: str) -> str:
    return dates.day(dates.parse_date(moment))


def _print_cards(rows: list[Row], as_json: bool) -> None:
    if as_json:
        print_json(rows)
    else:
        _print_or_none([(_day(row["date"]), row["type"], row["id"], _title(row)) for row in rows])


def _cards(limit: int | None, *, everything: bool, **wanted: str) -> list[Row]:
    if wanted["since"]:  # in this shell's time zone, which need not be the daemon's
        wanted["since"] = dates.iso(dates.parse_moment(wanted["since"]))
    rows: list[Row] = client.call(
        "cards", filter=wanted | {"status": "all" * everything}, limit=limit
    )
    return rows


@app.command()
def recall(
    tag: Annotated[str, typer.Option(help="A tag, or a folder's name.")] = "",
    type: Annotated[
        str,
        typer.Option(help="decision, constraint, gotcha, fact, preference, goal, todo or session."),
    ] = "",
    since: Since = "",
    bucket: Annotated[str, typer.Option(help="A bucket of personal cards.")] = "",
    entity: Annotated[str, typer.Option(help="An identifier or file that cards cite.")] = "",
    everything: All = False,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", min=1, max=10**9, help="Most rows.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List cards by their fields, newest first."""
    wanted = {"tag": tag, "type": type, "since": since, "entity": entity}
    rows = _cards(limit, everything=everything, bucket=console.chosen_bucket(bucket), **wanted)
    _print_cards(rows, as_json)


@app.command()
def show(
    id: CardId,
    source: Annotated[
        bool, typer.Option("--source", help="Show where in its session it was said.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show a card and its neighbours."""
    if source:
        _print_passages(console.open_memory().source(id), as_json)
        return
    shown = client.call("show", id=id)
    card = shown.pop("card")
    if as_json:
        print_json(card | shown)
        return
    fields = ("path", "type", "status", "date", "tags", "files", "entities", "source", "recalls")
    values = ((name, card[name]) for name in fields if card[name])
    print_table((name, ", ".join(v) if isinstance(v, list) else v) for name, v in values)
    say("\n".join(["", card["text"], *shown["remarks"]]))
    if shown["neighbours"]:
        print()
        print_table(
            (other["relation"], other["id"], other["title"]) for other in shown["neighbours"]
        )


@app.command()
def timeline(since: Since = "", limit: Limit = 100, as_json: AsJson = False) -> None:
    """Show what was learned on which day, changes of mind included."""
    rows = _cards(limit, everything=True, since=since)[::-1]
    if as_json or not rows:
        _print_cards(rows, as_json)
        return
    for day, of_day in groupby(rows, lambda row: _day(row["date"])):
        print(day)
        print_table(("", row["type"], row["id"], _title(row)) for row in of_day)


@app.command()
def profile(as_json: AsJson = False) -> None:
    """Show your lasting preferences."""
    _print_cards(client.call("profile"), as_json)


@app.command()
def stats(as_json: AsJson = False) -> None:
    """Count cards, sessions and model tokens."""
    figures = client.call("stats")
    if as_json:
        print_json(figures)
        return

    def written(value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{count:,} {name}" for name, count in sorted(value.items())) or "-"
        return f"{value:,}" if isinstance(value, int) else str(value)

    print_table((name.replace("_", " "), written(value)) for name, value in figures.items())


@app.command()
def why(limit: Limit = 5, as_json: AsJson = False) -> None:
    """Show what the last prompts were given or denied, and what came of the last sessions."""
    explained = client.call("why", count=limit)
    if as_json:
        print_json(explained)
        return
    say(f"Prompts, newest first (threshold {explained['threshold']}):")
    for prompt in explained["prompts"]:
        say(f"\n{dates.minute(prompt['at'])}  {prompt['prompt'] or '(not logged)'}")
        print_table(("", f"{v['score']:.2f}", v["outcome"], v["card"]) for v in prompt["verdicts"])
        if not prompt["verdicts"]:
            say("  no card has anything in common with it, or it names no subject")
    say("\nSessions:")
    print_table(
        ("", dates.minute(s["at"]), s["session"], s["outcome"]) for s in explained["sessions"]
    )
