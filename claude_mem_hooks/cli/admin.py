"""Commands that set things up and run them: hooks, settings, distilling, the index, the daemon."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, get_args

import typer

from claude_mem_hooks import files
from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import JSON, YES, argument, flag, open_memory, option, say
from claude_mem_hooks.daemon import client
from claude_mem_hooks.errors import EXPECTED, CmhError
from claude_mem_hooks.text import plural

if TYPE_CHECKING:
    from claude_mem_hooks.config import Loaded
    from claude_mem_hooks.memory import Memory

_PROJECT = option("--project DIR", "A project; by default this one.", None)
_USER = flag("--user", "Your own Claude Code settings, for all projects.")
_FORCE = flag("--force", "Also distil sessions that seem to hold nothing worth keeping.")
config_commands = typer.Typer(name="config", help="Read and change settings.", no_args_is_help=True)
daemon_commands = typer.Typer(
    name="daemon", help="Control the background server. Hooks start it.", no_args_is_help=True
)


def install(
    project: Path | None = _PROJECT,
    user: bool = _USER,
    distiller: str = option("--distiller NAME", "Who makes cards: auto, api, claude-cli or local."),
    no_semantic: bool = flag("--no-semantic", "Keywords only; no model is fetched."),
    no_hooks: bool = flag("--no-hooks", "Leave Claude Code's settings alone, as in upgrades."),
) -> None:
    """Put the hooks into Claude Code's settings."""
    from claude_mem_hooks import config
    from claude_mem_hooks.install import setup
    from claude_mem_hooks.memory import Memory

    if distiller:
        config.convert("distiller", distiller, trusted=True)
    if no_hooks and (project or user):
        raise CmhError("--no-hooks cannot be used with --project or --user")
    if no_hooks:
        setup.write_launcher()
        next_step = "Up to date. `cmh install --project DIR` or `--user` adds hooks."
    else:
        setup.install(memory := _target(project, user))
        say(f"Hooks are in {setup.settings_paths(memory.checkout)[0]}.")
        next_step = "Run `cmh init` in each project whose sessions should be remembered."
        if memory.checkout:
            folder = memory.checkout.root / files.MEMORY_FOLDER
            next_step = f"Cards go to {folder}. Start `claude` in that project."
    if no_semantic:
        config.store(files.user_config(), "semantic", False)
    if distiller := distiller or _ask_for_distiller():
        config.store(files.user_config(), "distiller", distiller)
    setup.warm_up()
    chosen = config.load().settings
    if chosen.semantic:
        Memory.fetch_model(console.warn)
    unchosen = "local, until you choose a model with `cmh config set distiller auto`"
    say(f"Distiller: {chosen.distiller or unchosen}.\n{next_step}")


def _target(project: Path | None, user: bool) -> "Memory":
    from claude_mem_hooks.memory import Memory

    if project and user:
        raise CmhError("give --project or --user, not both")
    memory = Memory.around(None) if user else Memory(project)
    if not user and not memory.checkout:
        raise CmhError("this folder is in no project; give --project DIR or --user")
    return memory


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


def uninstall(
    project: Path | None = _PROJECT,
    user: bool = _USER,
    yes: bool = typer.Option(False, "--yes", "-y", hidden=True),  # accepted, but nothing is asked
) -> None:
    """Take the hooks out of Claude Code's settings. Cards and logs stay."""
    from claude_mem_hooks.install import setup

    memory = _target(project, user)
    was_on = memory.is_on
    changed = setup.uninstall(memory)
    say("\n".join(f"Removed the hooks from {path}." for path in changed) or "No hooks were there.")
    if was_on:
        say("This project's sessions are no longer remembered.")
    if setup.remove_plugin_if_unused(memory):
        say("Removed the slash commands and the MCP server.")
    if left := setup.sources_of_hooks(memory.checkout):
        say(f"Cards are still recalled through {', '.join(left)}.")


def init() -> None:
    """Create .memory/ here, and remember this project's sessions."""
    from claude_mem_hooks.install import setup

    memory = open_memory(".")
    folder = memory.turn_on()
    setup.write_launcher()
    say(f"Cards go to {folder}.")
    if not setup.sources_of_hooks(memory.checkout):
        say("The hooks are not in Claude Code's settings yet: run `cmh install`.")


def run(arguments: list[str] = argument("ARGS", "Passed on to `claude`.", [])) -> None:
    """Run Claude Code with memory once. Its settings are not changed."""
    from claude_mem_hooks.install import client_settings, setup

    memory = open_memory()
    if memory.checkout and not memory.is_on:
        console.warn("Cards are recalled; to have sessions here remembered, run `cmh init`.")
    setup.write_launcher()
    typed = sys.argv[sys.argv.index("run") + 1 :]  # `arguments` lacks a `--`
    raise typer.Exit(client_settings.run_claude(typed))


def demo() -> None:
    """Play a sample session in a temporary folder. Needs no key and no Claude Code."""
    from claude_mem_hooks.cli.demo import play

    play()


def slash() -> None:
    """Answer one of the plugin's slash commands, given as a hook's input."""
    from claude_mem_hooks.install.slash import answer

    console.print_json(answer(sys.stdin.buffer.read()))


def doctor(
    model: bool = flag("--model", "Also make one tiny call to the distiller's model."),
    as_json: bool = JSON,
) -> None:
    """Check everything, and say how to fix it. Exits 1 on a problem."""
    from claude_mem_hooks.install.doctor import examine

    checks = list(examine(open_memory(), call_model=model))
    if as_json:
        console.print_json(checks)
    else:
        say("\n".join(f"{check.level:8}{check.subject:10}{check.text}" for check in checks))
    raise typer.Exit(1 if any(check.level == "problem" for check in checks) else 0)


def index(rebuild: bool = flag("--rebuild", "Start from nothing.")) -> None:
    """Bring the search index up to date. Fetches the embedding model if it is missing."""
    if _settings_here().settings.semantic:
        from claude_mem_hooks.memory import Memory

        Memory.fetch_model(console.warn)
    if rebuild:
        client.call("reset")
    with console.progress() as bar:
        task, missing = bar.add_task("Indexing", total=None), 1
        while missing:
            missing, total = client.call("embed", seconds=None, timeout=0.5)
            bar.update(task, completed=total - missing, total=total)
    client.call("scan_staleness")
    cards = client.call("stats")["cards"]
    means = "by keywords and by meaning" if total else "by keywords"
    say(f"{plural(cards, 'card')} indexed {means}." if cards else "No cards to index yet.")


@config_commands.command("get")
def get_setting(key: str = argument("KEY", default=""), as_json: bool = JSON) -> None:
    """Show a setting's value in this project, or all of them."""
    import msgspec

    from claude_mem_hooks import config, yaml_text

    loaded = _settings_here()
    for problem in loaded.problems + loaded.ignored:
        console.warn(problem)
    values = msgspec.to_builtins(loaded.settings)
    values["distiller"] = values["distiller"] or "local"
    values["daily_token_limit"] = loaded.settings.token_limit(on_a_plan=False)
    if key in ("", "daily_token_limit"):
        with suppress(*EXPECTED):  # settings can be read even when the state cannot
            values["daily_token_limit"] = open_memory().daily_token_limit()
    if key:
        config.check_key(key)
    if as_json:
        console.print_json(values[key] if key else values)
    elif key:
        say(values[key] if isinstance(values[key], str) else yaml_text.dump_value(values[key]))
    else:
        console.print_table((name, yaml_text.dump_value(value)) for name, value in values.items())


@config_commands.command("set", context_settings={"ignore_unknown_options": True})
def set_setting(
    key: str = argument("KEY"),
    value: str = argument("VALUE"),
    project: bool = flag("--project", "In .memory/config.yaml, for the team."),
) -> None:
    """Change a setting in your own file, or in the project's."""
    from claude_mem_hooks import config, yaml_text

    raw = yaml_text.load_value(value)
    wanted = config.convert(key, raw, trusted=not project)
    path = _project_config(open_memory()) if project else files.user_config()
    if key == "storage_root":
        from claude_mem_hooks.install.setup import moving_storage

        with moving_storage(config.load().settings.storage_root, wanted):
            config.store(path, key, raw)
    else:
        config.store(path, key, raw)
    say(f"Set {key} in {path}.")
    is_merged = key in ("redact_patterns", "aliases")
    if not is_merged and getattr(_settings_here().settings, key) != wanted:
        winner = "your own, stricter value" if project else "the project's .memory/config.yaml"
        say(f"Here {winner} overrides it.")


def _settings_here() -> "Loaded":
    """Without opening the state, which a wrong `storage_root` would prevent."""
    from claude_mem_hooks import config
    from claude_mem_hooks.project import find_checkout

    checkout = find_checkout(".")
    return config.load(checkout.config_file() if checkout else None)


def _project_config(memory: "Memory") -> Path:
    path = memory.create_folder() / files.CONFIG_FILE
    in_force = memory.require_checkout().config_file()
    # A worktree's own file hides the main checkout's, so it starts as a copy of that.
    if in_force != path and in_force.resolve() == in_force:
        files.write_atomically(path, in_force.read_bytes())
    return path


def process(
    transcripts: list[Path] = argument("TRANSCRIPT", "A session's .jsonl file.", []),
    pending: bool = flag("--pending", "The queued sessions; the default."),
    history: bool = flag("--history", "This project's past sessions."),
    redo: bool = flag("--redo", "The logged sessions again, replacing their unedited cards."),
    this_key: bool = flag("--this-key", "Finish queued jobs on this shell's account."),
    force: bool = _FORCE,
    yes: bool = YES,
) -> None:
    """Distil sessions into this project's cards. Returns when done."""
    if bool(transcripts) + pending + history + redo > 1:
        raise CmhError("give transcripts, --pending, --history or --redo, not several of them")
    memory = open_memory()
    if transcripts or history:
        paths = transcripts or _confirmed_history(memory, force=force, yes=yes)
        with console.progress() as bar:
            done = memory.distil(paths, force=force)
            for session, outcome in bar.track(done, len(paths), description="Distilling"):
                say(f"{session}: {outcome}")
    elif redo:
        _redo(memory, force=force, yes=yes)
    else:
        _finish_queue(memory, force=force, this_key=this_key)
    _report_unfinished(memory)


def _confirmed_history(memory: "Memory", *, force: bool, yes: bool) -> list[Path]:
    past = memory.past_sessions(force=force)
    cost = f": {past.cost}" if past.paths else ""
    say(f"{plural(len(past.paths), 'past session')} to distil{cost}.")
    question = "Go on? Ctrl-C stops it, and the same command resumes"
    console.confirm_or_abort(question, yes=yes or not past.paths)
    return past.paths


def _redo(memory: "Memory", *, force: bool, yes: bool) -> None:
    redo = memory.plan_redo(force=force)
    say(f"{plural(redo.sessions, 'logged session')} to distil again: {redo.cost}.")
    cards = plural(redo.cards, "automatic card")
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


def _finish_queue(memory: "Memory", *, force: bool, this_key: bool = False) -> None:
    began = time.time()
    memory.retry_jobs(force=force, this_key=this_key)
    client.call("drain", seconds=None)  # only the daemon has the keys of the sessions that it saw
    if memory.unread_sessions(began):
        raise CmhError("some sessions could not be read; they stay queued. See `cmh doctor`.")


def _report_unfinished(memory: "Memory") -> None:
    unfinished = memory.unfinished_jobs()
    for error in sorted({job.error for job in unfinished if job.error}):
        say(f"Not finished: {error}. See `cmh doctor`.")
    if not all(job.has_cards for job in unfinished):
        raise CmhError("some sessions have no cards yet; they are kept. See `cmh doctor`.")
    if not unfinished:
        say("Nothing is left in the queue.")


def compact(force: bool = _FORCE) -> None:
    """Distil what is new in the running session."""
    memory = open_memory()
    memory.queue_running(os.environ.get("CLAUDE_CODE_SESSION_ID", ""))
    _finish_queue(memory, force=force)
    _report_unfinished(memory)


def pause() -> None:
    """Stop logging and distilling in this project. Cards are still recalled."""
    open_memory().set_paused(True)
    say("Paused. Nothing said from now until `cmh resume` is ever logged.")


def resume() -> None:
    """Log and distil again."""
    open_memory().set_paused(False)
    say("Resumed.")


@daemon_commands.command()
def start() -> None:
    """Start it, unless it is running."""
    if client.call("status", seconds=30) != client.running_pid():
        raise CmhError("no daemon can run here; `cmh doctor` says more")
    status(as_json=False)


@daemon_commands.command()
def stop() -> None:
    """Stop it, and wait until it has exited."""
    say("Stopped." if client.stop() else "Not running.")


@daemon_commands.command()
def status(as_json: bool = JSON) -> None:
    """Say whether it is running."""
    pid = client.running_pid()
    if as_json:
        console.print_json({"running": pid is not None, "pid": pid})
    else:
        say("Not running." if pid is None else f"Running, process {pid}.")
