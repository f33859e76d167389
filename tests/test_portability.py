"""The source uses nothing that a supported Python or SQLite lacks, or that is not declared."""

import re
import sys
from importlib.metadata import packages_distributions
from itertools import chain
from pathlib import Path

from conftest import ROOT

import claude_mem_hooks
from claude_mem_hooks.install import packages


def test_no_group_is_repeated_possessively():
    """Before Python 3.11.5, as in Debian 12, `(?:...)*+` keeps what a failed try consumed, which
    left the start of a password unredacted. `(?>(?:...)*)` means the same and works."""
    sources = [*ROOT.glob("claude_mem_hooks/**/*.py"), *ROOT.glob("claude_mem_hooks/**/*.toml")]
    possessive = re.compile(r"(?<!\\)\)(?:[?*+]|\{+[\d,]+\}+)\+")
    assert [path.name for path in sources if possessive.search(path.read_text())] == []


def test_no_statement_needs_a_recent_sqlite():
    """Python may come with the system's SQLite, such as 3.31 on Ubuntu 20.04."""
    recent = re.compile(r"\biif\(|ON CONFLICT DO UPDATE|RETURNING|->>|unixepoch|\) STRICT")
    modules = Path(claude_mem_hooks.__file__).parent.rglob("*.py")
    assert [path.name for path in modules if recent.search(path.read_text("utf-8"))] == []


def test_every_imported_package_is_declared():
    source = "\n".join(path.read_text() for path in (ROOT / "claude_mem_hooks").rglob("*.py"))
    imported = set(re.findall(r"^ *(?:from (?=\S+ import)|import (?=\S+$))(\w+)", source, re.M))
    foreign = imported - sys.stdlib_module_names - {"claude_mem_hooks"}
    providers = packages_distributions()
    needed = {providers.get(name, [name])[0].lower().replace("_", "-") for name in foreign}
    declared = chain(*packages.requirements(ROOT / "pyproject.toml").values())
    assert "pydantic" in needed
    assert needed <= {re.split(r"[^\w-]", line)[0] for line in declared}
