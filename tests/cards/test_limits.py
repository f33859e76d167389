"""Stores past the stated limits are refused, and work again once they are under them."""

import os
import shutil

import pytest
from rig.sandbox import Session, ask

from claude_mem_hooks import CmhError
from claude_mem_hooks.cards import store


def test_too_many_bytes_of_cards(sandbox, project):
    project.write_card("a.md", "nightly_job sends mail.")
    for n in range(201):
        os.truncate(project.write_card(f"dump/{n}.md", ""), store.MAX_CARD_BYTES)
    session = Session(project)
    assert "more than 200,000 cards or 200 MB" in session.start().message
    assert [ask(session, "what does nightly_job do?").stdout for _ in range(3)] == [""] * 3
    assert "200 MB" in project.refusal("search", "nightly_job")
    assert "200 MB" in project.cmh("doctor", check=False)
    shutil.rmtree(project.memory / "dump")
    assert "sends mail" in ask(session, "what does nightly_job do?").context


def test_too_many_cards(monkeypatch, repo, memory):
    monkeypatch.setattr(store, "MAX_CARDS", 3)
    memory.remember("Answer in Chinese.", personal=True)
    paths = [repo.write_card(f"{n}.md", f"Card {n}.") for n in range(4)]
    (memory.workspace.home.cards / "late.md").write_text("Standup is at ten.")
    for _ in range(3):
        with pytest.raises(CmhError, match="more than 3 cards"):
            memory.cards()
    paths[0].unlink()
    assert len(memory.cards()) == 5
