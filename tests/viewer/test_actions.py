"""Changing cards on the page, in headless Chromium."""

import os
import re

import pytest
from playwright.sync_api import expect

from claude_mem_hooks.db.sessions import Log
from claude_mem_hooks.transcripts import Turn
from viewer.browser import Viewer
from viewer.sample_cards import SLOW_LIST, write
from viewer.steps import CACHE, INDEX, WEBHOOKS, click, open_card, titles, visit

CENTS = "Money is stored in whole cents"


def said(page, text):
    expect(page.get_by_role("status")).to_contain_text(text)


def answer(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name).click()


def edit(page, old, new):
    click(page, "Edit")
    page.fill("#editor", page.input_value("#editor").replace(old, new))
    click(page, "Save")


def opened(page, repo, name, content, title):
    path = repo.write_card(name, content)
    page.reload()
    open_card(page, title)
    return path


def everything(memory):
    """Each card's bytes and time, and the rows that an action may touch."""
    paths = (
        path for store in memory.workspace.stores.values() for path in store.root.rglob("*.md")
    )
    rows = [
        memory.workspace.db.rows(f"SELECT * FROM {t}") for t in ("usage", "turns", "tombstones")
    ]
    return {path: (path.read_bytes(), round(path.stat().st_mtime)) for path in paths}, rows


def test_an_edit_is_checked_redacted_and_saved(page, repo):
    path, secret = repo.memory / "payments/webhooks.md", "ghp_" + "a1B2c3D4e5F6" * 3
    original = path.read_text()
    open_card(page, WEBHOOKS)
    click(page, "Edit")
    page.keyboard.type("More")
    expect(page.locator("#editor")).to_have_value(f"{original}More")
    page.fill("#editor", "---\nimportance: 9\n---\nText")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("line 2: bad value for `importance`")
    assert path.read_text() == original
    page.fill("#editor", f"{original}重试三次。Key: {secret}\n")
    open_card(page, INDEX)  # the edit waits
    open_card(page, WEBHOOKS)
    page.press("#editor", "Control+Enter")
    expect(page.get_by_role("status")).to_have_text("Saved, with secrets redacted")
    expect(page.locator(".prose")).to_contain_text("重试三次")
    assert path.read_text().startswith(f"{original}重试三次。Key: [redacted")


def test_an_edit_never_overwrites_a_newer_change_unasked(page, repo):
    open_card(page, WEBHOOKS)
    click(page, "Edit")
    page.fill("#editor", "Mine.\n")
    path = repo.write_card("payments/webhooks.md", "Theirs.\n")
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed on disk")
    expect(page.locator(".editing pre")).to_have_text("Theirs.")
    path.write_text("Theirs, again.\n")
    click(page, "Replace it with my text")
    expect(page.locator(".editing pre")).to_have_text("Theirs, again.")
    expect(page.locator("#editor")).to_have_value("Mine.\n")
    assert path.read_text() == "Theirs, again.\n"
    click(page, "Replace it with my text")
    expect(page.locator(".prose")).to_have_text("Mine.")
    assert path.read_text() == "Mine.\n"


def test_an_edit_of_a_renamed_card_never_lands_on_another(page, repo):
    other = repo.write_card("api-deploy.md", "# Deploying the API\n")
    path = opened(page, repo, "deploy.md", "# Deploying the site\n", "Deploying the site")
    click(page, "Edit")
    page.fill("#editor", "# Mine\n")
    path.rename(path.with_name("release.md"))
    click(page, "Save")
    expect(page.get_by_role("alert")).to_have_text("deploy was moved or deleted")
    expect(page.get_by_role("button", name="Replace")).to_have_count(0)
    expect(page.locator("#editor")).to_have_value("# Mine\n")
    assert other.read_text() == "# Deploying the API\n"


def test_an_edit_changes_one_word_and_undo_brings_it_back(page, repo):
    before = (
        b"# Local set-up\r\n\nUse postgres://postgres:postgres@localhost/shop daily.\r\n"
        b"Pay with card 4556 7375 8689 9855.\nThe end"
    )
    path = opened(page, repo, "local.md", before, "Local set-up")
    edit(page, "daily", "weekly")
    expect(page.get_by_role("status")).to_have_text("Saved")
    assert path.read_bytes() == before.replace(b"daily", b"weekly")
    click(page, "Undo")
    expect(page.locator(".prose")).to_contain_text("daily")
    assert path.read_bytes() == before


def test_a_misspelt_type_or_status_is_refused_with_the_choices(page, repo):
    before = repo.cards()
    open_card(page, WEBHOOKS)
    for wrong, choices in ("type: decison", "decision, "), ("status: archive", "active, archived"):
        edit(page, "type: gotcha", wrong)
        expect(page.get_by_role("alert")).to_contain_text(f"expected one of {choices}")
        click(page, "Discard my changes")
    assert repo.cards() == before


def test_an_edit_asks_before_it_changes_what_else_is_recalled(page, memory):
    open_card(page, INDEX)
    edit(page, "[orders/cache]", "[payments/webhooks]")
    lines = [f"“{CACHE}” is recalled again.", f"“{WEBHOOKS}” is no longer recalled."]
    expect(page.locator("dialog li")).to_have_text(lines)
    answer(page, "Cancel")
    assert memory.card("orders/cache").status == "superseded"
    click(page, "Save")
    answer(page, "Save")
    said(page, "Saved")
    assert memory.card("orders/cache").status == "active"


def test_forgetting_says_what_else_changes_and_can_be_undone(page, repo, memory):
    memory.workspace.register()
    summary = f"---\ntype: session\nsource: {SLOW_LIST}\n---\n# {INDEX}了\n"
    write(repo.memory / "drafts/sessions/named.md", summary)
    before = everything(memory)
    open_card(page, INDEX)
    click(page, "Forget")
    expect(page.get_by_role("dialog")).to_contain_text(f"“{CACHE}” is recalled again.")
    expect(page.get_by_role("dialog")).to_contain_text(f"“{INDEX}了” is deleted with it.")
    answer(page, "Cancel")
    assert everything(memory) == before
    click(page, "Forget")
    answer(page, "Forget")
    expect(page.locator("#detail")).to_be_hidden()
    assert everything(memory)[0].keys() < before[0].keys()
    page.reload()
    click(page, "Undo the last change")
    expect(page.locator("#detail > h2")).to_have_text(INDEX)
    assert everything(memory) == before


def test_a_cards_date_and_own_status_outlast_pinning_and_archiving(page, repo, memory):
    text = "---\nstatus: accepted\n---\n# An old decision\n"
    os.utime(repo.write_card("adr.md", text), (1_700_000_000, 1_700_000_000))
    page.reload()
    open_card(page, "An old decision")
    for action, badges in [
        ("Pin", ["pinned"]),
        ("Unpin", ["fading"]),
        ("Mute", ["fading", "muted"]),
        ("Unmute", ["fading"]),
        ("Archive", ["archived"]),
    ]:
        click(page, action)
        expect(page.locator("#detail .badge")).to_have_text(badges)
        assert memory.card("adr").date.startswith("2023-11")
    expect(page.get_by_role("button", name="Pin")).to_have_count(0)  # it would not be recalled
    click(page, "Restore")
    expect(page.locator("#detail .badge")).to_have_text(["fading"])
    assert (repo.memory / "adr.md").read_text() == text


def test_an_undo_never_overwrites_a_later_change(page, repo):
    open_card(page, WEBHOOKS)
    click(page, "Pin")
    said(page, "Pinned")
    path = repo.write_card("payments/webhooks.md", "Theirs.\n")
    page.keyboard.press("u")
    said(page, "has changed since, so nothing was undone")
    assert path.read_text() == "Theirs.\n"


def test_an_empty_store_shows_how_to_add_a_card(browser, repo, memory):
    with Viewer(repo) as viewer, browser.new_context(locale="en-US") as context:
        page = context.new_page()
        page.goto(viewer.link)
        page.locator(".empty").get_by_role("button", name="New card").click()
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("alert")).to_contain_text("the text is empty")
        page.keyboard.type("The pool size is 10.")
        page.get_by_role("dialog").get_by_label("Type").select_option("constraint")
        answer(page, "Save")
        expect(page.locator(".prose")).to_have_text("The pool size is 10.")
        assert [(card.type, card.shelf) for card in memory.cards()] == [("constraint", "project")]
        page.keyboard.type("nThe pool size is 20.")
        page.keyboard.press("Control+Enter")
        expect(page.locator("dialog li")).to_contain_text("is 10.” is no longer recalled")
        answer(page, "Save")
        expect(titles(page)).to_have_text(["The pool size is 20."])
        page.keyboard.press("u")
        expect(titles(page)).to_have_text(["The pool size is 10."])


@pytest.fixture
def drafts(repo, memory):
    """Three drafts of one session, and a pending rival of a shared card."""
    workspace = memory.workspace
    workspace.register()
    facts = ["Invoices are numbered per tenant", "Exports run at midnight", "Staging has no mail"]
    turns = [
        Turn(f"t{n}", "user", f"Note this. {fact}, as agreed.") for n, fact in enumerate(facts)
    ]
    Log(workspace.db, workspace.project.id).append("s1", turns)
    for n, fact in enumerate(facts):
        fields = f"source: s1\ncreated: 2026-12-0{n + 1}"
        write(repo.memory / f"drafts/d{n}.md", f"---\n{fields}\n---\n# {fact}\n")
    rival = "---\nsource: s\ncreated: 2026-12-01\nsupersedes: [payments/cents]\n---\n# Decimals\n"
    write(workspace.stores["pending"].root / "decimal.md", rival)
    return facts


def test_drafts_are_decided_and_undone_by_keyboard_alone(page, viewer, drafts, memory):
    def press(key, title):
        page.keyboard.press(key)
        expect(page.locator("#detail > h2")).to_have_text(title)

    before = everything(memory)
    page.goto("about:blank")
    page.goto(viewer.link)
    expect(page.locator("nav small.drafts")).to_have_text("5")
    expect(page.locator(".replaced")).to_contain_text(re.compile(f"would replace.*{CENTS}"))
    press("s", "Prefers table-driven tests")
    press("p", drafts[0])
    expect(page.locator(".passages blockquote").first).to_contain_text(f"{drafts[0]}, as agreed.")
    press("p", drafts[1])
    press("d", drafts[2])
    assert not memory.search("exports midnight", all=True)
    assert not memory.search_sessions("midnight")
    page.keyboard.type("eUse the log.")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".prose")).to_have_text("Use the log.")
    page.keyboard.press("s")
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    shelves = [memory.card(id).shelf for id in ("decimal", "personal:tables", "d0", "d2")]
    assert shelves == ["project", "personal", "private", "project"]
    visit(page, "timeline")
    expect(page.locator("[data-card='payments/cents']")).to_contain_text("Replaced by “Decimals”")
    page.keyboard.type("u" * 7)
    said(page, "Nothing to undo")
    assert everything(memory) == before
