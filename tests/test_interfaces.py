"""Interfaces call only `Memory`. import-linter checks their imports, and this their attributes."""

import ast
from pathlib import Path

import pytest

import claude_mem_hooks

PACKAGE = Path(claude_mem_hooks.__file__).parent
INTERNALS = {"workspace", "db", "catalog", "index", "browser", "retriever", "hosted", "_pool"}


def internals_in(source):
    """`sys.argv.index` and `admin.index` are not on a memory, so for `index` the owner decides."""
    attributes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Attribute))
    return [
        ast.unparse(node)
        for node in attributes
        if node.attr in INTERNALS
        and (node.attr != "index" or "memory" in ast.unparse(node.value).lower())
    ]


def test_the_check_sees_a_reach_past_memory():
    source = "open_memory().index(); here.workspace; sys.argv.index('run')"
    assert sorted(internals_in(source)) == ["here.workspace", "open_memory().index"]


@pytest.mark.parametrize("pattern", ["cli/*", "importers/*", "install/*", "viewer/*", "mcp"])
def test_no_interface_reaches_past_memory(pattern):
    found = {path.name: internals_in(path.read_text()) for path in PACKAGE.glob(f"{pattern}.py")}
    assert found
    assert {name: used for name, used in found.items() if used} == {}
