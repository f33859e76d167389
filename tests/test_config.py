"""Settings: their files, `cmh config`, and the effects that no other area tests."""

import os
import re

import msgspec
import pytest
from helpers.distilling import RecordedSession
from helpers.installing import ANSWER, FACT, QUESTION, ROOT
from rig.sandbox import Project, Session

from claude_mem_hooks import CmhError, config, files, yaml_text
from claude_mem_hooks.daemon.work import expire_logs


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_settings_are_read_and_changed_as_they_were_saved(encoding, newline):
    text = "# 我的设置\nrecall_count: 5  # 条\naliases: {数据库: [db]}\n".replace("\n", newline)
    files.user_config().write_bytes(text.encode(encoding))
    assert config.load().settings == config.Settings(recall_count=5, aliases={"数据库": ["db"]})
    config.store(files.user_config(), "recall_count", "2")
    assert files.user_config().read_bytes() == text.replace("5", "2").encode(encoding)


def test_a_bad_value_is_named_and_the_rest_holds(repo):
    files.user_config().write_text("recall_count: 5\nstorage_root: ~no-such-user/x\n")
    repo.configure(recall_count="many", distiller="api", auto_tag="no", redact_patterns=["(", "x1"])
    loaded = config.load(repo.memory / "config.yaml")
    assert loaded.settings == config.Settings(
        recall_count=5, auto_tag=False, redact_patterns=("x1",)
    )
    named = [re.findall(r"`(\w+)`", problem)[0] for problem in loaded.problems]
    assert named == ["storage_root", "recall_count", "distiller", "redact_patterns"]


@pytest.mark.parametrize(
    ("key", "loose", "strict"),
    [
        ("share", "auto", "manual"),
        ("announce", False, True),
        ("semantic", True, False),
        ("recall_count", 50, 1),
        ("recall_max_tokens", 4000, 200),
        ("recall_threshold", 0, 0.9),
    ],
)
def test_the_stricter_of_the_users_and_the_repos_value_holds(sandbox, repo, key, loose, strict):
    for own, repos in (loose, strict), (strict, loose), (loose, loose):
        sandbox.configure(**{key: own})
        repo.configure(**{key: repos})
        loaded = config.load(repo.memory / "config.yaml")
        assert getattr(loaded.settings, key) == (loose if own == repos else strict)
        assert (len(loaded.ignored), loaded.problems) == (own == strict, ())


def test_a_cloned_repo_cannot_share_hide_or_flood(project):
    project.configure(share="auto", announce=False, recall_threshold=0, recall_count=50)
    for n in range(8):
        project.write_card(f"{n}.md", f"{FACT} (note {n})")
    assert project.json("config", "get", "share") == config.Settings().share
    session = Session(project)
    assert "config.yaml" not in session.start().message
    outcome = session.prompt(QUESTION)
    assert 1 <= outcome.context.count("<card ") <= 3
    assert outcome.message.startswith("Memory: ")
    assert "`recall_count` can only be stricter" in project.cmh("doctor")


def test_config_set_and_get(repo):
    assert "only be stricter" in repo.refusal("config", "set", "announce", "no", "--project")
    assert "stricter value" in repo.cmh("config", "set", "recall_count", "9", "--project")
    assert "overrides" not in repo.cmh("config", "set", "recall_count", "1", "--project")
    assert "overrides" in repo.cmh("config", "set", "recall_count", "5")
    assert repo.json("config", "get", "recall_count") == 1
    assert "user's settings" in repo.refusal("config", "set", "distiller", "api", "--project")
    files.user_config().write_text("a: b\n c: d\n")
    assert "line 2" in repo.refusal("config", "set", "recall_count", "2")
    assert files.user_config().read_text() == "a: b\n c: d\n"


def test_a_linked_memory_folder_is_not_written_through(sandbox):
    repo = sandbox.repo("shop")
    repo.memory.symlink_to(sandbox.root / "run")
    assert "link" in repo.refusal("config", "set", "recall_count", "1", "--project")
    assert not (sandbox.root / "run/config.yaml").exists()


def test_a_setting_made_in_a_worktree_keeps_the_projects_patterns(repo, sandbox):
    repo.configure(redact_patterns=["ACME-1"])
    worktree = Project(sandbox, sandbox.root / "feature")
    repo.git("worktree", "add", worktree.path)
    worktree.cmh("config", "set", "recall_count", "1", "--project")
    assert worktree.json("config", "get", "redact_patterns") == ["ACME-1"]


def test_cards_and_state_follow_the_storage_root_there_and_back(project, sandbox):
    project.cmh("remember", "--personal", FACT)
    root = sandbox.root / "我的 disk"
    for value, cards in (root, root / "cards"), ("", files.data_folder() / "cards"):
        project.cmh("daemon", "start")
        project.cmh("config", "set", "storage_root", value)
        assert "are logged" in project.cmh("doctor")
        assert ANSWER in Session(project).prompt(QUESTION).context
        holders = [p for p in sandbox.root.rglob("*.md") if ANSWER in p.read_text()]
        assert [cards in path.parents for path in holders] == [True]
        assert len(list(sandbox.root.rglob("state.db"))) == 1


def test_a_move_that_cannot_finish_loses_nothing_and_can_be_repeated(project, sandbox):
    project.cmh("remember", "--personal", FACT)
    cards, root = files.data_folder() / "cards", sandbox.root / "disk"
    assert "lies inside" in project.refusal("config", "set", "storage_root", cards / "in")
    os.mkfifo(cards / "pipe")
    assert "pipe" in project.refusal("config", "set", "storage_root", root)
    assert len(sandbox.personal_cards()) == 1
    (cards / "pipe").unlink()
    project.cmh("config", "set", "storage_root", root)
    assert len(list(root.rglob("*.md"))) == 1


def test_a_storage_root_that_has_gone_can_be_reset(repo, sandbox):
    (sandbox.root / "unplugged").write_text("")
    sandbox.configure(storage_root=str(sandbox.root / "unplugged/memory"))
    repo.cmh("config", "set", "storage_root", "")
    assert config.load().settings.storage_root == ""


def test_the_manual_lists_every_setting_with_its_default():
    page = (ROOT / "docs/settings.md").read_text()
    rows = re.findall(r"^\| `(\w+)`( \(user only\))? \| `(.*?)`", page, re.MULTILINE)
    defaults = msgspec.to_builtins(config.Settings())
    defaults |= {"distiller": "local", "daily_token_limit": 1_000_000}
    assert {key: default for key, _, default in rows} == {
        key: yaml_text.dump_value(value) for key, value in defaults.items()
    }
    assert {key for key, user_only, _ in rows if user_only} == config.USER_ONLY


@pytest.mark.parametrize(
    ("key", "typed", "expected"),
    [
        ("recall_count", "99", "a whole number from 0 to 50"),
        ("daily_token_limit", "1,000", "a whole number from 0"),
        ("half_life_days", "nan", "a number above 0"),
        ("announce", "maybe", "true or false"),
        ("share", "never", "one of auto, manual"),
        ("aliases", "db", "names with their aliases"),
        ("model", " ", "text"),
        ("storage_root", "vault", "an absolute path"),
    ],
)
def test_a_refusal_says_what_would_do(key, typed, expected):
    with pytest.raises(CmhError, match=f"`{key}`: expected {expected}"):
        config.convert(key, typed, trusted=True)


def test_full_width_values_are_read_but_names_keep_their_spelling():
    typed = {"recall_count": "５", "announce": "ＯＦＦ", "share": "Manual", "model": "Qwen３"}
    read = [config.convert(key, value, trusted=True) for key, value in typed.items()]
    assert read == [5, False, "manual", "Qwen３"]


def test_a_projects_aliases_add_to_the_users(repo, sandbox):
    sandbox.configure(aliases={"database": ["db"], "queue": ["mq"]})
    repo.configure(aliases={"database": ["pg", "db"]})
    merged = config.load(repo.memory / "config.yaml").settings.aliases
    assert merged == {"database": ["db", "pg"], "queue": ["mq"]}


def test_summary_max_length_and_auto_tag_shape_new_cards(repo, memory):
    repo.configure(summary_max_length=60, auto_tag=False)
    repo.cmh("process", RecordedSession(repo, FACT).transcript)
    (fact,) = (card for card in memory.cards() if card.type != "session")
    assert 40 < len(fact.text) <= 60
    memory.remember("Invoices are numbered per tenant.")
    assert "tags:" not in "".join(repo.cards().values())
    repo.configure()
    assert "ledger" in memory.remember("Refunds go through the ledger.").card.tags


def test_the_model_and_the_language_reach_the_api(repo, sandbox, api):
    sandbox.configure(distiller="api", model="our-own", card_language="zh")
    sandbox.env |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": api.url}
    repo.cmh("process", RecordedSession(repo, FACT).transcript, check=False)
    assert {request.body["model"] for request in api.requests} == {"our-own"}
    assert re.search(r"characters, in \w* ?Chinese", str(api.requests[0].body["system"]))


def test_log_retention_days_ends_the_log(repo, sandbox, memory):
    repo.cmh("process", RecordedSession(repo, FACT).transcript)
    for days, is_kept in (1, True), (0, False):
        sandbox.configure(log_retention_days=days)
        expire_logs(memory.workspace)
        assert bool(repo.json("search", "--sessions", ANSWER)) == is_kept


@pytest.mark.parametrize("typed", ["Manual", "MANUAL", "ｍａｎｕａｌ"])
def test_a_choice_holds_however_it_is_typed(repo, typed):
    path = repo.write_card("config.yaml", f"share: {typed}\n")
    assert config.load(path).settings.share == "manual"


def test_a_token_limit_too_large_to_count_is_refused():
    with pytest.raises(CmhError, match="daily_token_limit"):
        config.convert("daily_token_limit", "9" * 30, trusted=True)
