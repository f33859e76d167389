"""Commands that run things: the index, the daemon, an evaluation, the client, the demo."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import AsJson, open_memory, print_json, say
from claude_mem_hooks.cli.setting_up import fetch_model
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import plural

app = typer.Typer()
daemon = typer.Typer(
    help="The background server. Hooks start it by themselves.", no_args_is_help=True
)


@app.command()
def index(
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Start from nothing.")] = False,
) -> None:
    """Bring the index and the vectors up to date. Fetches the model if it is missing."""
    if console.settings_here().settings.semantic:
        fetch_model()
    if rebuild:
        client.call("reset")
    with console.progress() as bar:
        task = bar.add_task("Indexing", total=None)
        lacking = 1
        while lacking:
            lacking, total = client.call("embed", seconds=None, patience=0.5)
            bar.update(task, completed=total - lacking, total=total)
    client.call("survey")
    cards = client.call("stats")["cards"]
    means = "by keywords and by meaning" if total else "by keywords"
    say(f"{plural(cards, 'card')} indexed {means}." if cards else "No cards to index yet.")


@app.command("eval")
def evaluate(
    labels: Annotated[
        Path,
        typer.Argument(metavar="LABELS", help='JSON lines of {"query": TEXT, "relevant": [ID]}.'),
    ],
    as_json: AsJson = False,
) -> None:
    """Score recall on your own prompts."""
    from claude_mem_hooks.curation import evaluation

    memory = open_memory()
    labelled = evaluation.read_labels(labels)
    with memory.retriever() as retriever:
        rows = evaluation.trade_off(retriever, labelled)
    if as_json:
        print_json(rows)
        return
    current = memory.workspace.settings.recall_threshold
    table = [
        ["threshold", "delivered (recall)", "precision", "false injection", "named", "false naming"]
    ]
    for row in rows:
        threshold = f"{row.threshold:g}" + (" (yours)" if row.threshold == current else "")
        shares = row.delivered, row.precision, row.false_injection, row.named, row.false_naming
        table.append([threshold, *("-" if share is None else f"{share:.0f}%" for share in shares)])
    console.print_table(table)


app.add_typer(daemon, name="daemon")


@daemon.command()
def start() -> None:
    """Start it, unless it runs."""
    if client.call("status", seconds=30) != client.running_pid():
        raise CmhError("no daemon can run here; `cmh doctor` says more")
    status()


@daemon.command()
def stop() -> None:
    """Stop it, and return once it has gone."""
    say("Stopped." if client.stop() else "Not running.")


@daemon.command()
def status(as_json: AsJson = False) -> None:
    """Say whether it runs."""
    pid = client.running_pid()
    if as_json:
        print_json({"running": pid is not None, "pid": pid})
    else:
        say("Not running." if pid is None else f"Running, process {pid}.")


@app.command(
    add_help_option=False,
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
)
def run(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="ARGS", help="Passed on to `claude`.")
    ] = None,
) -> None:
    """Run Claude Code with memory once. Its settings stay untouched."""
    from claude_mem_hooks.install import one_run

    workspace = open_memory().workspace
    if workspace.checkout and not workspace.project.capture:
        console.warn("Cards are recalled; to have sessions here remembered, run `cmh init`.")
    raise typer.Exit(one_run.run(sys.argv[sys.argv.index("run") + 1 :]))  # the parser drops `--`


@app.command()
def demo() -> None:
    """Play a sample session in a temporary folder. Needs no key and no Claude Code."""
    from claude_mem_hooks.cli.demo import play

    play()
