"""Commands about sessions and their distilling."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import Yes, open_memory, say
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.files import MEMORY_FOLDER
from claude_mem_hooks.text import plural

if TYPE_CHECKING:
    from claude_mem_hooks.workspace import Workspace

app = typer.Typer()
Force = Annotated[
    bool, typer.Option("--force", help="Skip the test of whether a session is worth it.")
]
# The default model's dollars per million tokens, and what it writes for a session.
_INPUT_PRICE, _OUTPUT_PRICE, _OUTPUT_TOKENS = 0.10, 0.50, 1500


@app.command()
def process(
    transcripts: Annotated[
        list[Path] | None, typer.Argument(metavar="TRANSCRIPT", help="A session's .jsonl file.")
    ] = None,
    pending: Annotated[
        bool, typer.Option("--pending", help="The queued sessions; the default.")
    ] = False,
    history: Annotated[
        bool, typer.Option("--history", help="This project's past sessions.")
    ] = False,
    redo: Annotated[
        bool,
        typer.Option("--redo", help="The logged sessions again, replacing their untouched cards."),
    ] = False,
    this_key: Annotated[
        bool,
        typer.Option("--this-key", help="Finish queued jobs on this shell's account."),
    ] = False,
    force: Force = False,
    yes: Yes = False,
) -> None:
    """Distil sessions into this project's cards. Returns when done."""
    if bool(transcripts) + pending + history + redo > 1:
        raise CmhError("give transcripts, --pending, --history or --redo, not several of them")
    workspace = open_memory().workspace
    workspace.require_checkout()
    if transcripts or history:
        paths = transcripts or _agreed_history(workspace, force=force, yes=yes)
        _distil_files(workspace, paths, force=force)
    elif redo:
        _redo(workspace, force=force, yes=yes)
    else:
        _finish_queue(workspace, force=force, this_key=this_key)
    _report_unfinished(workspace)


def _agreed_history(workspace: "Workspace", *, force: bool, yes: bool) -> list[Path]:
    from claude_mem_hooks.distill import runs

    past = runs.history(workspace, force=force)
    cost = f": {cost_line(workspace, sum(each.tokens for each in past), len(past))}" if past else ""
    say(f"{plural(len(past), 'past session')} to distil{cost}.")
    question = "Go on? Ctrl-C stops it, and the same command resumes"
    console.confirm_or_abort(question, yes=yes or not past)
    return [session.path for session in past]


def _redo(workspace: "Workspace", *, force: bool, yes: bool) -> None:
    from claude_mem_hooks.distill import accounts, redo, runs
    from claude_mem_hooks.distill.worker import Worker

    (workspace.require_checkout().main / MEMORY_FOLDER).mkdir(exist_ok=True)  # `git clean`
    main = runs.main_of(workspace)
    found = redo.survey(main, force=force)
    said = ([logged.turn for logged in turns] for turns in found.sessions.values())
    tokens, count = sum(runs.input_tokens(main.settings, t) for t in said), len(found.sessions)
    cards = plural(sum(map(len, found.cards.values())), "automatic card")
    say(f"{plural(count, 'logged session')} to distil again: {cost_line(main, tokens, count)}.")
    say(f"{cards} will be replaced. Those that you edited, shared or committed stay.")
    console.confirm_or_abort("Go on?", yes=yes or not (found.sessions or found.cards))
    redo.queue(main, found, account := accounts.current_fingerprint(main))
    with console.progress() as bar:
        bar.add_task("Distilling", total=None)
        Worker(main, account).run()
    if orphans := found.without_log:
        console.print_table(((s.id, s.card.headline) for s in orphans), ends_in_title=True)
        question = f"Archive {plural(len(orphans), 'automatic card')} whose log has gone?"
        if console.confirm(question, yes=yes):
            redo.archive(main, orphans)
            say(f"Archived {plural(len(orphans), 'card')} whose log has gone.")


def cost_line(workspace: "Workspace", tokens: int, sessions: int) -> str:
    """It names who gets them, which is this shell's account whichever one they ran on."""
    from claude_mem_hooks.config import Settings
    from claude_mem_hooks.distill import llm
    from claude_mem_hooks.distill.llm.calls import ModelError

    if workspace.settings.distiller in (None, "local"):
        return "no model call, so no cost"
    try:
        route = llm.route(workspace)
    except ModelError as error:
        return f"no cost, since `local` stands in ({error})"
    line = f"about {tokens:,} input tokens on {route.payer}"
    if route.account.is_login or route.models[0] != Settings().model:
        return line
    dollars = (tokens * _INPUT_PRICE + sessions * _OUTPUT_TOKENS * _OUTPUT_PRICE) / 1e6
    return f"{line}, ${dollars:.3f} with {Settings().model} at Anthropic's price"


def _distil_files(workspace: "Workspace", paths: list[Path], *, force: bool) -> None:
    from claude_mem_hooks.curation.editing import create_memory_folder
    from claude_mem_hooks.distill import runs

    if paths and not workspace.project.capture:
        create_memory_folder(workspace.require_checkout().main)
    with console.progress() as bar:
        done = runs.distil_files(workspace, paths, force=force)
        for session in bar.track(done, len(paths), description="Distilling"):
            say(f"{session.id}: {session.outcome or 'no card: nothing was said'}")


def _finish_queue(workspace: "Workspace", *, force: bool, this_key: bool = False) -> None:
    from claude_mem_hooks.db import sessions
    from claude_mem_hooks.distill import runs

    began = time.time()
    runs.retry(runs.main_of(workspace), force=force, this_key=this_key)
    # The daemon holds the keys of the sessions that it saw, so the work is its to do.
    client.call("drain", seconds=None)
    unread = "project = ? AND due > 0 AND due < ?"
    if sessions.where(workspace.db, unread, workspace.project.id, began):
        raise CmhError("some sessions could not be read; they stay queued. See `cmh doctor`.")


def _report_unfinished(workspace: "Workspace") -> None:
    from claude_mem_hooks.db import jobs

    unfinished = jobs.where(workspace.db, "project = ?", workspace.project.id)
    for error in sorted({job.error for job in unfinished if job.error}):
        say(f"Not finished: {error}. See `cmh doctor`.")
    if any(not job.stand_ins for job in unfinished):
        raise CmhError("some sessions have no cards yet; they are kept. See `cmh doctor`.")
    if not unfinished:
        say("Nothing is left in the queue.")


@app.command()
def compact(force: Force = False) -> None:
    """Distil what is new in the running session."""
    from claude_mem_hooks.db import sessions

    workspace = open_memory().workspace
    running = sessions.where(workspace.db, "project = ? AND pid > 0", workspace.project.id)
    if not running:
        raise CmhError("no session is running in this project")
    own = [session for session in running if session.id == os.environ.get("CLAUDE_CODE_SESSION_ID")]
    for session in own or running:
        sessions.queue(workspace.db, session, ended=False)
    _finish_queue(workspace, force=force)
    _report_unfinished(workspace)


@app.command()
def pause() -> None:
    """Stop logging and distilling in this project. Recall goes on."""
    from claude_mem_hooks.distill import runs

    runs.set_paused(open_memory().workspace, True)
    say("Paused. Nothing said from now until `cmh resume` is ever logged.")


@app.command()
def resume() -> None:
    """Log and distil again."""
    from claude_mem_hooks.distill import runs

    runs.set_paused(open_memory().workspace, False)
    say("Resumed.")
