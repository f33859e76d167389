"""What `local` makes of facts told in passing, and of asides."""

import pytest
from rig.sandbox import SHARED_MODELS

from claude_mem_hooks.distill.local import extract
from claude_mem_hooks.search.embedding.encoder import Encoder
from claude_mem_hooks.search.embedding.fetch import install_model
from distilling.local.turns import assistant, command, edit, user

LABELS = (user("add a price to the shelf labels"), edit("labels.py"), assistant("Done."))


@pytest.fixture(scope="module")
def encode():
    install_model(SHARED_MODELS)
    return Encoder(SHARED_MODELS).encode


def texts(*turns, encode=None):
    return [fact.text for fact in extract(turns, encode=encode).facts]


def test_a_cause_and_its_later_fix_share_a_card():
    [text] = texts(
        user("the totals on the receipt are off"),
        command("make receipt"),
        assistant("It is wrong because `sum_lines` rounds every line before adding."),
        user("go on"),
        edit("receipt.py"),
        assistant("Changed it to call `round_once` on the grand total."),
    )
    assert "sum_lines" in text
    assert "round_once" in text


def test_reports_of_routine_changes_leave_no_card():
    assert not texts(
        user("change the address in the footer"),
        edit("Footer.tsx"),
        assistant("Updated the address in src/Footer.tsx and added a link."),
        user("make it grey"),
        edit("Footer.tsx"),
        assistant("It uses text-gray-500 now, the same as Pricing.tsx."),
    )


@pytest.mark.parametrize(
    ("rule", "aside"),
    [
        ("label prices must include VAT", "the neighbours are having a barbecue"),
        ("标签上的价格必须含税", "楼下在放鞭炮吵死了"),
    ],
)
def test_only_the_model_cuts_an_aside_that_no_word_gives_away(encode, rule, aside):
    said = (*LABELS, user(f"{rule}, {aside}"))
    assert aside in texts(*said)[0]
    assert [text.rstrip(".。") for text in texts(*said, encode=encode)] == [rule]


@pytest.mark.parametrize(
    "said",
    [
        "Never deploy on Fridays, because I pick up the kids.",
        "Never restart the broker, unless I am on holiday.",
        "周五不要发版，因为我要去接孩子。",
    ],
)
def test_the_model_leaves_a_personal_reason_with_its_rule(encode, said):
    assert texts(*LABELS, user(f"{said}"), encode=encode) == [said]
