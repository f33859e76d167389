"""Commands that install, configure and check."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from claude_mem_hooks import paths
from claude_mem_hooks.cli.console import AsJson, Yes, open_memory, print_json, print_table, say
from claude_mem_hooks.errors import CmhError

if TYPE_CHECKING:
    from claude_mem_hooks.workspace import Workspace

app = typer.Typer()
config = typer.Typer(help="Read and change settings.", no_args_is_help=True)
Project = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A project; by default this one.")
]
User = Annotated[
    bool, typer.Option("--user", help="Your own Claude Code settings, for all projects.")
]
_DISTILLERS = """\
Who should turn your sessions into cards?
  claude-cli  Claude Haiku through your own `claude`; your plan pays. Recommended with a plan.
  api         Claude Haiku through ANTHROPIC_API_KEY; that key pays. Recommended with a key.
  local       picks sentences on this machine; nobody pays, and nothing leaves it."""


def _target(project: Path | None, user: bool) -> "Workspace":
    from claude_mem_hooks.checkout import find
    from claude_mem_hooks.memory import Memory
    from claude_mem_hooks.workspace import Home, Workspace

    if project and user:
        raise CmhError("give --project or --user, not both")
    if not user and not project and not find("."):
        raise CmhError("this folder is in no project; give --project DIR or --user")
    return Workspace(Home(), None) if user else Memory(project).workspace


@app.command()
def install(
    project: Project = None,
    user: User = False,
    distiller: Annotated[str, typer.Option(metavar="NAME", help="api, claude-cli or local.")] = "",
    no_semantic: Annotated[
        bool, typer.Option("--no-semantic", help="Keywords only; no model is fetched.")
    ] = False,
) -> None:
    """Put the hooks into Claude Code's settings."""
    from claude_mem_hooks import settings
    from claude_mem_hooks.install import setup

    if distiller:
        settings.convert("distiller", distiller, trusted=True)
    workspace = _target(project, user)
    setup.install(workspace)
    say(f"Hooks are in {setup.settings_files(workspace.checkout)[0]}.")
    if not distiller and not workspace.settings.distiller and sys.stdin.isatty():
        distiller = _ask_for_distiller()
    if distiller:
        settings.store(paths.user_config(), "distiller", distiller)
    if no_semantic:
        settings.store(paths.user_config(), "semantic", False)
    if settings.load().settings.semantic:
        fetch_model()
    setup.compile_daemon()
    say(f"Distiller: {settings.load().settings.distiller or 'local, until you choose'}.")
    if workspace.checkout:
        say(f"Cards go to {workspace.shelves['project'].root}. Start `claude` there.")
    else:
        say("Run `cmh init` in each project whose sessions should be remembered.")


def _ask_for_distiller() -> str:
    say(_DISTILLERS)
    while (name := typer.prompt("Distiller", "local")) not in ("api", "claude-cli", "local"):
        say("Type api, claude-cli or local.")
    return str(name)


def fetch_model() -> None:
    from claude_mem_hooks import files
    from claude_mem_hooks.recall.embedding.files import is_intact
    from claude_mem_hooks.recall.embedding.model import model_folder

    if is_intact(model_folder(paths.models_folder())):
        return
    from claude_mem_hooks.recall.embedding.fetch import install_model

    typer.echo("Fetching the embedding model (220 MB).", err=True)
    files.private_folder(paths.cache_folder())
    try:
        install_model(paths.models_folder())
    except CmhError as error:
        typer.echo(f"{error}\nRecall works by keywords until `cmh index` can fetch it.", err=True)


@app.command()
def uninstall(project: Project = None, user: User = False, yes: Yes = False) -> None:
    """Take the hooks out of Claude Code's settings. Cards and logs stay."""
    from claude_mem_hooks.install import setup

    changed = setup.uninstall(_target(project, user))
    say("\n".join(f"Removed the hooks from {path}." for path in changed) or "No hooks were there.")


@app.command()
def init() -> None:
    """Create .memory/ here, and remember this project's sessions."""
    from claude_mem_hooks.install import setup
    from claude_mem_hooks.memory import Memory

    workspace = Memory(".").workspace
    setup.turn_on(workspace)
    setup.write_launcher()
    say(f"Cards go to {workspace.shelves['project'].root}.")
    if not setup.installed_in(workspace.checkout):
        say("The hooks are not in Claude Code's settings yet: run `cmh install`.")


@app.command()
def doctor(as_json: AsJson = False) -> None:
    """Check everything, and say how to mend it. Exits 1 on a problem."""
    from claude_mem_hooks.install.doctor import examine

    checks = list(examine(open_memory()))
    if as_json:
        print_json(checks)
    for check in [] if as_json else checks:
        say(f"{check.level:8}{check.subject:10}{check.text}")
    raise typer.Exit(int(any(check.level == "problem" for check in checks)))


app.add_typer(config, name="config")


@config.command()
def get(key: Annotated[str, typer.Argument()] = "", as_json: AsJson = False) -> None:
    """Show a setting as it holds here, or all of them."""
    import msgspec

    from claude_mem_hooks import settings, yaml_text
    from claude_mem_hooks.checkout import find

    checkout = find(".")
    loaded = settings.load(checkout.config_file() if checkout else None)
    for problem in loaded.problems:
        typer.echo(problem, err=True)
    values = msgspec.to_builtins(loaded.settings)
    values |= {
        "distiller": values["distiller"] or "local",
        "daily_token_limit": loaded.settings.token_limit,
    }
    if key:
        settings.check_key(key)
    if as_json:
        print_json(values[key] if key else values)
    elif key:
        say(values[key] if isinstance(values[key], str) else yaml_text.dump_value(values[key]))
    else:
        print_table((name, yaml_text.dump_value(value)) for name, value in values.items())


@config.command("set", context_settings={"ignore_unknown_options": True})
def set_(
    key: str,
    value: str,
    project: Annotated[
        bool, typer.Option("--project", help="In .memory/config.yaml, for the team.")
    ] = False,
) -> None:
    """Change a setting in your own file, or in the project's."""
    from claude_mem_hooks import settings, yaml_text
    from claude_mem_hooks.install import storage

    workspace = open_memory().workspace
    path = (
        workspace.shelves["project"].root / paths.CONFIG_FILE
        if project and workspace.require_checkout()
        else paths.user_config()
    )
    raw = yaml_text.load_value(value)
    wanted = settings.convert(key, raw, trusted=not project)
    with storage.moving(
        workspace.home, wanted if key == "storage_root" else workspace.home.storage_root
    ):
        settings.store(path, key, raw)
    say(f"Set {key} in {path}.")
    if key not in ("redact_patterns", "aliases") and getattr(workspace.settings, key) != wanted:
        say("Here the project's .memory/config.yaml overrides it.")
