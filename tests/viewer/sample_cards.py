"""An invented shop's memory. Run this to draw docs/viewer.png again:

PYTHONPATH=tests .venv/bin/python -m viewer.sample_cards
"""

import os
import sys
import time
from pathlib import Path
from unittest import mock

from rig.sandbox import Sandbox

from claude_mem_hooks import Memory, dates
from claude_mem_hooks.db.sessions import Log
from claude_mem_hooks.transcripts import Turn
from viewer.browser import Viewer, launched_browser

SLOW_LIST, WEBHOOKS = "3f2a9c1e-order-list", "b81d07aa-webhooks"
# By id: days old, front matter and text.
CARDS = {
    "orders/index": (
        0,
        f"type: decision\nsource: {SLOW_LIST}\nimportance: 4\ntags: [数据库, performance]\n"
        "cues: [订单列表很慢, order list is slow]\nentities: [idx_order_user_status, Redis]\n"
        "files: [internal/order/list.go]\nsupersedes: [orders/cache]",
        "# 订单列表改用覆盖索引\n\n原查询回表导致慢查询，改用 `idx_order_user_status` 后 "
        "p95 从 **1.8 s** 降到 **40 ms**。\n\n- Redis 缓存方案因一致性问题被否决\n"
        "- 翻页方式见 [[cursor|cursor paging]]",
    ),
    "payments/webhooks": (
        1,
        f"type: gotcha\nsource: {WEBHOOKS}\ntags: [webhooks]\nentities: [event_id, Redis]\n"
        "files: [internal/pay/webhook.go]",
        "# Payment webhooks can arrive twice\n\nThe gateway retries after 5 s. "
        "Deduplicate on `event_id` before touching the ledger.",
    ),
    "payments/cents": (
        2,
        "type: constraint\npinned: true\nentities: [Money]\nfiles: [internal/pay/webhook.go]",
        "# Money is stored in whole cents\n\nNever a float. `Money` rounds half to even.",
    ),
    "deploy/tzdata": (
        2,
        "type: gotcha\ntags: [docker]\nentities: [distroless]",
        "# 基础镜像缺少时区数据\n\n启动时报 unknown time zone，导入 `time/tzdata` 即可。",
    ),
    "orders/cursor": (
        6,
        f"type: fact\nsource: {SLOW_LIST}\ntags: [api]\nentities: [idx_order_user_status]\n"
        "files: [internal/order/list.go]",
        "# Lists page by cursor, not by offset\n\nThe cursor is the last row's time and id.",
    ),
    "payments/refunds": (
        9,
        f"type: todo\nsource: {WEBHOOKS}\nentities: [Money, event_id]",
        "# 部分退款还没有对账测试\n\n先补测试，再打开 partial_refund 开关。",
    ),
    "sessions/slow-list": (
        15,
        f"type: session\nsource: {SLOW_LIST}",
        "# Why the order list was slow\n\nSettled on [[orders/index]] and [[orders/cursor]].",
    ),
    "deploy/small": (
        24,
        "type: goal\nentities: [distroless]",
        "# Keep the image under 30 MB\n\nCold starts matter at the evening peak.",
    ),
    "orders/cache": (
        40,
        "type: decision\nsource: 77c0e5d2-cache\nentities: [Redis]",
        "# 订单列表用 Redis 缓存\n\n缓存 60 秒。",
    ),
}
DRAFTS = {
    "payments/ids": (
        "type: decision\ntags: [webhooks]\nsupersedes: [payments/retries]",
        "# Seen webhook ids are kept for 72 hours\n\nThe gateway backs off for up to three days, "
        "so `seen_events` must hold each `event_id` that long.",
    ),
    "payments/signature": (
        "type: gotcha\ntags: [签名]",
        "# 验签必须用原始请求体\n\n先解析 JSON 再序列化会改变字段顺序，签名就对不上。",
    ),
    "payments/sandbox": (
        "type: constraint\ntags: [testing]",
        "# Tests never call the gateway\n\nUse the recorded replies in `testdata/gateway`.",
    ),
}
PENDING = (
    "---\ntype: preference\nconfidence: 0.4\n---\n# Prefers table-driven tests\n\nSaid once.\n"
)


def add_sample_cards(project):
    for name, (age, fields, text) in CARDS.items():
        created = dates.iso(time.time() - age * dates.DAY)
        project.write_card(f"{name}.md", f"---\n{fields}\ncreated: {created}\n---\n{text}\n")
    for name in "internal/order/list.go", "internal/pay/webhook.go":
        write(project.path / name, "package shop // idx_order_user_status Redis Money event_id\n")
    write(project.sandbox.state / "pending/tables.md", PENDING)
    write(
        project.sandbox.home / ".local/share/claude-mem-hooks/cards/writing/commits.md",
        f"---\ntype: preference\ncreated: {dates.iso(time.time() - 4 * dates.DAY)}\n---\n"
        "# 提交说明用英文写\n\n标题用祈使句，正文写原因。\n",
    )


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def add_drafts(project):
    """For the picture: what a session on the webhooks left."""
    said = (
        "Drop the fixed 5 s. Their docs say they back off for up to three days, so keep every id."
    )
    answer = "Done: `seen_events` now keeps each `event_id` for 72 hours, and a retry is ignored."
    project.write_card(
        "payments/retries.md",
        "---\ntype: fact\nsource: earlier\n---\n# Seen webhook ids are kept for a minute\n\n"
        "The gateway retries once, after 5 s.\n",
    )
    for age, (name, (fields, text)) in enumerate(reversed(DRAFTS.items())):
        front = f"{fields}\nsource: {WEBHOOKS}\ncreated: {dates.iso(time.time() - 60 * age)}"
        project.write_card(f"drafts/{name}.md", f"---\n{front}\n---\n{text}\n")
    with mock.patch.dict(os.environ, project.sandbox.env, clear=True):
        workspace = Memory(project.path).workspace
        workspace.register()
        turns = [Turn("1", "user", said), Turn("2", "assistant", answer, at=dates.iso(time.time()))]
        Log(workspace.db, workspace.project.id).append(WEBHOOKS, turns)


if __name__ == "__main__":
    with Sandbox(Path(sys.executable).with_name("cmh")) as sandbox, launched_browser() as browser:
        sandbox.configure(semantic=False)
        add_sample_cards(shop := sandbox.repo("shop"))
        add_drafts(shop)
        with Viewer(shop) as viewer:
            page = browser.new_page(viewport={"width": 1240, "height": 772})
            page.goto(f"{viewer.link}&view=drafts&card=payments/ids")
            for selector in ".row", ".passages", "nav small":
                page.wait_for_selector(selector)
            page.screenshot(path=Path(__file__).parents[2] / "docs/viewer.png")
