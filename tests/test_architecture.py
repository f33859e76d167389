"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import json
import re
import sys
import threading
from pathlib import Path
from unittest import mock

import claude_mem_hooks
from claude_mem_hooks import config
from claude_mem_hooks.daemon.handlers import HANDLERS

PACKAGE = Path(claude_mem_hooks.__file__).parent
INTERFACES = ("cli/", "importers/", "install/", "mcp.py", "viewer/")
SQL = re.compile(
    r"\b(SELECT|INSERT (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA|WHERE)\b|\w [=<>] \?"
)


def nodes(kind):
    for path in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, kind):
                yield path.relative_to(PACKAGE).as_posix(), node


def test_only_db_holds_sql():
    found = {name for name, node in nodes(ast.Constant) if SQL.search(str(node.value))}
    assert {name.split("/")[0] for name in found} == {"db"}


def test_interfaces_do_not_reach_inside_memory():
    found = [
        f"{name}:{node.lineno}"
        for name, node in nodes(ast.Attribute)
        if name.startswith(INTERFACES) and node.attr in ("workspace", "retriever", "browser", "db")
    ]
    assert found == []


def test_every_installed_hook_has_its_handler():
    hooks = json.loads((PACKAGE / "hooks/hooks.json").read_text())["hooks"]
    installed = {
        re.search(r'/hook" (\w+)', hook["command"])[1]: event
        for event, groups in hooks.items()
        for group in groups
        for hook in group["hooks"]
    }
    assert installed == {name: event for name, (event, _) in HANDLERS.items()}
