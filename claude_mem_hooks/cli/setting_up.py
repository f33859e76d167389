"""Commands that install and check."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from claude_mem_hooks import files
from claude_mem_hooks.cli.console import AsJson, open_memory, print_json, say, warn
from claude_mem_hooks.errors import CmhError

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
    from claude_mem_hooks.search.embedding.files import is_intact
    from claude_mem_hooks.search.embedding.model import NO_RUNTIME, has_runtime, model_folder

    if not has_runtime():
        warn(f"For now, {NO_RUNTIME}.")
        return
    if is_intact(model_folder(files.models_folder())):
        return
    from claude_mem_hooks.search.embedding.fetch import install_model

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
