import re

from conftest import ROOT


def test_no_group_is_repeated_possessively():
    """Before Python 3.11.5, as in Debian 12, `(?:...)*+` keeps what a failed try consumed, which
    left the start of a password unredacted. `(?>(?:...)*)` means the same and works."""
    sources = [*ROOT.glob("claude_mem_hooks/**/*.py"), *ROOT.glob("claude_mem_hooks/**/*.toml")]
    possessive = re.compile(r"(?<!\\)\)(?:[?*+]|\{+[\d,]+\}+)\+")
    assert [path.name for path in sources if possessive.search(path.read_text())] == []
