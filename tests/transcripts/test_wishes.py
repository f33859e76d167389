import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from claude_mem_hooks.transcripts.wishes import Wish, wish_of

WORDINGS = Path(__file__).parents[2] / "benchmarks/data/wishes"


@pytest.mark.parametrize(
    "text",
    [
        "I'd like this to be forgotten after the session. We lost the tender. Close the project.",
        "回复之后请把这条消息从记忆中删除。我们丢了标，写封信",
    ],
)
def test_an_unusual_wording_is_private(text):
    assert wish_of(text) == Wish("private")


@pytest.mark.parametrize(
    "text",
    [
        "That wasn't meant for this chat.",
        "Back that out of your notes.",
        "Better not remember that, it may change.",
        "那是老黄历了，别记",
        "刚才那句当我放屁",
    ],
)
def test_an_unusual_wording_is_a_retraction(text):
    assert wish_of(text) == Wish("retract", reach="previous")


@pytest.mark.parametrize(
    "text",
    [
        "Before I forget, update the lock file.",
        "That didn't compile, revert the change.",
        "Put this in your notes: the queue drains at night.",
        "Don't save the thumbnail, render it on demand.",
        "刚才忘了说，端口要改",
        "把刚才加的按钮删掉",
    ],
)
def test_a_look_alike_is_no_wish(text):
    assert wish_of(text) is None


def lines_of(name):
    return (WORDINGS / name).read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("name", ["more-private.txt", "more-retract.txt"])
def test_the_weights_suit_the_features(name):
    """The rules alone find under 80% of these. If this fails, run benchmarks/fit_wishes.py."""
    texts = lines_of(name)
    assert sum(bool(wish_of(text)) for text in texts) > 0.9 * len(texts)


def test_a_request_to_forget_a_subject_is_not_taken_for_a_retraction():
    wishes = [wish_of(json.loads(line)["text"]) for line in lines_of("forget-about.jsonl")]
    assert sum(bool(wish and wish.kind == "forget") for wish in wishes) > 0.95 * len(wishes)


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(["no", "out", "别", "that", ",", ":", "\0", " ", "\n", "'", "`"])))
def test_what_stands_of_a_message_comes_from_it(pieces):
    text = "".join(pieces)
    wish = wish_of(text)
    assert not wish or set(wish.rest) <= {*text, " "}
