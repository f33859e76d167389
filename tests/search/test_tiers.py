"""Cards in full, cards named, and what the session adds to a prompt."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rig.sandbox import Session
from rig.stub_api import text, tool

from claude_mem_hooks.curation.evaluation import Label, trade_off
from claude_mem_hooks.text import count_tokens

REGIONS = ("Lisbon", "Osaka", "Quito", "Perth", "Accra", "Tromso", "Cusco", "Hanoi")
BROAD = "I want to redesign how the warehouse ships parcels"
POOL = "The proxy cuts idle connections. So pool_recycle is 240."
SURE = "why does the proxy cut idle connections?"


@pytest.fixture
def warehouses(write):
    """Cards that are all equally near a broad prompt."""
    for name in REGIONS:
        write(name, f"The {name} warehouse ships parcels", f"It closes early. Ask for {name} desk.")


def lines(context):
    return re.findall(r"^- .*", context, re.MULTILINE)


def test_likely_cards_are_named_and_at_most_five(warehouses, chat):
    context = chat.prompt(BROAD)
    assert "<card" not in context
    assert len(lines(context)) == 5
    assert re.fullmatch(
        r"- The (\w+) warehouse ships parcels \(\.memory/\1\.md\)", lines(context)[0]
    )
    assert chat.message.startswith("Memory: named: The ")


def test_a_named_card_is_named_once_and_can_still_be_given_in_full(warehouses, chat):
    first = lines(chat.prompt(BROAD))
    assert not set(first) & set(lines(chat.prompt(BROAD)))
    name = first[0].split()[2]
    assert f"Ask for {name} desk" in chat.prompt(f"does the {name} desk close early?")


@pytest.mark.parametrize("chatter", ["thanks", "go ahead", "好的，继续", "looks good"])
def test_chatter_gets_neither_tier(write, chat, chatter):
    write("pool", "Idle connections", POOL)
    chat.answer(f"Go ahead? It looks good. {POOL}")
    assert chat.prompt(chatter) == ""


def test_a_chore_gets_no_card_that_only_shares_a_word(write, chat):
    write("push", "Push notifications need a topic", "The broker drops those without one.")
    write("drafts-api", "Invoices stay in draft for a day", "Then they are open to payment.")
    assert "<card" not in chat.prompt("push and open a draft PR")


def test_a_request_of_common_words_finds_its_card(write, chat):
    write("uv", "Run the tests with uv run pytest", "Plain pytest finds the wrong Python.")
    assert "uv run pytest" in chat.prompt("run the tests")


def test_a_wrapper_does_not_hide_the_prompt(write, chat):
    write("pool", "Idle connections", POOL)
    write("stray", "Workspace branches are renamed", "Parallel agents each get a workspace branch.")
    wrapper = "Parallel agents each get a workspace. Rename the workspace branch.\n" * 9
    context = chat.prompt(f"<system_instruction>\n{wrapper}</system_instruction>\n{SURE}")
    assert ("pool_recycle" in context, "stray" in context) == (True, False)


@pytest.mark.parametrize("by_stop_hook", [True, False])
def test_the_turn_before_decides_between_cards(warehouses, repo, chat, by_stop_hook):
    said = "The Hanoi desk closes early, so ask for the Hanoi desk first."
    earlier = Session(repo, client=object())
    if by_stop_hook:
        chat.answer(said)
    else:
        earlier._append("user", "what is late?")
        earlier._append("assistant", [{"type": "text", "text": said}])
    context = chat.prompt(BROAD, transcript_path=str(earlier.transcript))
    assert re.findall(r"(\w+)\.md", context)[0] == "Hanoi"


def test_a_vague_follow_up_gets_no_card_in_full(write, chat):
    write("pool", "Idle connections", POOL)
    chat.answer(f"There are three findings. {POOL}")
    assert "<card" not in chat.prompt("fix the proxy one")


@pytest.mark.parametrize("route", ["prompt", "ExitPlanMode", "Write"])
def test_a_plan_is_read_like_a_prompt(write, sandbox, chat, route):
    write("pool", "Idle connections", POOL)
    plan = "# Keep idle connections alive\n\nThe proxy cuts idle connections; raise pool_recycle."
    if route == "prompt":
        trailer = (
            "If you need specific details from before exiting plan mode, "
            "read the full transcript at: /a.jsonl"
        )
        context = chat.prompt(f"Implement the following plan:\n\n{plan}\n\n{trailer}")
    else:
        file = {"file_path": f"{sandbox.home}/.claude/plans/a.md", "content": plan}
        context = chat.fire(
            "file", tool_name=route, tool_input=file if route == "Write" else {"plan": plan}
        )
    assert POOL in context


def test_a_card_that_claude_may_not_open_is_named_with_its_first_sentence(
    warehouses, repo, open_chat
):
    (repo.path / "web").mkdir()
    line = lines(open_chat(repo.path / "web").prompt(BROAD))[0]
    assert re.search(rf"parcels: It closes early\. \({repo.memory}/\w+\.md\)$", line)


def test_a_path_is_right_after_claude_changes_folder(warehouses, repo, chat):
    (repo.path / "web").mkdir()
    assert f"parcels ({repo.memory}/" in chat.prompt(BROAD, cwd=str(repo.path / "web"))


def test_a_named_card_comes_with_one_that_disagrees(warehouses, write, chat):
    write("old", "The warehouse ships parcels in 5 days", "", created="2026-01-01")
    write("new", "The warehouse ships parcels in 2 days", "", created="2026-02-01")
    assert re.findall(r"(\w+)\.md", chat.prompt(BROAD))[:2] == ["new", "old"]


def test_a_line_warns_as_the_card_would(write, chat):
    write("old", "Freeze all releases", when=["git push"], ttl=31, created="2020-01-01")
    assert "(.memory/old.md) Note: past its time" in chat.run("git push")


def test_only_a_named_card_that_is_opened_counts_as_used(warehouses, memory, chat):
    opened, unopened = (line.split()[2] for line in lines(chat.prompt(BROAD))[:2])
    assert chat.read(f".memory/{opened}.md") == chat.read(f".memory/{opened}.md") == ""
    assert [memory.card(name).recalls for name in (opened, unopened)] == [1, 0]
    assert "<card" not in chat.prompt(f"does the {opened} desk close early?")


def test_verdicts_have_the_tier_and_the_words(warehouses, write, memory):
    write("pool", "Idle connections", POOL)
    best = memory.preview(SURE).verdicts[0]
    assert (best.card, best.tier) == ("pool", "full")
    assert set(best.words) == {"proxy", "cut", "idle", "connections"}
    found = memory.preview(BROAD)
    assert [v.card for v in found.verdicts if v.tier == "named"] == [c.id for c in found.named]
    assert set(found.verdicts[0].words) == {"warehouse", "ships", "parcels"}


def test_eval_tells_the_tiers_apart(warehouses, memory):
    with memory._retriever() as retriever:
        rows = trade_off(retriever, [Label(BROAD, list(REGIONS))])
    assert [(row.delivered, row.named) for row in rows if row.threshold == 0.5] == [(0, 100)]


def test_why_lists_the_cards_that_a_tool_call_brought(write, memory, chat):
    write("sign", "Commits are signed", when=["git commit"])
    chat.prompt("thanks")
    chat.run("git add .")
    (verdict,) = memory.why().prompts[0].verdicts
    assert (verdict.card, verdict.tier, verdict.outcome) == (
        "sign",
        "named",
        "named at a tool call",
    )


@pytest.mark.parametrize("lines", [0, 200])
def test_a_wish_to_forget_counts_beside_a_paste_of_any_length(write, memory, chat, lines):
    write("drafts/ci", "Deploys go through Jenkins", "Deploys go through Jenkins.", source="s")
    log = "12:00:01 INFO served a request\n" * lines
    chat.prompt(f"Forget what I said about Jenkins.\n```\n{log}```")
    assert memory.cards() == []


def test_a_count_of_zero_turns_both_tiers_off(warehouses, write, repo, chat):
    write("sign", "Commits are signed", when=["git commit"])
    repo.configure(recall_count=0)
    assert chat.prompt(BROAD) == chat.run("git commit") == ""


@settings(max_examples=25)
@given(
    budget=st.sampled_from([100, 200, 800]),
    title=st.lists(st.sampled_from(["</memory>", "<card ", "订", "😀" * 90, " a", "\u200b"])),
)
def test_lines_fit_the_budget_and_stay_in_the_frame(write, repo, open_chat, budget, title):
    repo.configure(recall_max_tokens=budget)
    for n in range(6):
        write(f"{n}<card", f"Rule {''.join(title)}", when=["make"])
    context = open_chat().run("make")
    assert count_tokens(context) <= budget
    assert re.findall(r"</?\w+", context) in ([], ["<memory", "</memory"])
    assert context or budget < 800


def test_claude_opens_a_named_card_without_asking(project, client, api):
    project.write_card(
        "sign.md", "---\nwhen: [git status]\n---\n# Commits are signed\n\nUse key K9."
    )

    def as_claude(request):
        said = json.dumps(request.body["messages"])
        if "Use key K9" in said or "tool_use" in said.partition("Commits are signed")[2]:
            return text("Done.")
        if named := re.search(r"Commits are signed \((.*?)\)", said):
            return tool("Read", file_path=named[1])
        return tool("Bash", command="git status")

    api.load(as_claude)
    result = client.ask("Have a look.", "--permission-mode", "default")
    assert result["permission_denials"] == []
    assert api.requests[-1].contains("Use key K9")
    assert project.json("show", "sign")["recalls"] == 1
