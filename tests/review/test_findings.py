import json
import os
import time
from pathlib import Path

import pytest
from helpers.projects import card, ids
from rig.sandbox import Session, read_jsonl, wait_until
from rig.stub_api import error, text

from claude_mem_hooks import CmhError, Filter, Memory, dates, review
from claude_mem_hooks.daemon import work
from claude_mem_hooks.db import projects
from claude_mem_hooks.files import write_atomically

RULE = "The invoice exporter retries at most 5 times."
KEY = "sk-ant-api03-" + "Zq7x9Lm2" * 6
FENCE = "PRIVATE KEY-----"
NEAR = [
    "The invoice exporter uploads finished ledgers to the archive bucket over SFTP.",
    "The invoice exporter uploads finished ledgers to the archive bucket over HTTPS.",
]


def summary(findings):
    return [(f.kind, sorted(f.cards), bool(f.diff)) for f in findings]


@pytest.fixture(params=["local", "api"])
def any_distiller(request, sandbox, api):
    use_model(sandbox, api, request.param)


def use_model(sandbox, api, distiller="api"):
    sandbox.configure(distiller=distiller)
    os.environ.update(ANTHROPIC_API_KEY="dummy", ANTHROPIC_BASE_URL=api.url)


def verdict_of(verdict, wording=""):
    return text(json.dumps({"verdicts": [{"pair": 0, "verdict": verdict, "text": wording}]}))


@pytest.mark.usefixtures("any_distiller")
class TestWithAndWithoutAModel:
    def test_duplicates_become_one_card_with_all_labels(self, repo, memory):
        for number in range(9):
            repo.write_card(f"d{number}.md", card(RULE, tags=f"t{number}", source="s"))
        repo.write_card("mine.md", card(RULE))
        before = repo.cards()
        assert {f.kind for f in memory.review()} == {"duplicate"}
        assert repo.cards() == before
        assert all(f.applied for f in memory.review(apply=True))
        [kept] = memory.cards(Filter(status="all"))
        assert (kept.id, len(kept.tags)) == ("mine", 9)

    @pytest.mark.parametrize(
        ("old", "new"),
        [
            (RULE, RULE.replace("5", "8")),
            ("订单服务使用 Redis 缓存。", "订单服务不使用 Redis 缓存。"),
        ],
    )
    def test_of_two_that_contradict_the_older_is_archived(self, repo, memory, old, new):
        repo.write_card("old.md", card(old, days_old=9))
        repo.write_card("new.md", card(new, days_old=1))
        assert summary(memory.review(apply=True)) == [("contradiction", ["new", "old"], True)]
        assert ids(memory.cards()) == ["new"]

    @pytest.mark.parametrize("newer", [{"days_old": 1, "source": "s"}, {}])
    def test_a_hand_written_or_undated_card_is_left_to_the_user(self, repo, memory, newer):
        repo.write_card("old.md", card(RULE, days_old=9))
        repo.write_card("new.md", card(RULE.replace("5", "8"), **newer))
        assert summary(memory.review(apply=True)) == [("contradiction", ["new", "old"], False)]
        memory.update("old", {"supersedes": "new"})
        assert (ids(memory.cards()), memory.review()) == (["old"], [])

    @pytest.mark.parametrize(
        "content",
        [
            f"# Staging\n\nCall it with {KEY} for now.\n",
            f"---\ncues: [{KEY}, staging]\n---\nStaging.\n",
            f"---\ntoken: {KEY}\nttl: 365\n---\nStaging.\n",
            f"-----BEGIN {FENCE}\n{'Zq7x9Lm2' * 8}\n-----END {FENCE}\nStaging.\n",
        ],
        ids=["body", "list", "field", "block"],
    )
    def test_a_secret_is_removed_and_never_shown(self, sandbox, repo, memory, api, content):
        repo.write_card("a.md", content)
        [finding] = memory.review(apply=True)
        assert (finding.kind, finding.applied) == ("secret", True)
        assert "Zq7x9Lm2" not in f"{finding} {api.requests}"
        assert b"Zq7x9Lm2" not in sandbox.stored_bytes()

    def test_expired_cards_go_and_long_lived_ones_are_archived(self, repo, memory):
        repo.write_card("short.md", card("Freeze deploys.", ttl=7, days_old=9))
        repo.write_card("long.md", card("The audit is in May.", ttl=365, days_old=400))
        repo.write_card("old.md", card("Use FTP.", key="k", days_old=90))
        repo.write_card("shield.md", card("Use nothing.", key="k", ttl=7, days_old=9))
        assert [f.blocking for f in memory.review(apply=True)] == [False, False]
        statuses = {each.id: each.status for each in memory.cards(Filter(status="all"))}
        assert statuses == {"long": "archived", "old": "superseded", "shield": "expired"}

    def test_a_pending_card_waits_for_approval(self, repo, memory):
        repo.write_card("rule.md", card(RULE))
        memory.workspace.register()
        pending = memory.workspace.stores["pending"].root
        write_atomically(
            pending / "guess.md", card("Builds may need Java.", source="s", confidence=0.4)
        )
        clash = card(RULE.replace("5", "8"), source="s", supersedes="rule")
        write_atomically(pending / "clash.md", clash)
        assert sorted(summary(memory.review(apply=True))) == [
            ("contradiction", ["clash", "rule"], False),
            ("pending", ["guess"], False),
        ]
        memory.approve("guess")
        memory.approve("clash")
        assert (ids(memory.cards()), memory.review()) == (["clash", "guess"], [])

    def test_a_broken_file_is_named_with_its_line(self, repo, memory):
        repo.write_card("a.md", "Text.\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other\n")
        [finding] = memory.review()
        assert (finding.kind, finding.blocking) == ("broken", True)
        assert "a.md: line 2" in finding.text


def test_only_an_unused_automatic_fact_is_offered_for_archiving(repo, memory):
    memory.workspace.register()
    for kind, words in ("fact", "Builds use Java."), ("decision", "Ship on Mondays."):
        repo.write_card(f"{kind}.md", card(words, type=kind, source="s", days_old=200))
        memory.workspace.usage.update(kind, written="digest")
    assert summary(memory.review()) == [("unused", ["fact"], True)]


def test_a_merge_revives_nothing(repo, memory):
    repo.write_card("first.md", card("Give up at once.", days_old=9))
    repo.write_card("a.md", card(RULE, days_old=5))
    repo.write_card("b.md", card(RULE, days_old=2, supersedes="first"))
    memory.review(apply=True)
    assert ids(memory.cards()) == ["a"]


def test_without_a_model_cards_of_one_title_are_joined(repo, memory):
    repo.write_card("a.md", "# Releases\r\n\r\nTag the commit first.\r\n")
    repo.write_card("b.md", "# Releases\n\nNever on Fridays.\n")
    [finding] = memory.review(apply=lambda finding: "+Never on Fridays." in finding.diff)
    assert not finding.blocking
    assert [each.text for each in memory.cards()] == [
        "# Releases\n\nTag the commit first.\n\nNever on Fridays."
    ]


@pytest.mark.parametrize(
    ("reply", "kinds", "left"),
    [
        (None, ["similar"], NEAR),
        (verdict_of("distinct"), [], NEAR),
        (verdict_of("contradiction"), ["contradiction"], NEAR[1:]),
        (verdict_of("same topic", "By SFTP or HTTPS."), ["similar"], ["By SFTP or HTTPS."]),
        (verdict_of("same topic", ""), ["similar"], ["\n\n".join(NEAR)]),
        (text("not JSON"), ["similar"], NEAR),
        (error(401, "authentication_error", "bad key"), ["similar"], NEAR),
    ],
)
def test_a_model_judges_what_words_cannot_tell(sandbox, repo, memory, api, reply, kinds, left):
    use_model(sandbox, api, "api" if reply else "local")
    api.load([reply])
    repo.write_card("a.md", card(NEAR[0], days_old=9))
    repo.write_card("b.md", card(NEAR[1], days_old=1))
    findings = memory.review(apply=True)
    assert [f.kind for f in findings] == kinds
    assert sorted(each.text for each in memory.cards()) == sorted(left)
    assert len(api.requests) == bool(reply)
    assert all(("no model" in f.text) == bool(reply) for f in findings if not f.applied)


@pytest.mark.parametrize("wording", ["It uploads ledgers.", "It uploads, and waits 900 seconds."])
def test_a_models_merge_that_drops_a_number_is_not_used(sandbox, repo, memory, api, wording):
    use_model(sandbox, api)
    api.load([verdict_of("same topic", wording)])
    repo.write_card("a.md", card(NEAR[0]))
    repo.write_card("b.md", card(f"{NEAR[1]} It waits 90 seconds."))
    memory.review(apply=True)
    [merged] = memory.cards()
    assert "90 seconds" in merged.text


def test_sound_cards_raise_no_alarm(repo, memory):
    notes = read_jsonl(Path(__file__).parents[2] / "benchmarks/data/recall/coding-wide/cards.jsonl")
    for note in notes:
        repo.write_card(f"{note['id']}.md", f"# {note['title']}\n\n{note['text']}\n")
    assert memory.review() == []


def test_check_fails_on_shared_faults_alone(repo, memory):
    repo.write_card("a.md", card(RULE))
    repo.write_card("lapsed.md", card("Freeze deploys.", ttl=7, days_old=9))
    write_atomically(memory.workspace.home.cards / "mine.md", f"My key is {KEY}")
    assert repo.cmh("review", "--check") == "0 findings.\n"
    repo.write_card("b.md", card(RULE))
    repo.refusal("review", "--check")
    assert "add --yes" in repo.refusal("review", "--apply")
    assert "--- .memory/b.md" in repo.cmh("review", "--apply", "--yes")
    assert ids(memory.cards(Filter(status="all"))) == ["a", "personal:mine"]


def test_each_weekly_finding_is_told_once_and_only_while_it_stands(repo, memory):
    def told():
        work.weekly_review(repo.path)
        return projects.notices(memory.workspace.db, memory.workspace.project.id)

    memory.remember(RULE)
    assert told() == []
    repo.write_card("b.md", card(RULE))
    assert told() == told() == ["`cmh review` has 1 suggestion"]
    projects.dismiss_notices(memory.workspace.db, memory.workspace.project.id, told())
    assert told() == []
    repo.write_card("lapsed.md", card("Freeze deploys.", ttl=7, days_old=9))
    assert told() == ["`cmh review` has 2 suggestions"]
    memory.review(apply=True)
    assert projects.notices(memory.workspace.db, memory.workspace.project.id) == []


def test_the_daemon_reviews_weekly(project):
    project.write_card("a.md", card(RULE))
    project.write_card("b.md", card(RULE))
    workspace = Memory(project.path).workspace
    workspace.db.put("last_review", time.time() - 8 * dates.DAY, workspace.project.id)
    Session(project).start()
    assert wait_until(lambda: projects.notices(workspace.db, workspace.project.id), 180)
    assert "has 1 suggestion" in Session(project).start().message
    assert wait_until(lambda: not projects.notices(workspace.db, workspace.project.id), 60)
    assert "cmh review" not in Session(project).start().message
    assert len(project.cards()) == 2


def test_a_card_split_between_two_scopes_is_no_contradiction(repo, memory):
    repo.write_card("all.md", card(RULE, days_old=9))
    repo.write_card("a.md", card(RULE, scope="a", supersedes="all", days_old=2))
    repo.write_card("b.md", card(RULE.replace("5", "8"), scope="b", supersedes="all", days_old=1))
    assert memory.review(apply=True) == []


def test_the_card_that_stays_takes_over_the_subject(repo, memory):
    repo.write_card("mine.md", card(RULE, days_old=9))
    repo.write_card("learned.md", card(RULE, key="retries", source="s", days_old=1))
    memory.review(apply=True)
    assert memory.remember("It gives up at once.", key="retries").supersedes == ["mine"]


def test_an_approval_that_fails_archives_nothing(sandbox, repo, memory):
    repo.write_card("rule.md", card(RULE))
    memory.workspace.register()
    clash = card(RULE.replace("5", "8"), source="s", supersedes="rule")
    write_atomically(memory.workspace.stores["pending"].root / "new/clash.md", clash)
    (repo.memory / "drafts").symlink_to(sandbox.root)
    with pytest.raises(CmhError, match="leads out"):
        memory.approve("clash")
    assert ids(memory.cards()) == ["rule"]


def test_a_card_that_changes_during_a_review_does_not_end_it(repo, memory):
    paths = [repo.write_card(f"{name}.md", f"{name}: use {KEY}") for name in "abc"]
    seen = memory.index()
    paths[0].unlink()
    paths[1].write_text("Mended meanwhile.")
    findings = review.run(memory.workspace, lambda: seen, lambda finding: False)
    assert [f.cards for f in findings if f.kind == "secret"] == [["c"]]
