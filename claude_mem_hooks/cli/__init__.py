"""The `cmh` command. Commands import what they need when they run, so that `--help` is quick."""

import contextlib
import gc
import io
import os
import sys
from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperGroup

from claude_mem_hooks.cli import admin, changes, queries
from claude_mem_hooks.errors import EXPECTED, cause_of
from claude_mem_hooks.text import printable

# In the order of `--help`. A command has its function's name, and its docstring as help.
SECTIONS: dict[str, list[Callable[..., None]]] = {
    "Every day": [
        queries.search,
        queries.show,
        changes.remember,
        changes.edit,
        changes.forget,
        changes.share,
        queries.why,
        queries.ui,
    ],
    "Browse": [queries.recall, queries.timeline, queries.profile, queries.stats],
    "Tidy up": [changes.review, changes.approve, changes.mute],
    "Sessions": [admin.process, admin.compact, admin.pause, admin.resume],
    "Other programs": [changes.import_, changes.export, queries.mcp, admin.run],
    "Set up": [admin.demo, admin.install, admin.init, admin.uninstall, admin.config_commands],
    "Check and repair": [admin.doctor, admin.index, queries.eval_, admin.daemon_commands],
}
# Typer's own flags default to None, and for any value but True or False it loads pydantic,
# which doubles the time of a command that has only flags.
_OWN_FLAGS = dict.fromkeys(["help", "install_completion", "show_completion"], False)


class _Sections(TyperGroup):
    """Typer can group commands only with rich, which would slow `--help` down."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, commands in SECTIONS.items():
            names = list(map(_name_of, commands))
            width = formatter.width - 16
            rows = [(f"{name:9}", self.commands[name].get_short_help_str(width)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)


def _name_of(command: Callable[..., None]) -> str:
    if isinstance(command, typer.Typer):  # it has subcommands
        return str(command.info.name)
    return command.__name__.removesuffix("_")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(version("claude-mem-hooks"))
        raise typer.Exit


def _before_command(
    context: typer.Context,
    version: bool = typer.Option(
        False, "--version", callback=_print_version, help="Show the version."
    ),
) -> None:
    context.default_map = {str(context.invoked_subcommand): _OWN_FLAGS}


def create_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Sections,
        callback=_before_command,
        help="A memory for Claude Code: Markdown cards in your repo, recalled on every prompt.",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "default_map": _OWN_FLAGS},
    )
    for command in (command for commands in SECTIONS.values() for command in commands):
        if isinstance(command, typer.Typer):
            app.add_typer(command)
        elif command is admin.run:  # all its arguments are for `claude`
            passed_on = {"ignore_unknown_options": True, "allow_interspersed_args": False}
            app.command(add_help_option=False, context_settings=passed_on)(command)
        else:
            app.command(_name_of(command))(command)
    app.command(hidden=True)(admin.slash)
    return app


def main() -> None:
    gc.set_threshold(50_000)  # most commands are over before a collection would pay
    _prepare_streams()
    try:
        with contextlib.closing(sys.stdout):  # so that the last write fails here, not at exit
            create_app()()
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
