"""The `cmh` command. Commands import what they need when they run, so that `--help` is quick."""

import gc
import io
import sqlite3
import sys

import typer

from claude_mem_hooks.cli import (
    changing,
    distilling,
    exchanging,
    listing,
    operating,
    setting_up,
    viewing,
)
from claude_mem_hooks.errors import CmhError

app = typer.Typer(
    help="A memory for Claude Code: Markdown cards in your repo, recalled on every prompt.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for commands in setting_up, listing, changing, distilling, exchanging, viewing, operating:
    app.add_typer(commands.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("claude-mem-hooks"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Show the version."
    ),
) -> None:
    pass


def main() -> None:
    gc.set_threshold(50_000)  # most commands are over before a collection would pay
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except (CmhError, OSError) as error:
        sys.exit(f"cmh: {error}")
    except sqlite3.Error as error:
        sys.exit(f"cmh: the state database cannot be used ({error}); see docs/troubleshooting.md")
    finally:
        gc.freeze()  # or Python walks every object once more as it exits
