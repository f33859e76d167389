"""Transcripts that the real client wrote."""

from pathlib import Path

import pytest
from helpers.records import label
from hypothesis import given
from hypothesis import strategies as st

from claude_mem_hooks.transcripts.turns import read_tail, read_transcript

DATA = Path(__file__).parents[1] / "data" / "client-2.1.358"
PLAIN = [
    "user: Should the order service use PostgreSQL or MongoDB?",
    "assistant: Use PostgreSQL. Orders and stock must change in one transaction, and row locks "
    "make that simple.",
]
RESUMED = [
    *PLAIN,
    "user: Go with that. Migrations only through Alembic.",
    "assistant: Agreed: PostgreSQL 16, with migrations through Alembic only. Nobody edits the "
    "schema by hand.",
    "user: How do we stop duplicate orders on retry?",
    "assistant: Put an idempotency key on POST /orders with a unique index, so a retry returns "
    "the first order.",
]
EXPECTED = {
    "01-plain-chat": PLAIN,
    "02-tools-and-failure": [
        "user: check.py fails. Find out why and fix it.",
        "assistant: I'll run the check and read the code.",
        "command failed: python3 -B check.py",
        "assistant: Prices arrive as strings, so the multiplication repeats the string.",
        "edit: /home/dev/order-service/orders.py",
        "edit: /home/dev/order-service/docs/money.md",
        "command: python3 -B check.py",
        "assistant: Fixed. The gateway sends prices as strings; total() now converts them with "
        "Decimal. Float would give 0.30000000000000004.",
    ],
    "03-chinese": [
        "user: 秒杀的时候库存会超卖，帮我定个方案，并把锁定时长写进配置。",
        "assistant: 先看一下配置。",
        "edit: /home/dev/order-service/配置/库存.toml",
        "assistant: 超卖的原因是先查库存再扣减，两步之间没有加锁。决定：用 Redis Lua 脚本原子扣减，"
        "锁定 15 分钟，不用分布式锁，因为高峰期锁竞争太严重。",
    ],
    "04-subagent": [
        "user: Use a subagent to find who calls total().",
        "assistant: A subagent is searching.",
        "subagent: total() is called only from check.py.",
        "assistant: Only check.py calls total(), so its signature is safe to change.",
    ],
    "04-subagent/subagents/agent-a3fea8b183f4b7df2": [],
    "05-compaction": [
        "user: Should cancelling delete the order?",
        "assistant: Keep the order row forever and mark it cancelled; audits need it.",
        "user: And the reserved stock?",
        "assistant: Release the stock in the same transaction as the status change.",
        "user: When do we e-mail the customer?",
        "assistant: Send the e-mail after the commit, from the outbox.",
    ],
    "06-resumed": RESUMED,
    "07-forked": [
        *RESUMED,
        "user: What would we lose with MySQL?",
        "assistant: With MySQL we would lose transactional DDL, so a failed migration could "
        "leave a half-changed schema.",
    ],
    "08-hook-context": [
        "user: How should I add a percentage discount?",
        "assistant: Compute the discount as a Decimal and round once, at the end.",
    ],
    "09-killed-mid-turn": [
        "user: Make refunds crash-safe.",
        "assistant: Refunds will go through an outbox table, so a crash cannot lose one. "
        "Running the migration now.",
    ],
    "10-interactive": [
        "user: orders.py",
        "assistant: The billing job imports it.",
        "user: Run the backfill.",
        "assistant: Running it.",
        "command: sleep 3",
        "user: Only on staging, never on production.",
        "assistant: Understood: staging only.",
        "user: Rebuild the index.",
        "assistant: Starting.",
        "user rewound: Should we cache totals?",
        "assistant rewound: Cache totals in Redis.",
        "user: We have no cache server. What about totals?",
        "assistant: Then compute totals on read; no cache.",
        "assistant: That printed the branch name.",
    ],
    "payloads": [],
}


@pytest.mark.parametrize("name", EXPECTED)
def test_turns_of_real_transcripts(name):
    path = DATA / f"{name}.jsonl"
    turns = read_transcript(path).turns
    assert [label(turn) for turn in turns] == EXPECTED[name]
    assert read_tail(path).turns == turns


def test_details_of_a_real_transcript():
    path = DATA / "02-tools-and-failure.jsonl"
    transcript = read_transcript(path)
    assert transcript.session_id == "3e6b055b-00a0-4788-b576-d448c799e772"
    assert (transcript.records, transcript.size) == (15, path.stat().st_size)
    failure, success = (turn for turn in transcript.turns if turn.kind == "command")
    assert transcript.cwd == failure.cwd == "/home/dev/order-service"
    assert (failure.branch, failure.at[:10]) == ("main", "2027-01-02")
    assert failure.error.startswith("Traceback")
    assert failure.error.endswith("TypeError: unsupported operand type(s) for +: 'int' and 'str'")
    assert success.error == ""


def test_a_fork_keeps_the_ids_under_a_new_session():
    original, fork = (read_transcript(DATA / f"{n}.jsonl") for n in ("06-resumed", "07-forked"))
    assert [turn.id for turn in fork.turns[:6]] == [turn.id for turn in original.turns]
    assert fork.session_id != original.session_id


@given(st.sampled_from(sorted(DATA.glob("[01]*.jsonl"))), st.floats(0, 1))
def test_a_growing_file_only_adds_turns(write, path, share):
    data = path.read_bytes()
    early = read_transcript(write(data[: int(len(data) * share)])).turns
    later = read_transcript(path).turns[: len(early)]
    assert [(turn.id, turn.text) for turn in early] == [(turn.id, turn.text) for turn in later]
