"""Hybrid recall, with the real model."""

import json
import random
from pathlib import Path

import pytest
from rig.sandbox import Session, ask, read_jsonl, wait_until

from claude_mem_hooks import Memory

CAT = "The office cat sleeps on the windowsill every afternoon."
ASKED = "办公室的猫每天下午在窗台上睡觉"
HELD_OUT = Path(__file__).parents[2] / "benchmarks/data/recall/coding-held-out"
WIDE = HELD_OUT.with_name("coding-wide")


def test_a_card_is_found_by_meaning_unless_that_is_off(semantic, repo, memory):
    repo.write_card("cat.md", CAT)
    assert [card.id for card in memory.preview(ASKED).cards] == ["cat"]
    assert memory.preview("rebase this branch and push it").cards == []
    repo.configure(semantic=False)
    assert memory.preview(ASKED).cards == []


def test_a_new_users_first_card_is_seldom_given_for_other_subjects(semantic, repo, memory):
    cards, prompts = (read_jsonl(WIDE / name) for name in ("cards.jsonl", "queries.jsonl"))
    rng, given = random.Random(0), []
    for card in rng.sample(cards, 30):
        repo.write_card("only.md", f"# {card['title']}\n\n{card['text']}")
        others = [p for p in prompts if p["relevant"] and card["id"] not in p["relevant"]]
        given += [bool(memory.preview(p["query"]).cards) for p in rng.sample(others, 10)]
    assert sum(given) < 0.1 * len(given)


def test_the_daemon_embeds_new_cards_by_itself(semantic, project):
    session = Session(project)
    session.start()
    project.write_card("deploy.md", "Canary deploys stop at ten percent.")
    assert "Canary" in ask(session, "when do canary deploys stop?").context
    project.write_card("cat.md", CAT)
    assert wait_until(lambda: CAT in ask(session, ASKED).context, 60)


def test_index_returns_with_the_vectors_built(semantic, project):
    project.write_card("cat.md", CAT)
    assert "1 card indexed by keywords and by meaning" in project.cmh("index", "--rebuild")
    assert CAT in Session(project).prompt(ASKED).context


def test_without_the_model_keywords_serve_and_doctor_says_so(sandbox, project):
    sandbox.configure(semantic=True)
    models = sandbox.home / ".cache/claude-mem-hooks/models"
    models.unlink()
    project.write_card("cat.md", CAT)
    assert CAT in Session(project).prompt("where does the office cat sleep?").context
    assert "keywords only" in project.cmh("doctor")
    assert not models.exists()


@pytest.mark.parametrize(("by_meaning", "least"), [(True, (58, 82)), (False, (45, 58))])
def test_quality_on_prompts_that_the_gate_was_not_fitted_to(semantic, sandbox, by_meaning, least):
    sandbox.configure(semantic=by_meaning)
    cards, delivered, named, false = read_jsonl(HELD_OUT / "cards.jsonl"), [], [], []
    memories = {}
    for name in {card["project"] for card in cards}:
        repo = sandbox.repo(name)
        for card in (card for card in cards if card["project"] == name):
            repo.write_card(f"{card['id']}.md", f"# {card['title']}\n\n{card['text']}")
        memories[name] = Memory(repo.path)
    for prompt in read_jsonl(HELD_OUT / "queries.jsonl"):
        found = memories[prompt["project"]].preview(prompt["query"])
        given = {card.id for card in found.cards}
        if prompt["relevant"]:
            delivered.append(not given.isdisjoint(prompt["relevant"]))
            named.append(any(card.id in prompt["relevant"] for card in found.cards + found.named))
        else:
            false.append(bool(given))
    assert 100 * sum(delivered) >= least[0] * len(delivered)
    assert 100 * sum(named) >= least[1] * len(named)
    assert 100 * sum(false) <= 5 * len(false)


def test_eval_prints_the_trade_off(project):
    project.write_card("cat.md", CAT)
    labels = [
        {"query": "where does the office cat sleep?", "relevant": ["cat"]},
        {"query": "order a new printer and toner for the upstairs office", "relevant": []},
    ]
    path = project.path / "labels.jsonl"
    path.write_bytes("\r\n".join(map(json.dumps, labels)).encode("utf-16"))
    rows = {row.pop("threshold"): row for row in project.json("eval", path)}
    assert list(rows[0]) == ["delivered", "precision", "false_injection", "named", "false_naming"]
    assert list(rows[0].values()) == [100, 50, 100, 100, 100]
    assert list(rows[0.5].values()) == [100, 100, 0, 100, 0]
    assert "0.5 (yours)" in project.cmh("eval", path)
    path.write_text('{"query": "a", "relevant": []}\n{"query": "b"}')
    assert "line 2" in project.refusal("eval", path)


def test_in_a_small_store_too_a_plan_has_more_to_beat_than_a_question(semantic, write, memory):
    fact = "getAllTags() lowercases every tag, so a tag page exists only for the lowercase slug."
    write("tags", "Tag pages are lowercase", fact)
    memory.index()
    plan = (
        "Add collections. A collection lists posts and series, has its own page, tags and cover"
        " image, shows in the sidebar, and fails the build when an entry is missing. Authors order"
        " the entries by hand, and readers move between them with arrows."
    )
    question = "why is there no tag page for an uppercase tag?"
    assert [len(memory.preview(prompt).cards) for prompt in (plan, question)] == [0, 1]
    for_plan, for_question = (memory.search(prompt)[0].evidence for prompt in (plan, question))
    assert for_plan["field"] > for_question["field"]
