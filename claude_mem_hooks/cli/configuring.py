"""`cmh config`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from claude_mem_hooks import files
from claude_mem_hooks.cli import console
from claude_mem_hooks.cli.console import AsJson, open_memory, print_json, print_table, say

app = typer.Typer(help="Read and change settings.", no_args_is_help=True)


@app.command()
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


@app.command("set", context_settings={"ignore_unknown_options": True})
def set_(
    key: Annotated[str, typer.Argument(metavar="KEY")],
    value: Annotated[str, typer.Argument(metavar="VALUE")],
    project: Annotated[
        bool, typer.Option("--project", help="In .memory/config.yaml, for the team.")
    ] = False,
) -> None:
    """Change a setting in your own file, or in the project's."""
    from claude_mem_hooks import config, yaml_text
    from claude_mem_hooks.install import storage

    raw = yaml_text.load_value(value)
    wanted = config.convert(key, raw, trusted=not project)
    path = _project_config() if project else files.user_config()
    old_root = config.load().settings.storage_root
    with storage.moving(old_root, wanted) if key == "storage_root" else contextlib.nullcontext():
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
