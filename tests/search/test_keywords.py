"""Recall by keywords alone, and its gate."""

import random

import pytest

from claude_mem_hooks import Memory
from claude_mem_hooks.search import query

CARDS = {
    "index": "# 订单列表改用覆盖索引\n\n原查询回表导致慢查询，改用 idx_order_user_status。",
    "lock": "# 扣库存要加锁\n\n并发扣减会超卖，用 SELECT FOR UPDATE。",
    "invoice": "# 發票匯出用 Big5 編碼\n\n會計的舊系統不收 UTF-8。",
    "retry": "# Webhook deliveries are retried five times\n\n"
    "The backoff doubles; see deliver_webhook in app/hooks/dispatch.py.",
    "pool": "# Idle connections are cut by the proxy\n\n"
    'It shows as "server closed the connection unexpectedly". Set pool_recycle to 240.',
}
RELATED = [
    ("订单列表查询很慢", "index"),
    ("訂單列表查詢很慢", "index"),
    ("锁", "lock"),
    ("超卖", "lock"),
    ("发票汇出的编码是什么", "invoice"),
    ("why do we keep retrying a webhook delivery?", "retry"),
    ("看下 deliverWebhook", "retry"),
    ("walk me through app/hooks/dispatch.py", "retry"),
    ("ｐｏｏｌ＿ｒｅｃｙｃｌｅ 能改吗", "pool"),
    ("the order list has a slow query", "index"),
    ("psycopg2.OperationalError: server closed the connection unexpectedly", "pool"),
]


@pytest.fixture
def store(repo, memory):
    for name, text in CARDS.items():
        repo.write_card(f"{name}.md", text)
    return memory


def recalled(memory, prompt):
    return [card.id for card in memory.preview(prompt).cards]


@pytest.mark.parametrize(("prompt", "name"), RELATED)
def test_a_prompt_gets_its_card_alone_or_among_others(repo, memory, prompt, name):
    repo.write_card(f"{name}.md", CARDS[name])
    assert recalled(memory, prompt) == [name]
    for other, text in CARDS.items():
        repo.write_card(f"{other}.md", text)
    assert recalled(memory, prompt) == [name]


@pytest.mark.parametrize(
    "prompt",
    [
        "thanks, go ahead",
        "好的，继续",
        "",
        "?!",
        "rename this function",
        "周末去哪里玩",
        'a" OR NEAR( * %',
    ],
)
def test_chatter_and_other_subjects_get_nothing(store, prompt):
    assert store.preview(prompt).text == ""


def noise(lines):
    rng = random.Random(0)
    words = ["订单", "列表", "库存", "webhook", "proxy", "served", "request", "發票"]
    return "\n".join(
        f"12:00:{n % 60:02} INFO {' '.join(rng.choices(words, k=8))}" for n in range(lines)
    )


def test_a_pasted_log_does_not_drown_the_question(store):
    question = "why is a webhook delivery retried five times?"
    assert recalled(store, f"{question}\n{noise(400)}") == ["retry"]
    assert recalled(store, f"{noise(400)}\n{question}") == ["retry"]
    assert recalled(store, f"have a look\n{noise(400)}") == []


def test_an_error_in_the_middle_of_a_log_is_found(store):
    error = "12:00:07 ERROR server closed the connection unexpectedly"
    assert recalled(store, f"have a look\n{noise(200)}\n{error}\n{noise(200)}") == ["pool"]


def test_an_identifier_passes_in_a_large_store(repo, store):
    rng = random.Random(1)
    for n in range(600):
        words = ("".join(rng.choices("bcdfgklmnprst", k=6)) for _ in range(25))
        repo.write_card(f"filler/{n}.md", f"pool recycle {' '.join(words)}")
    assert recalled(store, "is poolRecycle still needed?") == ["pool"]


def test_importance_and_age_order_relevant_cards_and_admit_none(repo, memory):
    text = "Payroll exports are encrypted with the finance key."
    repo.write_card("a-minor.md", f"---\nimportance: 1\n---\n{text}")
    repo.write_card("b-old.md", f"---\ncreated: 2001-01-01\nimportance: 1\n---\n{text}")
    repo.write_card("c-major.md", f"---\nimportance: 5\n---\n{text}")
    repo.write_card("vital.md", "---\nimportance: 5\n---\nNever touch the thermostat.")
    repo.sandbox.configure(recall_count=10)
    assert recalled(memory, "how are payroll exports encrypted?") == ["c-major", "a-minor", "b-old"]


def test_threshold_zero_gives_the_plain_ranking(repo, store):
    prompt = "draw five ducks in a row"
    assert recalled(store, prompt) == []
    repo.sandbox.configure(recall_threshold=0)
    assert recalled(store, prompt) == ["retry"]


def test_a_session_gets_a_card_once_and_no_runner_up_in_its_place(store):
    assert store.recall("订单列表查询很慢", session="one").cards
    again = store.recall("订单列表查询很慢", session="one")
    assert (again.text, again.verdicts[0].outcome) == ("", "already given in this session")
    assert store.recall("订单列表查询很慢", session="two").cards


def test_projects_do_not_see_each_other(sandbox, store):
    other = sandbox.repo("other")
    other.write_card("own.md", "Something else.")
    assert store.search("订单列表")
    assert Memory(other.path).search("订单列表") == []


@pytest.mark.parametrize(
    ("ending", "expected"),
    [("", []), ("in the rapid path", []), ("in api", ["retries"]), ("api里呢", ["retries"])],
)
def test_another_scopes_card_needs_that_scope_named(repo, ending, expected):
    for folder in "api", "web":
        (repo.path / folder).mkdir()
    repo.write_card("retries.md", "---\nscope: api\n---\nThe exporter retries at most 5 times.")
    prompt = f"how many times does the exporter retry? {ending}"
    assert [card.id for card in Memory(repo.path / "web").recall(prompt).cards] == expected


@pytest.mark.parametrize("unit", ["a", "a.", "订", "\n", " ", "error x\n", "A_", "{", "😀"])
def test_a_huge_prompt_gives_a_small_query(unit):
    parsed = query.parse(unit * (5_000_000 // len(unit)))
    assert len(parsed.weights) < 1000
    assert len(parsed.text) < 3000
