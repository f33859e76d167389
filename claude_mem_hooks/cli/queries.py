"""Commands that read memory."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Annotated, Any

import typer

from claude_mem_hooks import dates
from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import AsJson, CardId, print_json, print_table, say
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import shorten

if TYPE_CHECKING:
    from claude_mem_hooks.views import Passage

app = typer.Typer()
Row = dict[str, Any]
_LIMIT = typer.Option("--limit", "-n", metavar="N", min=1, max=10**9, help="Most rows.")
Limit = Annotated[int, _LIMIT]
Since = Annotated[
    str, typer.Option(metavar="DATE", help="A date (2027/1/2, 2027年1月2日) or a span (30d).")
]
All = Annotated[
    bool, typer.Option("--all", help="Add archived, superseded, expired and pending cards.")
]


@app.command()
def search(
    query: Annotated[list[str], typer.Argument(metavar="QUERY")],
    explain: Annotated[
        bool, typer.Option("--explain", help="Show the evidence behind each score.")
    ] = False,
    everything: All = False,
    all_projects: Annotated[
        bool, typer.Option("--all-projects", help="Search every project that you set up.")
    ] = False,
    sessions: Annotated[
        bool, typer.Option("--sessions", help="Search this project's session logs.")
    ] = False,
    limit: Limit = 10,
    as_json: AsJson = False,
) -> None:
    """Rank cards for a query."""
    text = " ".join(query)
    if sessions and (explain or all_projects):
        raise CmhError("--sessions goes with neither --explain nor --all-projects")
    if sessions:
        _print_passages(console.open_memory().search_sessions(text, limit=limit), as_json)
        return
    found = {
        row["path"]: row
        for root in [None, *(client.call("projects") if all_projects else [])]
        for row in client.call("search", cwd=root, text=text, limit=limit, all=everything)
    }
    rows = sorted(found.values(), key=lambda row: -row["score"])[:limit]
    name = "path" if all_projects else "id"
    if as_json:
        print_json(rows)
    elif explain and rows:
        _print_evidence(rows, name)
    else:
        _print_titled([(_figure(row["score"]), row[name], _title(row)) for row in rows])


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def _print_evidence(rows: list[Row], name: str) -> None:
    heading = ["score", *rows[0]["evidence"], "card"]
    figures = ([*map(_figure, [r["score"], *r["evidence"].values()]), r[name]] for r in rows)
    print_table([heading, *figures])


def _print_passages(passages: "list[Passage]", as_json: bool) -> None:
    if as_json:
        print_json(passages)
        return
    for passage in passages:
        day = _day(passage.date) if passage.date else "(undated)"
        say(f"{day}  {passage.session}  {passage.speaker}\n{passage.text}\n")
    if not passages:
        say("Nothing in the session logs.")


def _print_titled(rows: Sequence[Sequence[object]]) -> None:
    if rows:
        print_table(rows, ends_in_title=True)
    else:
        say("No cards.")


def _title(row: Row) -> str:
    marks = {
        row["status"]: row["status"] != "active",
        "muted": row["muted"],
        "draft": row["shelf"] == "private",
    }
    states = ", ".join(mark for mark, applies in marks.items() if applies)
    return f"[{states}] {row['title']}" if states else str(row["title"])


def _day(moment: str) -> str:
    return dates.day(dates.parse_date(moment))


def _print_cards(rows: list[Row], as_json: bool) -> None:
    if as_json:
        print_json(rows)
    else:
        _print_titled([(_day(row["date"]), row["type"], row["id"], _title(row)) for row in rows])


def _cards(limit: int | None, *, everything: bool, **wanted: str) -> list[Row]:
    if wanted["since"]:  # in this shell's time zone, which need not be the daemon's
        wanted["since"] = dates.iso(dates.parse_moment(wanted["since"]))
    wanted["status"] = "all" if everything else ""
    rows: list[Row] = client.call("cards", filter=wanted, limit=limit)
    return rows


@app.command()
def recall(
    tag: Annotated[str, typer.Option(metavar="NAME", help="A tag, or a folder's name.")] = "",
    type: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="decision, constraint, gotcha, fact, preference, goal, todo or session.",
        ),
    ] = "",
    since: Since = "",
    bucket: Annotated[str, typer.Option(metavar="NAME", help="A bucket of personal cards.")] = "",
    entity: Annotated[
        str, typer.Option(metavar="NAME", help="An identifier or file that cards cite.")
    ] = "",
    everything: All = False,
    limit: Annotated[int | None, _LIMIT] = None,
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
    else:
        _print_card(card, shown["remarks"], shown["neighbours"])


def _print_card(card: Row, remarks: list[str], neighbours: list[Row]) -> None:
    fields = ("path", "type", "status", "date", "tags", "files", "entities", "source", "recalls")
    values = ((name, card[name]) for name in fields if card[name])
    print_table((name, ", ".join(v) if isinstance(v, list) else v) for name, v in values)
    say("\n".join(["", card["text"], *remarks]))
    if neighbours:
        print()
        _print_titled([(other["relation"], other["id"], other["title"]) for other in neighbours])


@app.command()
def timeline(since: Since = "", limit: Limit = 100, as_json: AsJson = False) -> None:
    """Show what was learned on which day, changes of mind included."""
    rows = _cards(limit, everything=True, since=since)[::-1]
    if as_json or not rows:
        _print_cards(rows, as_json)
        return
    for day, of_day in groupby(rows, lambda row: _day(row["date"])):
        print(day)
        _print_titled([("", row["type"], row["id"], _title(row)) for row in of_day])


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
    """Explain the last prompts. Shows each card's score, and what the last sessions left."""
    explained = client.call("why", count=limit)
    if as_json:
        print_json(explained)
    else:
        _print_prompts(explained["prompts"], explained["threshold"])
        _print_sessions(explained["sessions"])


def _print_prompts(prompts: list[Row], threshold: float) -> None:
    say(f"Prompts, newest first (threshold {threshold}):")
    for prompt in prompts:
        say(f"\n{dates.minute(prompt['at'])}  {shorten(prompt['prompt'], 80) or '(not logged)'}")
        print_table(
            ("", _figure(v["score"]), _outcome(v), v["card"], ", ".join(v["words"]))
            for v in prompt["verdicts"]
        )
        if not prompt["verdicts"]:
            say("  no card has anything in common with it, or it names no subject")
    if not prompts:
        say("  none yet; if you have used Claude Code here, run `cmh doctor`")


def _outcome(verdict: Row) -> str:
    return str(verdict["outcome"]).replace("given", "given in full", verdict["tier"] == "full")


def _print_sessions(sessions: list[Row]) -> None:
    say("\nSessions:")
    print_table(("", dates.minute(s["at"]), s["session"], s["outcome"]) for s in sessions)
    if not sessions:
        say("  none yet")


viewing_app = typer.Typer()


@viewing_app.command()
def ui(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1; 0 takes a free one.")
    ] = 0,
    open_browser: Annotated[
        bool, typer.Option("--open/--no-open", help="Open the page in your browser.")
    ] = True,
) -> None:
    """Browse, edit and approve cards on a local page."""
    from claude_mem_hooks.memory import Memory
    from claude_mem_hooks.project import find_checkout
    from claude_mem_hooks.search.retriever import BackgroundEmbedder, IndexPool
    from claude_mem_hooks.viewer import serve
    from claude_mem_hooks.workspace import Home

    home = Home()
    memory = Memory.hosted(IndexPool(home, BackgroundEmbedder()), find_checkout("."))
    serve(memory, port, home.state / "viewer.html" if open_browser else None)
