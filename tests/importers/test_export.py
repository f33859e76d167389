"""`cmh export`, and importing what it wrote."""

import json
import os
import random
import shutil
import subprocess

import pytest
from helpers.importing import (
    KEY,
    SAVED_AS,
    described,
    holds_no_key,
    import_from,
    import_twice,
    statuses,
    stored,
    write_files,
)

from claude_mem_hooks import Memory, importers
from claude_mem_hooks.errors import CmhError
from claude_mem_hooks.importers import exports

FOLDERS = ["", "decisions/", "数据库/索引/", "a b/", "personal/", "temp/"]
SENTENCES = [
    "订单列表改用覆盖索引。",
    "Retry three times.",
    "---",
    "标签：缓存, 性能",
    '"q" \\n',
    "\t",
]
FIELDS = [
    "# why this card exists",
    "owner: {team: payments}  # not a field of ours",
    "status: archived",
    "pinned: yes",
    "created: 2026/3/{day}",
    "key: subject-{day}",
    "source: 3f2a9c1e-77aa-4c1d-9e0b-5d2f8a6b1c3{day}",
    "commit: 12e4",
    "ttl: 30",
    "supersedes: ['{other}']",
    "tags: [broken",
]


def fill(repo, rng, count=25):
    workspace = Memory(repo.path).workspace
    workspace.register()
    names = [f"{rng.choice(FOLDERS)}{rng.choice(['card', '卡片'])}-{n}" for n in range(count)]
    for name in names:
        other, day = rng.choice(names), str(rng.randint(1, 3))
        fields = [
            line.replace("{other}", other).replace("{day}", day)
            for line in rng.sample(FIELDS, rng.randrange(5))
        ]
        links = [f"[[{other}|see]]", f"[there](./{other}.md#top)"]
        body = ["Text.", *rng.choices(SENTENCES + links, k=rng.randrange(4))]
        text = "\n".join([*(["---", *fields, "---"] if fields else []), *body])
        data = rng.choice([str.encode, *SAVED_AS.values()])(text + "\n" * rng.randrange(3))
        root = rng.choice(list(workspace.stores.values())).root
        path = write_files(root, {f"{name}.md": data}) / f"{name}.md"
        os.utime(path, (0, rng.randrange(1_500_000_000, 1_700_000_000) + 0.25))


def exported(repo, path):
    records = Memory(repo.path).export_cards(personal=True).records
    if path.suffix == ".json":
        path.write_bytes(exports.as_json(records))
    else:
        exports.write_folder(records, path)
        for file in path.rglob("*.md"):  # as a copy or a clone would
            file.touch()
    return path


@pytest.mark.parametrize("name", ["out.json", "out"])
@pytest.mark.parametrize("seed", range(8))
def test_a_round_trip_loses_nothing(sandbox, repo, name, seed):
    fill(repo, random.Random(seed))
    files, cards = stored(repo), described(repo)
    path = exported(repo, sandbox.root / name)
    assert import_twice(repo, path).imported == []
    for shelf in Memory(repo.path).workspace.stores.values():
        shutil.rmtree(shelf.root, ignore_errors=True)
    other = sandbox.repo("other")
    assert len(import_twice(other, path).imported) == 25
    assert stored(other) == files
    assert described(other) == cards


@pytest.mark.parametrize("seed", range(10))
def test_names_that_clash_keep_their_relations(sandbox, repo, seed):
    rng, other = random.Random(seed), sandbox.repo("other")
    names = [f"{rng.choice(['', 'db/'])}c{n}" for n in range(12)]
    for n, name in enumerate(names):
        old = f"supersedes: [{names[n - 1]}]\n" if n and rng.random() < 0.4 else ""
        link = rng.choice(names)
        link = rng.choice([link, link.rpartition("/")[2]])
        repo.write_card(f"{name}.md", f"---\nmine: 1\n{old}---\n# Title {n}\n\nSee [[{link}]].")
    for name in rng.sample(names, 6):
        other.write_card(f"{name}.md", f"# Theirs\n\nAbout {name}.")

    def relations(repo):
        memory = Memory(repo.path)
        shown = [memory.show(card_id) for card_id in statuses(repo)]
        return {s.card.title: (s.card.status, sorted(n.title for n in s.neighbours)) for s in shown}

    done = import_twice(other, exported(repo, sandbox.root / "out.json"))
    assert sorted(card.outcome for card in done.imported) == ["new"] * 6 + ["renamed"] * 6
    assert relations(other) == relations(repo) | {"Theirs": ("active", [])}


def as_export(sandbox, *cards, **header):
    document = {"format": "claude-mem-hooks", "version": 1, "cards": cards} | header
    return write_files(sandbox.root, {"in.json": json.dumps(document)}) / "in.json"


def card(name, text="Some text.", shelf="project", **more):
    return {"shelf": shelf, "name": name, "text": text, **more}


def test_a_superseded_card_does_not_come_alive_under_a_new_name(sandbox, repo):
    successor = "---\nsupersedes: [a]\n---\nThe limit is 45."
    write_files(repo.memory, {"a.md": "The limit was 30, they say.", "b.md": successor})
    done = import_twice(
        repo, as_export(sandbox, card("a.md", "Limit: 30."), card("b.md", successor))
    )
    assert statuses(repo) == {"a": "superseded", "b": "active", done.imported[0].id: "archived"}


@pytest.mark.parametrize("written", range(3))
def test_an_interrupted_import_is_finished_by_the_next(sandbox, repo, written):
    def interrupted(items, step):
        yield from items[: written if step == "Writing" else None]
        if step == "Writing":
            raise KeyboardInterrupt

    other = sandbox.repo("other")
    successor = card("b.md", "---\nsupersedes: [a]\n---\nUnlike [[a]], see [[c]].")
    source = as_export(sandbox, successor, card("a.md", "See [[b]]."), card("c.md"))
    for each in repo, other:
        write_files(each.memory, {"a.md": "Theirs.", "c.md": "Theirs too."})
    memory = Memory(repo.path)
    with pytest.raises(KeyboardInterrupt):
        memory.import_cards(importers.read(memory, source), track=interrupted)
    assert import_twice(repo, source).known == written
    import_from(other, source)
    assert list(repo.cards().values()) == list(other.cards().values())


def test_a_value_that_changed_back_is_not_taken_for_a_double(sandbox, repo):
    write_files(repo.memory, {"a.md": "Limit 30.", "b.md": "---\nsupersedes: [a]\n---\nLimit 45."})
    back = card("c.md", "---\ncreated: 2026-05-01\nsupersedes: [b]\n---\nLimit 30.")
    import_twice(repo, as_export(sandbox, back))
    assert [name for name, status in statuses(repo).items() if "supers" not in status] == ["c"]


def test_moved_and_retagged_cards_are_known_and_linked_to(sandbox, repo):
    write_files(
        repo.memory, {"moved/x.md": "---\npinned: true\n---\nLimit 30.", "see.md": "See [[q]]."}
    )
    cards = card("a.md", "Limit 30."), card("b.md", "As [[a]] says."), card("see.md", "See [[r]].")
    done = import_twice(repo, as_export(sandbox, *cards))
    assert [each.outcome for each in done.imported] == ["new", "renamed"]
    assert (repo.memory / "b.md").read_text() == "As [[moved/x]] says."


def test_bad_records_are_named_and_skipped(sandbox, repo):
    bad = [
        7,
        {"name": "no-shelf.md"},
        card("shelf.md", shelf="main"),
        card("number.md", 5),
        card("empty.md", " "),
        card("date.md", modified="soon"),
        card("codec.md", encoding="rot13"),
        card("narrow.md", "订单", encoding="cp1252"),
        card("surrogate.md", "\ud800"),
        card("conflict.md", "<<<<<<< a\nx\n=======\ny\n>>>>>>> b\n"),
        card("huge.md", "word " * 220_000),
    ]
    done = import_twice(repo, as_export(sandbox, *bad, card("good.md")))
    assert statuses(repo) == {"good": "active"}
    assert sorted(int(s.record.split()[1]) for s in done.skipped) == list(range(1, len(bad) + 1))


@pytest.mark.parametrize("shelf", ["project", "private", "personal"])
def test_no_name_leaves_its_shelf(sandbox, repo, shelf):
    outside = write_files(sandbox.root / "outside", {"kept.md": "Mine."})
    workspace = Memory(repo.path).workspace
    workspace.register()
    root = write_files(workspace.stores[shelf].root, {"file": ""})
    (root / "link").symlink_to(outside)
    (root / "kept.md").symlink_to(outside / "kept.md")
    names = [
        *("../x.md", "a/../../x.md", f"{outside}/x.md", "..\\x.md", "C:\\x.md", "link/x.md"),
        *("file/x.md", ".git/x.md", "config.yaml", ".gitignore", "README.md", "a//x.md", ""),
        *("a\0.md", "a\n.md", "x" * 300 + ".md", "a/" * 500 + "x.md", "../", "a/", "\ud800.md"),
    ]
    source = as_export(sandbox, *(card(name, shelf=shelf) for name in [*names, "kept.md"]))
    done = import_twice(repo, source)
    assert len(done.skipped) == len(names)
    assert [each.outcome for each in done.imported] == ["renamed"]
    assert [path.read_text() for path in outside.iterdir()] == ["Mine."]
    assert list(sandbox.root.rglob("x.md")) == []


def test_secrets_go_and_the_fields_beside_them_stay(sandbox, repo):
    front = f"---\ntitle: {KEY} is ours\ntags: [a, {KEY}]\nstatus: archived\n# {KEY}\n---\n"
    cards = (
        card(f"{KEY}.md", f"{front}Use {KEY}."),
        card("b.md", f"---\nsupersedes: [{KEY}]\n---\nB"),
    )
    source = as_export(sandbox, *cards, card(f"../{KEY}.md"))
    done = import_twice(repo, source)
    assert [each.redacted for each in done.imported] == [True, True]
    assert statuses(repo) == {"redacted": "archived", "b": "active"}
    assert "supersedes: [redacted]" in (repo.memory / "b.md").read_text()
    assert KEY not in str(done)
    assert holds_no_key(sandbox, source)


def test_a_card_that_still_holds_its_secret_is_known(sandbox, repo):
    repo.write_card("a.md", f"Use {KEY}.")
    assert import_twice(repo, exported(repo, sandbox.root / "out.json")).known == 1


@pytest.mark.parametrize("form", SAVED_AS)
def test_json_as_users_save_it(sandbox, repo, form):
    text = "# 订单列表\n\n订单列表改用覆盖索引，不再回表。\n"
    source = as_export(sandbox, card("订单.md", text))
    document = json.dumps(json.loads(source.read_text()), ensure_ascii=False, indent=1)
    source.write_bytes(SAVED_AS[form](document))
    import_twice(repo, source)
    assert repo.cards() == {repo.memory / "订单.md": text}


def test_an_exported_draft_stays_a_draft(sandbox, repo):
    import_twice(repo, as_export(sandbox, card("a.md", shelf="private")))
    assert list(stored(repo)) == [("private", "a.md")]
    Memory(repo.path).share("a")
    assert import_from(repo, sandbox.root / "in.json").known == 1


def test_a_worktree_exports_each_card_once(sandbox, repo):
    write_files(repo.memory, {"both.md": "Main's.", "main.md": "Only main's."})
    repo.git("worktree", "add", sandbox.root / "tree")
    write_files(sandbox.root / "tree/.memory", {"both.md": "The worktree's."})
    records = Memory(sandbox.root / "tree").export_cards().records
    assert [record.text for record in records] == ["The worktree's.", "Only main's."]


def test_personal_cards_stay_personal_however_an_export_is_approached(sandbox, repo, memory):
    mine = memory.remember("I like short answers.", personal=True).card
    out = exported(repo, sandbox.root / "notes/backup")
    copy = sandbox.root / "old/claude-mem-hooks/cards"
    shutil.copytree(memory.workspace.home.cards, copy)
    os.remove(mine.path)
    for path in out / "personal", next(out.rglob("*.md")), out / "cmh-export.json", copy:
        assert [each.id for each in import_from(repo, path, dry_run=True).imported] == [mine.id]
    assert import_from(repo, out.parent).imported == []


def test_the_commands(sandbox, repo, memory):
    repo.write_card("a.md", "订单列表改用覆盖索引。")
    memory.remember("I like short answers.", personal=True)
    assert [each["name"] for each in json.loads(repo.cmh("export"))["cards"]] == ["a.md"]
    assert "Git repository" in repo.refusal("export", "out.json", "--personal")
    assert ".memory" in repo.refusal("export", ".memory/copy")
    assert "not an empty folder" in repo.refusal("export", sandbox.root)
    out = sandbox.root / "out.json"
    assert "2 cards (1 personal)" in repo.cmh("export", out, "--personal")
    assert out.stat().st_mode & 0o777 == 0o600
    assert "--yes" in repo.refusal("export", out)

    other = sandbox.repo("other")
    assert other.cmh("import", out, "--dry-run").splitlines() == [
        "new  project  a",
        "Would import 1 card from a JSON export; 1 already here.",
    ]
    assert not other.memory.exists()
    argv = [sandbox.cmh, "import", "-", "--json"]
    done = subprocess.check_output(argv, cwd=other.path, env=sandbox.env, input=out.read_bytes())
    assert json.loads(done)["imported"][0]["id"] == "a"
    assert "Skipped card 1 (../a.md)" in other.refusal(
        "import", as_export(sandbox, card("../a.md"))
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"format": "claude-mem-hooks", "version": 2, "cards": []}', "format version 2"),
        ('{"format": "claude-mem-hooks", "version": 1, "cards": [{"sh', "line 1 column"),
        ('{"format": "claude-mem-hooks", "version": 1}', "no list"),
        ("[]", "not from `cmh export`"),
        ("[" * 100_000, "cannot be read as JSON"),
        ("", "cannot be read as JSON"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_export_is_refused(sandbox, repo, content, cause):
    with pytest.raises(CmhError, match=cause):
        import_from(repo, write_files(sandbox.root, {"in.json": content}) / "in.json")


@pytest.mark.parametrize(("limit", "value"), [("MAX_CARDS", 2), ("MAX_STORE_BYTES", 15)])
def test_an_import_that_would_overfill_a_shelf_writes_nothing(
    sandbox, repo, monkeypatch, limit, value
):
    monkeypatch.setattr(f"claude_mem_hooks.cards.store.{limit}", value)
    repo.write_card("mine.md", "Mine.")
    with pytest.raises(CmhError, match="would hold more than"):
        import_from(repo, as_export(sandbox, card("a.md"), card("b.md", "Other.")))
    assert len(import_twice(repo, as_export(sandbox, card("a.md"))).imported) == 1
