import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_mem_hooks import CmhError
from claude_mem_hooks.views import CardFile

ENCODINGS = {
    "utf-8": str.encode,
    "utf-8 with a mark": lambda text: text.encode("utf_8_sig"),
    "utf-16-le": lambda text: f"\ufeff{text}".encode("utf_16_le"),
    "utf-16-be": lambda text: f"\ufeff{text}".encode("utf_16_be"),
    "gb18030": lambda text: text.encode("gb18030"),
    "cp1252": lambda text: text.encode("cp1252"),
}
CHINESE = ["# 订单列表改用覆盖索引", "", "原查询回表导致慢查询，缓存方案因一致性问题被否决。  "]
FRENCH = ["# Café opening hours", "", "The résumé parser is naïve — it drops “quoted” names.  "]
# Each field as people type it, its new value, and the line that should result.
FIELDS = [
    ("status: active", "archived", "status: archived"),
    ("importance:   2   # low", 5, "importance: 5   # low"),
    ('"pinned" : no', True, '"pinned" : true'),
    ("tags: [a,  b]", ["a", "no"], "tags: [a, 'no']"),
    ("ttl:", 30, "ttl: 30"),
    ("scope:   # none yet", "web", "scope: web   # none yet"),
    ("key: 'it''s'", "a: b # c", "key: 'a: b # c'"),
]
BYSTANDERS = ["# a comment", "", "owner:    {team: pay}", "notes: |\n  status: x", "see:\n    - a"]


@settings(max_examples=150)
@given(
    lines=st.permutations([*(typed for typed, _, _ in FIELDS), *BYSTANDERS]),
    field=st.sampled_from(FIELDS),
    present=st.booleans(),
    encoding=st.sampled_from(list(ENCODINGS)),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    last_newline=st.booleans(),
)
def test_an_update_changes_one_line_alone(
    repo, memory, lines, field, present, encoding, newline, last_newline
):
    def file(front):
        body = FRENCH if encoding == "cp1252" else CHINESE
        text = "\n".join(["---", *front, "---", *body, *[""] * last_newline])
        return ENCODINGS[encoding](text.replace("\n", newline))

    typed, value, written = field
    name = typed.split(":")[0].strip('" ')
    wanted = [written if line == typed else line for line in lines]
    if not present:
        lines = [line for line in lines if line != typed]
        added = {"importance": "5", "pinned": "true", "scope": "web"}.get(name)
        wanted = [*lines, f"{name}: {added}" if added else written]
    path = repo.write_card("a.md", file(lines))
    memory.update("a", {name: value})
    assert path.read_bytes() == file(wanted)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Plain.\r\n", "---\r\ntags: [x]\r\n---\r\nPlain.\r\n"),
        ("---\r\n---\r\nA.", "---\r\ntags: [x]\r\n---\r\nA."),
        ("---\nttl: 7\n---\nA.\r\nB.\n", "---\nttl: 7\ntags: [x]\n---\nA.\r\nB.\n"),
        ("---\ntags:\n- a\n- b\n# c\nttl: 7\n---\nA.", "---\ntags: [x]\n# c\nttl: 7\n---\nA."),
        ("---\n{ttl: 7}\n---\nA.", "---\n{ttl: 7, tags: [x]}\n---\nA."),
    ],
)
def test_other_shapes_of_file(repo, memory, before, after):
    path = repo.write_card("a.md", before)
    memory.update("a", {"tags": ["x"]})
    assert path.read_bytes() == after.encode()


@pytest.mark.parametrize(
    ("front", "fields", "cause"),
    [
        ("ttl: 7", {"ttl": 8, "colour": "red"}, "no field `colour`"),
        ("ttl: 7", {"status": "gone"}, "active, archived"),
        ("ttl: [7", {"ttl": 8}, "front matter"),
        ("cues: &c [a]\ntags: *c", {"tags": ["b"]}, "cannot be changed alone"),
        ("cues: &c [a]\ntags: *c", {"cues": ["b"]}, "cannot be changed alone"),
    ],
)
def test_a_refused_update_leaves_the_file(repo, memory, front, fields, cause):
    path = repo.write_card("a.md", text := f"---\n{front}\n---\nText.\n")
    with pytest.raises(CmhError, match=cause):
        memory.update("a", fields)
    assert path.read_text() == text


def test_rewrite_does_not_overwrite_a_newer_save(repo, memory):
    path = repo.write_card("a.md", "First.")
    version = memory.read("a").version
    path.write_text("Saved in an editor.")
    with pytest.raises(CmhError, match="changed on disk"):
        memory.rewrite("a", CardFile("Second.", version))
    assert memory.rewrite("a", CardFile("Third.", memory.read("a").version)).text == "Third."


def test_the_edit_command(sandbox, repo, memory):
    path = repo.write_card("notes/a.md", "---\nttl: 7\n---\nOld words.\n")
    repo.cmh("edit", "./.memory/notes/a.md", "--set", "tags=[数据库, db]", "--set", "ttl=0")
    sandbox.env["EDITOR"] = "perl -pi -e s/Old/New/"
    repo.cmh("edit", "a")
    assert path.read_text() == "---\nttl: 0\ntags: [数据库, db]\n---\nNew words.\n"
    sandbox.env["EDITOR"] = "perl -pi -e s/0/soon/"
    assert "line 2: bad value for `ttl`" in repo.refusal("edit", "a")


@pytest.mark.parametrize("threads", [None, "4"])
def test_the_editor_gets_the_users_own_environment(sandbox, repo, threads):
    path = repo.write_card("note.md", "Threads: N\n")
    sandbox.env["EDITOR"] = "perl -pi -e 's/N/$ENV{OPENBLAS_NUM_THREADS}/'"
    sandbox.env.pop("OPENBLAS_NUM_THREADS", None)
    sandbox.env.update({"OPENBLAS_NUM_THREADS": threads} if threads else {})
    repo.cmh("edit", "note")
    assert path.read_text() == f"Threads: {threads or ''}\n"
