"""The `cmh` command. Commands import what they need when they run, so that `--help` is quick."""

import contextlib
import gc
import io
import os
import sys

import typer

from claude_mem_hooks.cli import admin, changes, queries
from claude_mem_hooks.errors import EXPECTED, cause_of
from claude_mem_hooks.text import printable

# Typer's own flags default to None, and for any value but True or False it loads pydantic,
# which doubles the time of a command that has only flags.
_OWN_FLAGS = dict.fromkeys(["help", "install_completion", "show_completion"], False)
app = typer.Typer(
    help="A memory for Claude Code: Markdown cards in your repo, recalled on every prompt.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "default_map": _OWN_FLAGS},
)
app.add_typer(admin.app)
app.add_typer(queries.app)
app.add_typer(changes.app)
app.add_typer(changes.sharing_app)
app.add_typer(admin.distilling_app)
app.add_typer(changes.exchanging_app)
app.add_typer(queries.viewing_app)
app.add_typer(admin.operating_app)
app.add_typer(admin.config_app, name="config")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("claude-mem-hooks"))
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Show the version."
    ),
) -> None:
    context.default_map = {str(context.invoked_subcommand): _OWN_FLAGS}


def main() -> None:
    gc.set_threshold(50_000)  # most commands are over before a collection would pay
    _prepare_streams()
    try:
        with contextlib.closing(sys.stdout):  # so that the last write fails here, not at exit
            app()
    except BrokenPipeError:
        sys.exit(1)
    except EXPECTED as error:
        sys.exit(f"cmh: {printable(cause_of(error))}")
    finally:
        gc.freeze()  # or Python walks every object once more as it exits


def _prepare_streams() -> None:
    for name in "stdin", "stdout", "stderr":
        if getattr(sys, name) is None:  # closed by whoever started us
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
