"""Turns that the user took back."""

import pytest
from helpers.records import assistant, linked, user


def test_a_rewind_across_bookkeeping_and_a_compaction(read):
    boundary = {"type": "system", "subtype": "compact_boundary", "logicalParentUuid": "c"}
    assert read(
        linked(assistant("kept"), "a", None),
        linked(user("first try"), "b", "a"),
        linked(assistant("no"), "c", "b"),
        linked(boundary, "d", None),
        linked(user("go on"), "e", "d"),
        linked(user("caveat", isMeta=True), "f", "a"),
        linked(user("second try"), "g", "f"),
    ) == [
        "assistant: kept",
        "user rewound: first try",
        "assistant rewound: no",
        "user rewound: go on",
        "user: second try",
    ]


@pytest.mark.parametrize(("session", "flag"), [("one", " rewound"), ("two", "")])
def test_a_rewind_to_the_first_prompt(read, session, flag):
    assert read(
        linked(user("a", sessionId="one"), "a", None),
        linked(assistant("b"), "b", "a"),
        linked(user("c", sessionId=session), "c", None),
    ) == [f"user{flag}: a", f"assistant{flag}: b", "user: c"]


def test_the_branch_that_goes_on_is_the_live_one(read):
    lines = [linked(user("a"), "a", "x"), linked(user("b"), "b", "x"), linked(user("c"), "c", "a")]
    assert read(*lines) == ["user: a", "user rewound: b", "user: c"]


@pytest.mark.parametrize("parents", [("b", "a"), ("a", "b"), (None, None), ("lost", "gone")])
def test_broken_links_are_no_rewind(read, parents):
    lines = [linked(user(name), name, parent) for name, parent in zip("ab", parents, strict=True)]
    assert read(*lines) == ["user: a", "user: b"]
