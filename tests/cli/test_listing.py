"""The commands that list cards, shell completion, and `cmh run`."""

import json

import pytest
from helpers.projects import card, ids
from rich.cells import cell_len
from rig.stub_api import text

from claude_mem_hooks import Filter

RULE = "The invoice exporter must retry at most 5 times."
PROMPT = "How many times does the invoice exporter retry?"


def test_filters_and_links(sandbox, repo, memory):
    sandbox.configure(aliases={"idx_user": ["用户索引"], "db": ["数据库"]})
    repo.write_card("db/a.md", card("# Index\n\nSee [[b]].", entities="idx_user", supersedes="old"))
    repo.write_card("old.md", card("No index.", days_old=50))
    repo.write_card("b.md", card("先建用户索引再上线。", type="gotcha", days_old=40))
    repo.write_card("c.md", card("As [[Index]] says of idx_user_name.", tags="数据库"))
    repo.write_card("d.md", card("Rebuilt weekly.", entities="IDX_USER"))
    assert ids(memory.cards(Filter(entity="idx_user"))) == ["b", "d", "db/a"]
    assert ids(memory.cards(Filter(tag="db"))) == ["c", "db/a"]
    assert [row["id"] for row in repo.json("recall", "--type", "gotcha")] == ["b"]
    assert len(repo.json("recall", "--since", "30d", "--all")) == 3
    assert {each["id"]: each["relation"] for each in repo.json("show", "a")["neighbours"]} == {
        "old": "supersedes",
        "b": "links to",
        "c": "linked from",
        "d": "shares IDX_USER",
    }
    assert "superseded by  db/a" in repo.cmh("show", "old")
    assert [row["id"] for row in repo.json("timeline")][:2] == ["old", "b"]
    assert "unknown type" in repo.refusal("recall", "--type", "idea")


def test_tables_align_chinese_and_pass_no_escapes(repo):
    repo.write_card("订单列表.md", "# TITLE 覆盖索引\x1b[2J")
    repo.write_card("plain.md", "# TITLE index")
    lines = repo.cmh("recall").splitlines()
    assert len(lines) == 2
    assert len({cell_len(line.partition("TITLE")[0]) for line in lines}) == 1
    assert "\x1b" not in "".join(lines)


def test_shell_completion(sandbox, repo):
    repo.write_card("notes/a.md", RULE)
    repo.write_card("other.md", RULE)

    def complete(line):
        words = {
            "COMP_WORDS": line,
            "COMP_CWORD": line.count(" "),
            "_CMH_COMPLETE": "complete_bash",
        }
        settings = (f"{name}={value}" for name, value in words.items())
        return sandbox.run("env", *settings, sandbox.cmh, cwd=repo.path).split()

    assert complete("cmh forg") == ["forget"]
    assert complete("cmh forget no") == ["notes/a"]
    assert complete("cmh review --ch") == ["--check"]


@pytest.mark.parametrize("installed", [False, True])
def test_run_gives_the_real_client_memory_once(sandbox, repo, claude, api, installed):
    if installed:
        repo.cmh("install", "--project", repo.path, "--distiller", "local")
    repo.write_card("rule.md", RULE)
    repo.cmh("index")
    status = repo.git("status", "--porcelain", "--ignored")
    (sandbox.home / ".local/bin").mkdir(parents=True, exist_ok=True)
    (sandbox.home / ".local/bin/claude").symlink_to(claude)
    sandbox.env |= {
        "ANTHROPIC_BASE_URL": api.url,
        "ANTHROPIC_API_KEY": "dummy",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    api.load([text("Five.")])
    settings = json.dumps({"model": "claude-own-choice"})
    assert repo.cmh("run", "-p", PROMPT, "--settings", settings) == "Five.\n"
    assert json.dumps(api.requests[-1].body).count(RULE) == 1
    assert api.requests[-1].body["model"] == "claude-own-choice"
    assert repo.git("status", "--porcelain", "--ignored") == status
    assert not (sandbox.home / ".claude/settings.json").exists()
