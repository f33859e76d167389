"""Cards at tool calls: `when`, edited files and known errors."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_mem_hooks.cards import Card
from claude_mem_hooks.cards.catalog import StoredCard
from claude_mem_hooks.search.activities import Activities

RULE = "Refunds must go through the ledger service, never straight to the gateway."
FIX = 'The proxy cuts idle links: "server closed the connection unexpectedly". Set pool_recycle.'
TRACE = "Exit code 1\npsycopg2.OperationalError: server closed the connection unexpectedly"


def listing(*entries):
    return Activities([StoredCard("a", Card(when=entries), None, "a.md", "", 0)])


@pytest.mark.parametrize(
    ("entry", "line", "is_due"),
    [
        ("git commit", "git commit -m x", True),
        ("git commit", "cd web && git -C .. -c a=b commit --amend", True),
        ("git commit *", "make; (git commit)", True),
        ("git commit", "git commit-tree HEAD", False),
        ("git commit", "echo git commit", False),
        ("git commit", "git log", False),
        ("pytest", "CI=1 timeout 60 uv run pytest -q", True),
        ("pytest", "python3 -m pytest", True),
        ("pytest", ".venv/bin/pytest", True),
        ("uv run pytest", "uv run pytest", True),
        ("pytest", "grep 'a; pytest' b", False),
        ("pytest", "git commit -m \"$(cat <<'EOF'\nIt's done\npytest passes\nEOF\n)\"", False),
        ("pytest", "cat <<EOF > a\nb\nEOF\npytest", True),
        ("./deploy.sh", "bash scripts/deploy.sh prod", True),
        ("", "ls;", False),
    ],
)
def test_commands_match_by_their_first_words(entry, line, is_due):
    assert bool(listing(entry).at_command(line)) == is_due


@pytest.mark.parametrize(
    ("entry", "path", "is_due"),
    [
        ("*_test.go", "pkg/a_test.go", True),
        ("*_test.go", "pkg/a.go", False),
        ("Makefile", "web/Makefile", True),
        ("src/app/**/page.tsx", "src/app/page.tsx", True),
        ("src/app/**/page.tsx", "src/app/a/b/page.tsx", True),
        ("src/[id]/page.tsx", "src/[id]/page.tsx", True),
        ("db/migrations/", "db/migrations/1.sql", True),
        ("db/migrations", "db/migrations-old/1.sql", False),
        ("/README.md", "docs/README.md", False),
    ],
)
def test_files_match_as_in_gitignore(entry, path, is_due):
    assert bool(listing(entry).at_file(path)) == is_due


@given(st.text("a *[]/'\"<\n\\;=", max_size=20), st.text("a *[]/'\"<\n\\;=", max_size=60))
def test_no_entry_matches_a_call_that_lacks_its_word(entry, line):
    activities = listing(f"{entry}zz")
    assert not activities.at_command(line) | activities.after_command(line)
    assert not activities.at_file(line)


@pytest.mark.parametrize(
    "step",
    [
        lambda chat: chat.run("git add -A"),
        lambda chat: chat.run("git diff --staged"),
        lambda chat: chat.prompt("commit it"),
        lambda chat: chat.prompt("帮我提交"),
    ],
)
def test_a_card_comes_before_its_command_and_once(write, chat, step):
    write("sign", "Unlock the vault first", "The signing key is in it.", when=["git commit"])
    assert chat.run("git log") == ""
    assert "- Unlock the vault first (.memory/sign.md)" in step(chat)
    assert chat.run("git commit -m x") == ""


def test_parallel_calls_name_a_card_once(write, chat):
    write("sign", "Unlock the vault first", when=["git commit"])
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(chat.run, ["git diff"] * 8))
    assert sum("vault" in reply for reply in replies) == 1


def test_a_listed_file_names_the_card_when_it_is_read(write, chat):
    write("tabs", "Indent with tabs", when=["*.ts"])
    assert chat.read("a.py") == ""
    assert "- Indent with tabs" in chat.read("src/a.ts")
    assert chat.edit("src/a.ts") == ""
    assert "- Indent with tabs" in chat.edit("src/a.ts", agent_id="a1")


def test_a_listed_command_gives_the_card_in_full_when_its_error_agrees(write, chat):
    fix = 'It fails with "unrecognized subcommand lint". Run the linter directly.'
    write("wrap", "The wrapper has no lint subcommand", fix, when=["wrap lint"])
    assert "<card" not in chat.run("wrap lint --help")
    assert fix in chat.run("wrap lint 2>&1 | tail", "error: unrecognized subcommand 'lint'")


def test_a_busy_file_gives_no_card_by_itself(write, repo, chat):
    (repo.path / "app.py").touch()
    for n, subject in enumerate(["Colours", "Fonts", "Locales", "Cookies", "Sitemaps"]):
        write(f"c{n}", f"{subject} are set at start", files=["app.py"])
    assert chat.read("app.py") == ""
    context = chat.edit("app.py")
    assert ("<card" in context, context.count("\n- ")) in [(False, n) for n in range(3)]


def test_an_edited_file_lowers_the_bar(write, repo, chat):
    (repo.path / "refund.py").touch()
    write("refunds", "Refund path", RULE, files=["refund.py"])
    assert RULE not in chat.prompt("let support agents cancel part of an order, with a refund")
    assert chat.edit("other.py", "gateway.refund(order)") == ""
    assert RULE in chat.edit("refund.py", "gateway.refund(order)  # straight to the gateway")


def test_a_known_error_brings_its_fix_and_shared_words_do_not(write, chat):
    write("pool", "Idle links", FIX)
    assert chat.fail("make", "Exit code 1\nError: the proxy server has idle links") == ""
    assert "pool_recycle" in chat.fail("make", TRACE)


def test_muted_and_superseded_cards_stay_silent(write, memory, chat):
    write("muted", "Muted", when=["make"])
    write("old", "Old", when=["make"])
    write("new", "New", supersedes=["old"])
    memory.mute("muted")
    assert chat.run("make") == ""


@pytest.mark.parametrize("response", [None, "text", [1], {"stdout": 1}])
def test_any_shape_of_response_is_taken(write, chat, response):
    write("a", "Use two jobs", when=["make"])
    call = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_response": response}
    assert "Use two jobs" in chat.fire("file", **call)
