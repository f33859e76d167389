"""Commands that set things up and run them: hooks, settings, distilling, the index, the daemon."""

import contextlib
import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from claude_mem_hooks import files
from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import (
    AsJson,
    Yes,
    open_memory,
    print_json,
    print_table,
    say,
    warn,
)
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.text import plural

if TYPE_CHECKING:
    from claude_mem_hooks.workspace import Workspace

app = typer.Typer()
Project = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A project; by default this one.")
]
User = Annotated[
    bool, typer.Option("--user", help="Your own Claude Code settings, for all projects.")
]
_Unneeded = Annotated[bool, typer.Option("--yes", "-y", hidden=True)]  # nothing is lost or asked


def _target(project: Path | None, user: bool) -> "Workspace":
    from claude_mem_hooks.memory import Memory
    from claude_mem_hooks.project import find_checkout
    from claude_mem_hooks.workspace import Home, Workspace

    if project and user:
        raise CmhError("give --project or --user, not both")
    if not user and not project and not find_checkout("."):
        raise CmhError("this folder is in no project; give --project DIR or --user")
    return Workspace(Home(), None) if user else Memory(project).workspace


@app.command()
def install(
    project: Project = None,
    user: User = False,
    distiller: Annotated[
        str, typer.Option(metavar="NAME", help="Who makes cards: auto, api, claude-cli or local.")
    ] = "",
    no_semantic: Annotated[
        bool, typer.Option("--no-semantic", help="Keywords only; no model is fetched.")
    ] = False,
    no_hooks: Annotated[
        bool, typer.Option("--no-hooks", help="Leave Claude Code's settings alone, as in upgrades.")
    ] = False,
) -> None:
    """Put the hooks into Claude Code's settings."""
    from claude_mem_hooks import config
    from claude_mem_hooks.install import setup

    if distiller:
        config.convert("distiller", distiller, trusted=True)
    if no_hooks and (project or user):
        raise CmhError("--no-hooks goes with neither --project nor --user")
    if no_hooks:
        setup.write_launcher()
        next_step = "Up to date. `cmh install --project DIR` or `--user` adds hooks."
    else:
        next_step = _install_hooks(_target(project, user))
    if no_semantic:
        config.store(files.user_config(), "semantic", False)
    if distiller := distiller or _ask_for_distiller():
        config.store(files.user_config(), "distiller", distiller)
    setup.compile_daemon()
    chosen = config.load().settings
    if chosen.semantic:
        fetch_model()
    unchosen = "local, until you choose a model with `cmh config set distiller auto`"
    say(f"Distiller: {chosen.distiller or unchosen}.\n{next_step}")


def _install_hooks(workspace: "Workspace") -> str:
    """Returns what to do next."""
    from claude_mem_hooks.install import setup

    setup.install(workspace)
    say(f"Hooks are in {setup.settings_files(workspace.checkout)[0]}.")
    if workspace.checkout:
        return f"Cards go to {workspace.stores['project'].root}. Start `claude` in that project."
    return "Run `cmh init` in each project whose sessions should be remembered."


def _ask_for_distiller() -> str:
    """Empty when the user has chosen before, or is not there."""
    from claude_mem_hooks import config

    if config.load().settings.distiller or not sys.stdin.isatty():
        return ""
    say(config.DISTILLERS)
    answers = {name: name for name in get_args(config.Distiller)}
    answers |= {"y": "auto", "yes": "auto", "n": "local", "no": "local"}
    while (typed := typer.prompt("Distiller", "auto").strip().lower()) not in answers:
        say("Type auto or local.")
    return str(answers[typed])


def fetch_model() -> None:
    from claude_mem_hooks import files
    from claude_mem_hooks.search.embedding import NO_RUNTIME, has_runtime, is_intact, model_folder

    if not has_runtime():
        warn(f"For now, {NO_RUNTIME}.")
        return
    if is_intact(model_folder(files.models_folder())):
        return
    from claude_mem_hooks.search.embedding.install import install_model

    warn("Fetching the embedding model (220 MB), and converting it for this machine.")
    files.private_folder(files.cache_folder())
    try:
        install_model(files.models_folder())
    except CmhError as error:
        warn(f"{error}\nRecall works by keywords until `cmh index` can fetch the embedding model.")


@app.command()
def uninstall(project: Project = None, user: User = False, yes: _Unneeded = False) -> None:
    """Take the hooks out of Claude Code's settings. Cards and logs stay."""
    from claude_mem_hooks.install import setup

    workspace = _target(project, user)
    was_logging = workspace.project.capture
    changed = setup.uninstall(workspace)
    say("\n".join(f"Removed the hooks from {path}." for path in changed) or "No hooks were there.")
    if was_logging:
        say("This project's sessions are no longer remembered.")
    if setup.remove_commands_if_unused(workspace):
        say("Removed the slash commands and the MCP server.")
    if left := setup.sources_of_hooks(workspace.checkout):
        say(f"Cards are still recalled through {', '.join(left)}.")


@app.command()
def init() -> None:
    """Create .memory/ here, and remember this project's sessions."""
    from claude_mem_hooks.install import setup
    from claude_mem_hooks.memory import Memory

    workspace = Memory(".").workspace
    setup.turn_on(workspace)
    setup.write_launcher()
    say(f"Cards go to {workspace.stores['project'].root}.")
    if not setup.sources_of_hooks(workspace.checkout):
        say("The hooks are not in Claude Code's settings yet: run `cmh install`.")


@app.command()
def doctor(
    model: Annotated[
        bool, typer.Option("--model", help="Also make one tiny call to the distiller's model.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Check everything, and say how to mend it. Exits 1 on a problem."""
    from claude_mem_hooks.install.doctor import examine

    checks = list(examine(open_memory(), call_model=model))
    if as_json:
        print_json(checks)
    else:
        for check in checks:
            say(f"{check.level:8}{check.subject:10}{check.text}")
    if any(check.level == "problem" for check in checks):
        raise typer.Exit(1)


@app.command(hidden=True)
def slash() -> None:
    """Answer one of the plugin's slash commands, given as a hook's input."""
    from claude_mem_hooks.install.slash import answer

    print_json(answer(sys.stdin.buffer.read()))


config_app = typer.Typer(help="Read and change settings.", no_args_is_help=True)


@config_app.command()
def get(key: Annotated[str, typer.Argument(metavar="KEY")] = "", as_json: AsJson = False) -> None:
    """Show a setting as it holds here, or all of them."""
    import msgspec

    from claude_mem_hooks import config, yaml_text

    loaded = console.settings_here()
    for problem in loaded.problems + loaded.ignored:
        console.warn(problem)
    values = msgspec.to_builtins(loaded.settings)
    values |= {
        "distiller": values["distiller"] or "local",
        "daily_token_limit": loaded.settings.token_limit(on_a_plan=False),
    }
    if key:
        config.check_key(key)
    if as_json:
        print_json(values[key] if key else values)
    elif key:
        say(values[key] if isinstance(values[key], str) else yaml_text.dump_value(values[key]))
    else:
        print_table((name, yaml_text.dump_value(value)) for name, value in values.items())


@config_app.command("set", context_settings={"ignore_unknown_options": True})
def set_(
    key: Annotated[str, typer.Argument(metavar="KEY")],
    value: Annotated[str, typer.Argument(metavar="VALUE")],
    project: Annotated[
        bool, typer.Option("--project", help="In .memory/config.yaml, for the team.")
    ] = False,
) -> None:
    """Change a setting in your own file, or in the project's."""
    from claude_mem_hooks import config, yaml_text
    from claude_mem_hooks.install import setup

    raw = yaml_text.load_value(value)
    wanted = config.convert(key, raw, trusted=not project)
    path = _project_config() if project else files.user_config()
    old_root = config.load().settings.storage_root
    with (
        setup.moving_storage(old_root, wanted)
        if key == "storage_root"
        else contextlib.nullcontext()
    ):
        config.store(path, key, raw)
    say(f"Set {key} in {path}.")
    added_up = key in ("redact_patterns", "aliases")
    if not added_up and getattr(console.settings_here().settings, key) != wanted:
        winner = "your own, stricter value" if project else "the project's .memory/config.yaml"
        say(f"Here {winner} overrides it.")


def _project_config() -> Path:
    from claude_mem_hooks import files
    from claude_mem_hooks.curation.editing import create_memory_folder

    checkout = open_memory().workspace.require_checkout()
    create_memory_folder(checkout.root)
    path, in_force = checkout.root / files.MEMORY_FOLDER / files.CONFIG_FILE, checkout.config_file()
    # A worktree's own file hides the main checkout's, with its `redact_patterns`.
    if in_force != path and in_force.resolve() == in_force:
        files.write_atomically(path, in_force.read_bytes())
    return path


if TYPE_CHECKING:
    from claude_mem_hooks.workspace import Workspace

distilling_app = typer.Typer()
Force = Annotated[
    bool, typer.Option("--force", help="Skip the test of whether a session is worth it.")
]
# The default model's dollars per million tokens, and what it writes for a session.
_INPUT_PRICE, _OUTPUT_PRICE, _OUTPUT_TOKENS = 0.10, 0.50, 1500


@distilling_app.command()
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
    from claude_mem_hooks.distill import commands

    past = commands.past_sessions(workspace, force=force)
    cost = f": {past.cost}" if past.paths else ""
    say(f"{plural(len(past.paths), 'past session')} to distil{cost}.")
    question = "Go on? Ctrl-C stops it, and the same command resumes"
    console.confirm_or_abort(question, yes=yes or not past.paths)
    return past.paths


def _redo(workspace: "Workspace", *, force: bool, yes: bool) -> None:
    from claude_mem_hooks.distill import commands

    redo = commands.Redo(workspace, force=force)
    cards = plural(redo.cards, "automatic card")
    say(f"{plural(redo.sessions, 'logged session')} to distil again: {redo.cost}.")
    say(f"{cards} will be replaced. Those that you edited, shared or committed stay.")
    console.confirm_or_abort("Go on?", yes=yes or not (redo.sessions or redo.cards))
    with console.progress() as bar:
        bar.add_task("Distilling", total=None)
        redo.run()
    if orphans := redo.without_log:
        console.print_table(((s.id, s.card.headline) for s in orphans), ends_in_title=True)
        question = f"Archive {plural(len(orphans), 'automatic card')} whose log has gone?"
        if console.confirm(question, yes=yes):
            redo.archive()
            say(f"Archived {plural(len(orphans), 'card')} whose log has gone.")


def _distil_files(workspace: "Workspace", paths: list[Path], *, force: bool) -> None:
    from claude_mem_hooks.distill import commands

    with console.progress() as bar:
        done = commands.distil_files(workspace, paths, force=force)
        for session, outcome in bar.track(done, len(paths), description="Distilling"):
            say(f"{session}: {outcome}")


def _finish_queue(workspace: "Workspace", *, force: bool, this_key: bool = False) -> None:
    from claude_mem_hooks.db import sessions
    from claude_mem_hooks.distill import commands

    began = time.time()
    commands.retry(workspace, force=force, this_key=this_key)
    # The daemon holds the keys of the sessions that it saw, so the work is its to do.
    client.call("drain", seconds=None)
    if sessions.overdue(workspace.db, workspace.project.id, began):
        raise CmhError("some sessions could not be read; they stay queued. See `cmh doctor`.")


def _report_unfinished(workspace: "Workspace") -> None:
    from claude_mem_hooks.db import jobs

    unfinished = jobs.of_project(workspace.db, workspace.project.id)
    for error in sorted({job.error for job in unfinished if job.error}):
        say(f"Not finished: {error}. See `cmh doctor`.")
    if any(not job.has_cards for job in unfinished):
        raise CmhError("some sessions have no cards yet; they are kept. See `cmh doctor`.")
    if not unfinished:
        say("Nothing is left in the queue.")


@distilling_app.command()
def compact(force: Force = False) -> None:
    """Distil what is new in the running session."""
    from claude_mem_hooks.distill import commands

    workspace = open_memory().workspace
    commands.queue_running(workspace, os.environ.get("CLAUDE_CODE_SESSION_ID"))
    _finish_queue(workspace, force=force)
    _report_unfinished(workspace)


@distilling_app.command()
def pause() -> None:
    """Stop logging and distilling in this project. Recall goes on."""
    from claude_mem_hooks.distill import commands

    commands.set_paused(open_memory().workspace, True)
    say("Paused. Nothing said from now until `cmh resume` is ever logged.")


@distilling_app.command()
def resume() -> None:
    """Log and distil again."""
    from claude_mem_hooks.distill import commands

    commands.set_paused(open_memory().workspace, False)
    say("Resumed.")


operating_app = typer.Typer()
daemon = typer.Typer(
    help="The background server. Hooks start it by themselves.", no_args_is_help=True
)


@operating_app.command()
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


@operating_app.command("eval")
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


operating_app.add_typer(daemon, name="daemon")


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


@operating_app.command(
    add_help_option=False,
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
)
def run(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="ARGS", help="Passed on to `claude`.")
    ] = None,
) -> None:
    """Run Claude Code with memory once. Its settings stay untouched."""
    from claude_mem_hooks.install import setup

    workspace = open_memory().workspace
    if workspace.checkout and not workspace.project.capture:
        console.warn("Cards are recalled; to have sessions here remembered, run `cmh init`.")
    raise typer.Exit(
        setup.run_client(sys.argv[sys.argv.index("run") + 1 :])
    )  # the parser drops `--`


@operating_app.command()
def demo() -> None:
    """Play a sample session in a temporary folder. Needs no key and no Claude Code."""
    from claude_mem_hooks.cli.demo import play

    play()
