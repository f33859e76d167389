"""Any Markdown file is a card, however it was saved."""

import contextlib
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from claude_mem_hooks import Memory, yaml_text
from claude_mem_hooks.cards import TYPES, Card, front_matter
from claude_mem_hooks.cards.front_matter import parse, render
from claude_mem_hooks.errors import CmhError

CARD = """\
---
type: decision   # a comment
tags: [数据库, no]
commit: 12e4
importance: 4
---
# 订单列表改用覆盖索引

原查询回表导致慢查询，改用 idx_order_user_status。
"""
SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": lambda text: f"\ufeff{text}".encode("utf-16-be"),
    "gbk": lambda text: text.encode("gbk"),
    "blank first line": lambda text: f"\n{text}".encode(),
}


def problems(memory):
    return [(name, problem.line, problem.text) for _, name, problem in memory.index().problems()]


def test_fields_keep_their_spelling():
    card, found = parse(CARD)
    assert found == []
    assert (card.type, card.tags, card.commit) == ("decision", ("数据库", "no"), "12e4")
    assert card.title == "订单列表改用覆盖索引"


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_card_as_users_save_it_equals_a_clean_one(repo, memory, save):
    repo.write_card("a.md", CARD)
    clean = memory.preview("订单列表慢查询")
    repo.write_card("a.md", save(CARD))
    saved = memory.preview("订单列表慢查询")
    assert "idx_order_user_status" in saved.text
    assert (saved.text, saved.cards[0].tags) == (clean.text, ["数据库", "no"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("用 Redis。\n\n标签：缓存，性能", {"tags": ("缓存", "性能")}),
        ("Use Redis.\n\n**Tags:** #cache, speed", {"tags": ("cache", "speed")}),
        (
            "---\nname: terse\ndescription: Short answers\nmetadata:\n  type: user\n---\nNo recap.",
            {"title": "terse", "type": "preference", "body": "Short answers\n\nNo recap."},
        ),
        ("---\ntitle: Pool size\n---\n## Problem\nToo small.", {"title": "Pool size"}),
        ("---\ntype: feedback\n---\nAsk first.", {"type": "constraint"}),
    ],
)
def test_other_conventions_are_read(text, expected):
    card, _ = parse(text)
    assert {name: getattr(card, name) for name in expected} == expected


def test_folders_are_tags_and_some_files_are_not_cards(repo, memory):
    for name in "payments/refunds/a.md", "README.md", "payments/readme.md", ".trash/b.md", "c.txt":
        repo.write_card(name, "Refunds go through the ledger.")
    assert [(c.id, c.tags) for c in memory.cards()] == [
        ("payments/refunds/a", ["payments", "refunds"])
    ]


def test_broken_front_matter_is_named_and_still_recalled(repo, memory):
    repo.write_card(
        "a.md", "---\ntype: fact\ntags: [a, b\n---\nKafka offsets commit after the write."
    )
    assert "Kafka offsets" in memory.preview("when do kafka offsets commit?").text
    assert problems(memory)[0][:2] == ("a.md", 3)


def test_a_bad_field_costs_only_that_field(repo, memory):
    repo.write_card("a.md", "---\ntype: gotcha\nimportance: lots\n---\nText.")
    assert (memory.card("a").type, memory.card("a").importance) == ("gotcha", 3)
    assert problems(memory) == [
        ("a.md", 3, "bad value for `importance`: expected a number from 1 to 5")
    ]


def test_doctor_names_conflicted_and_oversized_cards(project):
    project.write_card(
        "a.md", "Kafka lag\n<<<<<<< HEAD\nlimit 5\n=======\nlimit 9\n>>>>>>> other\n"
    )
    project.write_card("big.md", "Kafka lag limit. " * 70_000)
    assert Memory(project.path).search("kafka lag limit") == []
    report = project.cmh("doctor", check=False)
    assert "a.md: line 2: has merge-conflict markers" in report
    assert "big.md: line 1: is larger than 1 MB" in report


def test_links_and_pipes_are_not_read(sandbox, repo, memory):
    outside = sandbox.root / "outside"
    outside.mkdir()
    (outside / "secret.md").write_text("The vault combination is marmalade.")
    (repo.memory / "file.md").symlink_to(outside / "secret.md")
    (repo.memory / "folder").symlink_to(outside)
    os.mkfifo(repo.memory / "pipe.md")
    assert memory.search("vault combination") == []
    linked = sandbox.repo("linked")
    linked.memory.symlink_to(outside)
    assert Memory(linked.path).search("vault combination") == []


@pytest.mark.parametrize(
    "front_matter",
    [
        "tags: " + "[" * 30_000,
        "a0: &a0 [x]\n"
        + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 40))
        + "tags: *a39",
        "tags: " + "x" * 100_000,
    ],
    ids=["nesting", "aliases", "length"],
)
def test_front_matter_past_the_limits_is_a_problem_not_a_hang(front_matter):
    card, found = parse(f"---\n{front_matter}\n---\nStill text.")
    assert card.body.endswith("Still text.")
    assert len(found) == 1


line = st.text(st.characters(exclude_categories=["Cc", "Cs", "Z"]), min_size=1, max_size=20)


@given(type=st.sampled_from(TYPES), key=line, cues=st.lists(line, max_size=3), source=line)
def test_what_is_written_is_read_back(type, key, cues, source):
    card = Card(
        title="T", body="B", type=type, key=key, cues=tuple(cues), source=source, created=1e9
    )
    assert parse(render(card)) == (card, [])


pieces = [
    "---\n",
    "tags:",
    " [",
    "]",
    "{",
    "\n",
    "- ",
    "ttl: ",
    "created: ",
    "1e999",
    "nan",
    "0001-01-01",
    "*a",
    "&a ",
    "!!x ",
    "? ",
    "\0",
    "# ",
    "é",
]


@given(st.lists(st.sampled_from(pieces), max_size=12))
def test_no_front_matter_loses_the_text(parts):
    card, _ = parse(f"---\n{''.join(parts)}\n---\nThe text.")
    assert "The text." in card.text


def test_aliases_count_at_their_full_length():
    long = "a: &a " + "x," * 10_000
    assert len(yaml_text.load_mapping(f"{long}\ntags: *a")["tags"]) == 20_000
    with pytest.raises(yaml_text.YamlError, match=r"line 2: longer than .* with its aliases"):
        yaml_text.load_mapping(f"{long}\ntags: [{'*a,' * 100}]")


def test_a_list_on_one_line_has_the_limit_of_any_list():
    names = [f"f{number}" for number in range(5000)]
    card, _ = front_matter.parse(f"---\nfiles: {', '.join(names)}\n---\nText.")
    assert list(card.files) == names[:100]


PIECES = [*"\n\n :-[]{},&*!|>?#'\"\\%\t\x85a", "tags", "created", "%ff", "%ed%a0%80", ": ", "---"]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_front_matter_can_be_updated_or_is_refused(front):
    text = f"---\n{front}\n---\nThe text.\n"
    assert front_matter.parse(text)[0].body.endswith("The text.")
    with contextlib.suppress(CmhError):
        assert front_matter.parse(front_matter.with_field(text, "importance", 5))[0].importance == 5


@pytest.mark.parametrize("line", ["importance:\t2", "importance: 2\t# 备注 😀"])
def test_a_field_that_can_be_read_can_be_updated(line):
    text = f"---\ntags: [数据库, 😀]\n{line}\n---\nThe text.\n"
    assert front_matter.parse(text)[0].importance == 2
    changed = front_matter.with_field(text, "importance", 5)
    assert changed == text.replace(":\t2", ": 5").replace(": 2", ": 5")


def test_a_heading_pasted_from_a_web_page_is_a_title():
    assert front_matter.parse("#\xa0Retries\n\nFive.")[0] == Card(title="Retries", body="Five.")
