"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import json
import re
import sys
import traceback
from pathlib import Path
from unittest import mock

from helpers.distilling import INVOICES, Pipeline

import claude_mem_hooks
from claude_mem_hooks import config, importers
from claude_mem_hooks.cards import writer
from claude_mem_hooks.daemon.handlers import HANDLERS, Service, handle
from claude_mem_hooks.daemon.work import Tasks
from claude_mem_hooks.search.retriever import IndexPool, KeywordsOnly
from claude_mem_hooks.workspace import Home

PACKAGE = Path(claude_mem_hooks.__file__).parent
INTERFACES = ("cli/", "importers/", "install/", "mcp.py", "viewer/")
MEMORY_INTERNALS = {"workspace", "db", "catalog", "_browser", "_retriever", "with_pool", "_pool"}
CARD = re.compile(r"/(\.memory|claude-mem-hooks)/.*(?<!README)\.md$")
SQL = re.compile(
    r"\b(SELECT|INSERT (OR \w+ )?INTO|UPDATE \w+ SET|DELETE FROM|PRAGMA|WHERE)\b|\w [=<>] \?"
)


def nodes(kind):
    for path in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, kind):
                yield path.relative_to(PACKAGE).as_posix(), node


def test_one_function_writes_cards(repo, memory, sandbox):
    """Whoever changes a card in the course of its life, `writer.apply` does it."""
    writers = []

    def audit(event, arguments):
        is_change = event in ("os.rename", "os.remove") or (event == "open" and arguments[2] & 3)
        if writers is not None and is_change and CARD.search(str(arguments[event == "os.rename"])):
            stack = {frame.f_code for frame, _ in traceback.walk_stack(sys._getframe())}
            writers.append(writer.apply.__code__ in stack)

    def changes(action, *arguments, **options):
        writers.clear()
        result = action(*arguments, **options)
        assert writers
        assert all(writers)
        return result

    pipeline, notes = Pipeline(repo), sandbox.root / "notes"
    notes.mkdir()
    (notes / "queue.md").write_text("# Queue\n\nJobs go through RabbitMQ.\n")
    repo.write_card("copy.md", "# Queue\n\nJobs go through RabbitMQ too.\n")
    repo.write_card("twin.md", "# Queue\n\nJobs go through RabbitMQ too.\n")
    sys.addaudithook(audit)
    try:
        changes(pipeline.tell, f"Remember: {INVOICES}")
        card = changes(memory.remember, "The pool size is 10.").card
        changes(memory.update, card.id, {"pinned": True})
        pending = changes(memory.suggest, "The pool size is 20.").card
        changes(memory.approve, pending.id)
        changes(memory.share, pending.id)
        changes(memory.import_cards, importers.read(memory, notes, ()))
        changes(memory.review, apply=True)
        with memory.undoable(ask_first=False) as undo:
            changes(memory.forget, card.id)
        changes(memory.revert, undo)
    finally:
        writers = None  # an audit hook cannot be removed


def test_a_prompt_loads_the_settings_once(project):
    project.write_card("pool.md", "# The pool size is 10\n")
    service, replies = Service(IndexPool(Home(), KeywordsOnly()), Tasks()), []
    payload = {"session_id": "s", "cwd": str(project.path), "prompt": "What is the pool size?"}
    with mock.patch.object(config, "load", wraps=config.load) as load:
        handle(service, "prompt", {}, json.dumps(payload).encode(), lambda r: not replies.append(r))
    assert b"pool size is 10" in replies[0]
    assert load.call_count == 1


def test_only_db_holds_sql():
    found = {name for name, node in nodes(ast.Constant) if SQL.search(str(node.value))}
    assert {name.split("/")[0] for name in found} == {"db"}


def reaches_past_memory(node):
    """`sys.argv.index` and `admin.index` are not on a memory, so for `index` the owner decides."""
    is_its_index = node.attr == "index" and "memory" in ast.unparse(node.value).lower()
    return node.attr in MEMORY_INTERNALS or is_its_index


def test_the_check_sees_a_reach_past_memory():
    lines = "open_memory().index", "here.workspace", "sys.argv.index"
    found = [reaches_past_memory(ast.parse(line, mode="eval").body) for line in lines]
    assert found == [True, True, False]


def test_interfaces_do_not_reach_past_memory():
    used = [(name, node) for name, node in nodes(ast.Attribute) if name.startswith(INTERFACES)]
    assert all(any(name.startswith(each) for name, _ in used) for each in INTERFACES)
    assert [f"{name}:{node.lineno}" for name, node in used if reaches_past_memory(node)] == []


def test_every_installed_hook_has_its_handler():
    hooks = json.loads((PACKAGE / "hooks/hooks.json").read_text())["hooks"]
    installed = {
        re.search(r'/hook" (\w+)', hook["command"])[1]: event
        for event, groups in hooks.items()
        for group in groups
        for hook in group["hooks"]
    }
    assert installed == {name: event for name, (event, _) in HANDLERS.items()}
