import pytest
from helpers.records import encode, label

from claude_mem_hooks.transcripts.turns import read_transcript


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    path = tmp_path_factory.mktemp("transcripts") / "own.jsonl"

    def write(*lines):
        path.write_bytes(encode(lines))
        return path

    return write


@pytest.fixture
def read(write):
    return lambda *lines: [label(turn) for turn in read_transcript(write(*lines)).turns]
