"""`cmh process --redo`."""

import time

import pytest
from helpers.distilling import EXPORT, INVOICES, PORT, Pipeline, by_model, echo, fact, reply
from rig.stub_api import error

from claude_mem_hooks.db.sessions import Log

JUNK, TASTE = "Still waiting on three reviews", "I like Option C"


@pytest.fixture
def distilled(repo, api):
    """One session has left junk, a junk preference and three fair cards."""
    distilled = Pipeline(repo)
    facts = [*map(fact, (JUNK, PORT, INVOICES, EXPORT)), fact(TASTE, type="preference")]
    distilled.use_api(api, [reply(*facts)])
    distilled.tell(JUNK, TASTE, PORT, INVOICES, EXPORT)
    api.load([reply(*(fact(each, title="By the model") for each in (PORT, INVOICES, EXPORT)))])
    return distilled


def card(distilled, body):
    return next(stored for stored in distilled.cards() if stored.card.body == body)


def test_it_shows_the_cost_asks_and_spares_what_a_person_touched(sandbox, distilled, api, memory):
    shared, edited = card(distilled, INVOICES), card(distilled, EXPORT)
    memory.share(shared.id)
    memory.update(edited.id, {"importance": 5})
    assert "add --yes" in distilled.project.refusal("process", "--redo")
    assert (len(distilled.facts()), len(api.requests)) == (5, 1)
    told = distilled.project.cmh("process", "--redo", "--yes")
    assert "1 logged session to distil again: about" in told
    assert "4 automatic cards will be replaced" in told
    assert (distilled.facts(), by_model(distilled)) == ([INVOICES, EXPORT, PORT], [PORT])
    assert {shared.id, edited.id} < {stored.id for stored in distilled.cards()}
    assert (sandbox.personal_cards(), len(distilled.cards(sessions=True))) == ([], 1)


def test_nothing_goes_before_its_replacement_is_written(distilled, api):
    before = distilled.project.cards()
    api.load(lambda request: error(529, "overloaded_error", "busy"))
    assert "Not finished" in distilled.project.cmh("process", "--redo", "--yes")
    assert distilled.project.cards() == before
    api.load([reply(fact(PORT))])
    distilled.work_later()
    assert distilled.facts() == [PORT]


def test_what_git_clean_took_comes_back_and_what_was_forgotten_does_not(distilled, api, memory):
    memory.forget(card(distilled, EXPORT).id)
    distilled.project.git("clean", "-fdx")
    api.load(echo)
    distilled.project.cmh("process", "--redo", "--yes")
    assert {PORT, INVOICES} <= set(distilled.facts())
    assert not api.requests[-1].contains("nightly export")
    assert EXPORT not in distilled.in_repo()


def test_cards_whose_log_has_gone_are_listed_and_archived(distilled, api):
    Log(distilled.db, distilled.workspace.project.id).expire(before=time.time())
    told = distilled.project.cmh("process", "--redo", "--yes")
    assert JUNK in told
    assert (distilled.facts(), len(distilled.facts("archived")), len(api.requests)) == ([], 5, 1)
