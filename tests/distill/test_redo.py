"""`cmh process --redo`."""

import time

import pytest
from rig.stub_api import error

from claude_mem_hooks.db.log import Log
from distill.kit import EXPORT, INVOICES, PORT, Desk, by_model, echo, fact, reply

JUNK, TASTE = "Still waiting on three reviews", "I like Option C"


@pytest.fixture
def desk(repo, api):
    """One session has left junk, a junk preference and three fair cards."""
    desk = Desk(repo)
    facts = [*map(fact, (JUNK, PORT, INVOICES, EXPORT)), fact(TASTE, type="preference")]
    desk.use_api(api, [reply(*facts)])
    desk.tell(JUNK, TASTE, PORT, INVOICES, EXPORT)
    api.load([reply(*(fact(each, title="By the model") for each in (PORT, INVOICES, EXPORT)))])
    return desk


def card(desk, body):
    return next(stored for stored in desk.cards() if stored.card.body == body)


def test_it_shows_the_cost_asks_and_spares_what_a_person_touched(sandbox, desk, api, memory):
    shared, edited = card(desk, INVOICES), card(desk, EXPORT)
    memory.share(shared.id)
    memory.update(edited.id, {"importance": 5})
    assert "add --yes" in desk.project.refusal("process", "--redo")
    assert (len(desk.facts()), len(api.requests)) == (5, 1)
    told = desk.project.cmh("process", "--redo", "--yes")
    assert "1 logged session to distil again: about" in told
    assert "4 automatic cards will be replaced" in told
    assert (desk.facts(), by_model(desk)) == ([INVOICES, EXPORT, PORT], [PORT])
    assert {shared.id, edited.id} < {stored.id for stored in desk.cards()}
    assert (sandbox.personal_cards(), len(desk.cards(sessions=True))) == ([], 1)


def test_nothing_goes_before_its_replacement_is_written(desk, api):
    before = desk.project.cards()
    api.load(lambda request: error(529, "overloaded_error", "busy"))
    assert "Not finished" in desk.project.cmh("process", "--redo", "--yes")
    assert desk.project.cards() == before
    api.load([reply(fact(PORT))])
    desk.work_later()
    assert desk.facts() == [PORT]


def test_what_git_clean_took_comes_back_and_what_was_forgotten_does_not(desk, api, memory):
    memory.forget(card(desk, EXPORT).id)
    desk.project.git("clean", "-fdx")
    api.load(echo)
    desk.project.cmh("process", "--redo", "--yes")
    assert {PORT, INVOICES} <= set(desk.facts())
    assert not api.requests[-1].contains("nightly export")
    assert EXPORT not in desk.in_repo()


def test_cards_whose_log_has_gone_are_listed_and_archived(desk, api):
    Log(desk.db, desk.workspace.project.id).expire(before=time.time())
    told = desk.project.cmh("process", "--redo", "--yes")
    assert JUNK in told
    assert (desk.facts(), len(desk.facts("archived")), len(api.requests)) == ([], 5, 1)
