"""What a model is sent about a session, and what is made of its answer."""

import json

import pytest
from helpers.distilling import INVOICES, PORT, RecordedSession, fact, reply, user_turns
from rig.sandbox import Session, ask, wait_until
from rig.stub_api import text

from claude_mem_hooks import Memory
from claude_mem_hooks.distill.ingest import JOB_CHARACTERS

PLAN = "# Shard the ledger\n\n## Context\n\nOne writer cannot keep up with month-end closing."
EDIT = {"tool": "Edit", "input": {"file_path": "ledger/db.py"}, "result": "ok"}


def played(project, prompt, *steps):
    talk = RecordedSession(project)
    talk.play([{"user": prompt, "steps": steps}])
    return talk


def write(project, name, content):
    (project.path / name).parent.mkdir(parents=True, exist_ok=True)
    (project.path / name).write_text(content)


def test_plans_date_and_branch_are_sent_and_narration_is_not(api_pipeline, api):
    plan = {"tool": "ExitPlanMode", "input": {"plan": PLAN}, "result": "approved"}
    steps = plan, {"say": "Now let me look at the file."}, EDIT, {"say": "It has four shards."}
    api_pipeline.distil(played(api_pipeline.project, "plan the sharding", *steps))
    [request] = api.requests
    assert all(map(request.contains, ["month-end closing", "four shards", "ledger/db.py"]))
    assert not request.contains("let me look")
    heading = json.loads(request.body["messages"][0]["content"].splitlines()[1])
    assert (heading["branch"], len(heading["date"])) == ("main", 10)


@pytest.mark.parametrize(
    "files",
    [
        {"CLAUDE.md": "@AGENTS.md", "AGENTS.md": "RULE"},
        {"CLAUDE.md": "See @docs/a.md", "docs/a.md": "@b.md @../CLAUDE.md", "docs/b.md": "RULE"},
        {"CLAUDE.md": "".join(f"- Widget {n} is painted by hand\n" for n in range(900)) + "- RULE"},
        {".claude/rules/backend/db.md": "RULE"},
        {"ledger/CLAUDE.md": "RULE"},
    ],
)
def test_the_instructions_that_bear_on_a_session_are_sent_and_get_no_card(api_pipeline, api, files):
    for name, content in files.items():
        write(api_pipeline.project, name, content.replace("RULE", f"{PORT}."))
    other = "The staging database is on port 7654"
    api.load([reply(fact(PORT), fact(other))])
    api_pipeline.distil(played(api_pipeline.project, PORT, EDIT, {"say": other}), force=True)
    sent = api.requests[0].body["messages"][0]["content"]
    assert PORT in sent.partition("conversation:")[0]
    assert len(sent) < 4000
    assert (api_pipeline.facts(), api_pipeline.facts("pending")) == ([], [other])


def test_an_import_reaches_no_file_outside_the_repo(sandbox, api_pipeline, api):
    (sandbox.root / "diary.md").write_text("The staging database is my private worry.")
    write(api_pipeline.project, "CLAUDE.md", f"@../diary.md @{sandbox.root}/diary.md")
    api_pipeline.tell(PORT)
    assert not api.requests[0].contains("private worry")


@pytest.mark.parametrize(
    ("card", "prompt", "both"),
    [
        ("", PORT, False),
        ("退款必须走账本服务", f"{PORT} and not on any other", True),
        ("", "测试库的端口是 6543", False),
    ],
)
def test_cues_are_in_two_languages_only_for_a_user_of_both(api_pipeline, api, card, prompt, both):
    api_pipeline.project.write_card("a.md", card)
    api_pipeline.distil(RecordedSession(api_pipeline.project, prompt), force=True)
    assert api.requests[0].contains("in Chinese and one in English") == both


def test_a_later_chunk_knows_the_earlier_ones_and_all_cards_are_counted(api_pipeline, api):
    names = ["quokka", *(letter * 5 for letter in "bcdfghjklmnpqrstv")]
    prompts = [f"The {name} job is nightly. " + "x " * 1800 for name in names]
    assert sum(map(len, prompts)) > JOB_CHARACTERS

    def first_of_each_chunk(request):
        turn = user_turns(request)[0]
        return reply(fact(turn["user"].partition(".")[0], turn=turn["n"]), goal="Feed them")

    api.load(first_of_each_chunk)
    assert api_pipeline.distil(RecordedSession(api_pipeline.project, *prompts)) == ["wrote 2 cards"]
    earlier = api.requests[1].body["messages"][0]["content"].partition("conversation:")[0]
    assert "quokka job is nightly" in earlier
    assert "Feed them" in earlier


def test_a_name_said_in_parts_is_not_pending_and_a_decision_outlives_its_todo(api_pipeline, api):
    api_pipeline.project.write_card(
        "todo.md", "---\ntype: todo\nsource: s\ntold: true\n---\nPick a decoder"
    )
    said = "We chose UnmarshalJSON on the Message type as the decoder"
    noted = "The decoder is Message.UnmarshalJSON"
    api.load([reply(fact(noted, quote=said, type="decision", relation="closes", card="todo"))])
    api_pipeline.distil(played(api_pipeline.project, "go on", {"say": said}), force=True)
    assert (api_pipeline.facts(), api_pipeline.facts("superseded")) == ([noted], ["Pick a decoder"])


def test_the_summary_has_its_parts_and_a_rule_its_activity(api_pipeline, api):
    rule = "Always run the linter before a commit"
    parts = {"goal": "Shard", "outcome": "Done", "decisions": ["By tenant"], "next_steps": ["Ship"]}
    api.load([reply(fact(rule, type="constraint", when=["git commit"]), **parts)])
    api_pipeline.distil(played(api_pipeline.project, rule, EDIT, {"say": "OK."}))
    assert api_pipeline.cards()[0].card.when == ("git commit",)
    assert api_pipeline.cards(sessions=True)[0].card.body == (
        "## Goal\nShard\n\n## Outcome\nDone\n\n## Decisions\n- By tenant\n\n"
        "## Files\nledger/db.py\n\n## Next steps\n- Ship"
    )


def test_all_that_the_user_asks_to_remember_is_kept_whatever_the_model_says(api_pipeline, api):
    facts = [f"The {letter * 5} service is owned by team {letter}" for letter in "bcdfghjklmnpqr"]
    api.load([reply(fact(facts[0]))])
    api_pipeline.tell(*(f"Remember: {each}" for each in facts))
    assert api_pipeline.facts() == facts


@pytest.mark.parametrize("distiller", ["local", "api"])
def test_a_scripts_orders_are_for_its_one_run(sandbox, api_pipeline, api, distiller):
    sandbox.configure(distiller=distiller)
    order = "Never use markdown in your answers"
    stated = "Invoice exports must be in Big5, because the accounting system rejects UTF-8"
    rules = (fact(text, type="constraint") for text in (order, stated))
    api.load([reply(*rules, fact(order, type="preference"))])
    talk = RecordedSession(
        api_pipeline.project, f"List the open tickets. {order}. Always reply in JSON.\n{stated}"
    )
    human = '"origin": {"kind": "human"}'
    scripted = '"promptSource": "sdk", "entrypoint": "sdk-cli"'
    talk.transcript.write_text(talk.transcript.read_text().replace(human, scripted))
    api_pipeline.distil(talk, force=True)
    assert (api_pipeline.facts(), sandbox.personal_cards()) == ([stated], [])
    assert [stored.card.type for stored in api_pipeline.cards()] == ["fact"]


@pytest.mark.parametrize("distiller", ["local", "api"])
def test_remember_and_forget_that_count_while_the_session_runs(sandbox, project, api, distiller):
    sandbox.configure(distiller=distiller)
    sandbox.env |= {"ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": api.url}
    api.load(lambda request: text("not JSON"))
    telling, parallel = Session(project), Session(project)
    telling.start()
    telling.say("Remember: LEDGER_BATCH_SIZE must be 250.")
    assert wait_until(lambda: "250" in ask(parallel, "What is LEDGER_BATCH_SIZE?").context, 60)
    telling.say("actually forget that")
    assert wait_until(lambda: not Memory(project.path).drafts(), 60)


class TestAutoMemory:
    def session(self, api_pipeline, prompt, kind="project", body=INVOICES):
        note = api_pipeline.project.sandbox.home / ".claude/projects/-shop/memory/note.md"
        note.parent.mkdir(parents=True, exist_ok=True)
        note.write_text(f"---\nname: Invoices\nmetadata:\n  type: {kind}\n---\n{body}\n")
        step = {"tool": "Write", "input": {"file_path": str(note)}, "result": "ok"}
        api_pipeline.project.sandbox.configure(distiller="local")
        api_pipeline.distil(talk := played(api_pipeline.project, prompt, step, {"say": "Saved."}))
        return talk

    def test_a_note_becomes_a_draft_and_its_revision_replaces_it(self, api_pipeline, memory):
        talk = self.session(api_pipeline, "look into it")
        [draft] = memory.drafts()
        assert (draft.text, draft.source) == (f"# Invoices\n\n{INVOICES}", talk.id)
        assert "drafts" not in api_pipeline.project.git(
            "status", "--porcelain", "--untracked-files=all"
        )
        self.session(api_pipeline, "look again")
        self.session(api_pipeline, "and again", body="Invoices are numbered per year")
        assert api_pipeline.facts() == ["Invoices are numbered per year"]

    def test_a_note_about_the_user_waits_for_approval(self, api_pipeline):
        self.session(api_pipeline, "look into it", kind="user")
        assert [stored.store.kind for stored in api_pipeline.cards("pending")] == [
            "personal-pending"
        ]
        assert api_pipeline.facts() == []

    def test_a_private_or_dropped_note_stays_out(self, api_pipeline, memory):
        self.session(api_pipeline, "off the record, don't save this: we number invoices oddly")
        assert memory.drafts() == []
        self.session(api_pipeline, "look into it")
        memory.drop(memory.drafts()[0].id)
        self.session(api_pipeline, "look again")
        assert memory.drafts() == []
