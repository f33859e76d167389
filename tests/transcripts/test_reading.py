"""Reading a file, however long or damaged it is."""

import os
import tracemalloc

import pytest
from helpers.records import assistant, call, encode, label, result, user
from hypothesis import given
from hypothesis import strategies as st

from claude_mem_hooks.transcripts import records
from claude_mem_hooks.transcripts.turns import TAIL_BYTES, Tail, read_tail, read_transcript


@pytest.mark.parametrize(
    ("seen", "own"), [(["old", "new"], "new"), (["old", "own", "other"], "own"), ([], "own")]
)
def test_the_files_own_session(write, seen, own):
    assert read_transcript(write(*(user("a", sessionId=s) for s in seen))).session_id == own


def test_ids_are_unique_without_uuids_and_within_a_record(write):
    both = user([result("", id)["message"]["content"][0] for id in "12"])
    lines = [user("yes", uuid=""), user("yes", uuid=""), user("a", uuid="x"), user("a", uuid="x")]
    lines += [call("Bash", "1", command="a"), call("Bash", "2", command="a"), both]
    turns = read_transcript(write(*lines)).turns
    assert len(turns) == len({turn.id for turn in turns}) == 5


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (b'\xef\xbb\xbf{"type":"user","message":{"content":"a"}}\r\n', "a"),
        (b'{"type":"user","message":{"content":"a\xff"}}\n', "a\ufffd"),
        (b'{"type":"user","message":{"content":"a\\ud83d"}}\n', "a?"),
        (b'{"type":"user","cwd":null,"uuid":7,"origin":[],"message":{"content":"a"}}\n', "a"),
        (b'{"type":"user","message":{"content":[1,{"type":"text","text":"a"}]}}\n', "a"),
    ],
)
def test_damaged_lines_are_mended(read, line, text):
    assert read(line) == [f"user: {text}"]


def test_damaged_output_is_mended(write):
    answer = encode([result("bad \ud83d X", error=True, uuid="r")]).replace(b"X", b"\xff")
    [turn] = read_transcript(write(call("Bash", command="a"), answer)).turns
    assert turn.error == "bad ? \ufffd"


def test_lines_without_a_record_are_skipped(read):
    junk = [b"\n", b"null\n", b"[1]\n", b"{oops\n", b'{"a":' * 50_000 + b"\n", b'{"type":"user"}\n']
    assert read(*junk, user("a"), b'{"type":"user","message":{"content":"cut') == ["user: a"]


def test_a_line_past_the_limit_is_skipped_without_being_held(write, monkeypatch):
    monkeypatch.setattr(records, "MAX_LINE_BYTES", 1000)
    path = write(user("a"), user("x" * 12_000_000), user("b"))
    tracemalloc.start()
    turns = read_transcript(path).turns
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert [label(turn) for turn in turns] == ["user: a", "user: b"]
    assert peak < 6_000_000


def test_the_tail_is_only_the_end(write):
    tail = read_tail(write(user("early"), user("x" * TAIL_BYTES), user("late")))
    assert [turn.text for turn in tail.turns] == ["late"]


def test_no_file_means_an_empty_tail(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path / "missing", tmp_path, tmp_path / "pipe"):
        assert read_tail(path) == Tail([], 0)


def test_context_tokens(write):
    usage = {"input_tokens": 1, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
    real = assistant("a", usage={**usage, "output_tokens": 4000})
    other = {"input_tokens": 9}
    others = [assistant("b", "<synthetic>", other), assistant("c", usage=other, isSidechain=True)]
    boundary = {"type": "system", "subtype": "compact_boundary"}
    assert read_tail(write(real, *others)).context_tokens == 321
    assert read_tail(write(real, boundary)).context_tokens == 0
    assert read_tail(write(real, boundary, assistant("d", usage=other))).context_tokens == 9


texts = st.text(st.characters() | st.just("\ud83d"), max_size=5)
junk = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["answers", "content", "text", "kind"]), inner, max_size=2
        )
    ),
    max_leaves=4,
)
links = st.sampled_from(["a", "b", "c", "d", "", None])
odd_records = st.builds(
    lambda record, fields: {**record, **fields},
    st.builds(user, texts | junk)
    | st.builds(assistant, texts | junk, usage=junk)
    | st.builds(call, st.sampled_from(["Bash", "Edit", "AskUserQuestion"]), command=junk)
    | st.builds(result, junk, error=st.booleans(), toolUseResult=junk),
    st.fixed_dictionaries({}, optional={"uuid": links, "parentUuid": links, "cwd": junk}),
)


@given(st.lists(odd_records, max_size=8))
def test_any_records_give_sound_turns(write, lines):
    turns = read_transcript(write(*lines)).turns
    assert len({turn.id for turn in turns}) == len(turns)
    assert all(turn.text and (turn.text + turn.error + turn.cwd).encode() for turn in turns)
