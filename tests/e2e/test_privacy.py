"""What the user asks not to be kept, takes back or forgets is in no log, request or card."""

import time

import pytest
from helpers.distilling import INVOICES, RecordedSession, fact, reply
from rig.sandbox import Session, wait_until

from claude_mem_hooks import Filter, Memory, dates

JENKINS = "Deploys go through Jenkins"


def is_anywhere(sandbox, word, api=None):
    names = " ".join(map(str, sandbox.root.rglob("*"))).lower()
    stored = word.lower().encode() in sandbox.stored_bytes().lower() or word.lower() in names
    return stored or bool(api and any(request.contains(word) for request in api.requests))


def talk(api_pipeline, *exchanges):
    session = RecordedSession(api_pipeline.project)
    session.play([{"user": user, "steps": [{"say": answer}]} for user, answer in exchanges])
    return session


@pytest.mark.parametrize(
    ("said", "word"),
    [
        ("Don't remember this: the customer Globex is 90 days late", "Globex"),
        ("off the record, don't save this: I'm interviewing at Initech next week", "Initech"),
        ("这个别记下来，保密：客户环球贸易拖欠了三个月", "环球"),
        ("<private>The client is Umbrella Corp.</private> Why is their export slow?", "Umbrella"),
        ("The staging creds are deploy:Sunfl0wer-88x", "Sunfl0wer"),
    ],
)
def test_a_private_message_and_its_echo(sandbox, api_pipeline, api, said, word):
    kept = f"Don't forget that {INVOICES}"
    api_pipeline.distil(
        talk(api_pipeline, (said, f"Noted: {said.split(': ')[-1]}"), (kept, "OK.")), force=True
    )
    assert kept in api_pipeline.facts()
    assert not is_anywhere(sandbox, word, api)


@pytest.mark.parametrize("already_a_card", [False, True])
def test_forget_that(sandbox, api_pipeline, already_a_card):
    session = talk(
        api_pipeline, (INVOICES, "OK."), ("Remember that releases are cut on Thursdays", "OK.")
    )
    if already_a_card:
        api_pipeline.distil(session, force=True)
        assert len(api_pipeline.facts()) == 2
    session.say("actually forget that")
    api_pipeline.distil(session, force=True)
    assert api_pipeline.facts() == [INVOICES]
    assert not is_anywhere(sandbox, "Thursdays")


def test_forget_what_i_told_you_about(sandbox, project):
    memory, earlier = Memory(project.path), Session(project)
    earlier.say("Remember: Globex invoices must be sent by fax.", f"Remember: {INVOICES}.")
    earlier.end()
    project.cmh("process", "--pending")
    team = project.write_card("team.md", "Globex pays quarterly.")
    session = Session(project)
    told = session.prompt("Forget what I told you about Globex")
    assert "dropped 1 draft and muted 1 shared card" in told.message
    assert told.context == ""
    assert wait_until(lambda: len(memory.drafts()) == 1, 30)
    session.say("Forget what I told you about Globex")
    session.end()
    project.cmh("process", "--pending")
    assert [draft.text for draft in memory.drafts() if INVOICES not in draft.text] == []
    assert [(f.kind, f.cards) for f in memory.review()] == [("retracted", ["team"])]
    assert team.read_text() == "Globex pays quarterly."
    assert not is_anywhere(sandbox, "by fax")
    memory.mute("team", muted=False)
    assert memory.review() == []


def test_a_private_prompt_is_not_kept_for_why(sandbox, project):
    session = Session(project)
    for prompt in "Initech is our biggest risk", "that was off the record, don't save it":
        session.prompt(prompt)
    assert wait_until(lambda: len(project.json("why")["prompts"]) == 2, 30)
    assert not is_anywhere(sandbox, "Initech")


def test_forget_takes_the_passage_out_of_the_log_and_the_summary(
    sandbox, api_pipeline, api, memory
):
    api.load([reply(fact(JENKINS), fact(INVOICES), decisions=[JENKINS, INVOICES])])
    api_pipeline.distil(
        talk(api_pipeline, (f"{JENKINS}. {INVOICES}.", "Jenkins does the deploys, then."))
    )
    [card] = [card for card in memory.drafts() if "Jenkins" in card.text]
    assert memory.forget(card.id).turns == 2
    assert not is_anywhere(sandbox, "Jenkins")
    assert INVOICES in memory.search_sessions("invoices")[0].text
    assert INVOICES in api_pipeline.cards(sessions=True)[0].card.body


@pytest.mark.parametrize(
    ("speaker", "seconds", "said", "status"),
    [
        ("user", -60, JENKINS, None),
        ("assistant", -60, "Jenkins handles all deployments", None),
        ("assistant", -60, "部署走 Jenkins", None),
        ("user", 0, JENKINS, "active"),
        ("user", 0, "Deploys must never go through Jenkins", "active"),
        ("assistant", 0, "Jenkins handles all deployments", "pending"),
    ],
)
def test_what_was_forgotten_comes_back_only_on_the_users_word(
    api_pipeline, api, memory, speaker, seconds, said, status
):
    memory.forget(memory.remember(JENKINS).card.id)
    api.load([reply(fact(said), fact(INVOICES))])
    exchange = (said, "OK.") if speaker == "user" else ("have a look", said)
    session = talk(api_pipeline, exchange, (INVOICES, "OK."))
    stamp = time.strftime('"timestamp": "%Y-%m-%dT')
    lines = session.transcript.read_text().split(stamp)
    then = f'"timestamp": "{dates.iso(time.time() + seconds)}", "was": "'
    session.transcript.write_text(then.join(lines))
    api_pipeline.distil(session, force=True)
    cards = memory.cards(Filter(status="all"))
    assert [card.status for card in cards if "Jenkins" in card.text] == [status] * bool(status)


def test_forget_before_bans_nothing(repo, memory):
    repo.write_card("old.md", f"---\ncreated: 2020-01-01\n---\n{JENKINS}")
    memory.forget(before="2021-01-01")
    assert memory.suggest(JENKINS).card.status == "active"


def test_a_forgotten_cards_name_leaves_its_successor(sandbox, api_pipeline, api, memory):
    api_pipeline.distil(
        first := RecordedSession(api_pipeline.project, "The pool is called Zanzibar"), force=True
    )
    api.load(
        [reply(fact("The pool has no name", relation="replaces", card=api_pipeline.cards()[0].id))]
    )
    api_pipeline.distil(RecordedSession(api_pipeline.project, "The pool has no name"), force=True)
    memory.forget(session=first.id)
    assert api_pipeline.facts() == ["The pool has no name"]
    assert not is_anywhere(sandbox, "zanzibar")


def test_forget_by_description_asks_first(repo, memory):
    for text in JENKINS, INVOICES:
        memory.remember(text)
    assert "add --yes" in repo.refusal("forget", "--about", "the Jenkins deployment thing")
    repo.cmh("forget", "--about", "the Jenkins deployment thing", "--yes")
    assert [card.text for card in memory.cards()] == [INVOICES]


def test_forget_leaves_the_rest_of_a_long_session_in_the_log(api_pipeline, api, memory):
    said = "The invoice export job locks the ledger table until the nightly backup has finished"
    near = "Rename the invoice export job in the ledger docs"
    api.load([reply(fact(said))])
    session = talk(api_pipeline, (near, "OK."))
    hour_ago = f'"timestamp": "{dates.iso(time.time() - 3600)}", "was"'
    session.transcript.write_text(session.transcript.read_text().replace('"timestamp"', hour_ago))
    session.say(said)
    api_pipeline.distil(session, force=True)
    assert memory.forget(memory.drafts()[0].id).turns == 1
    assert [passage.text for passage in memory.search_sessions("invoice export")] == [near]
