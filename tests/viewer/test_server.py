"""`cmh ui` over real HTTP: its guards, and what it answers."""

import json
import re
import stat
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rig.sandbox import wait_until

from claude_mem_hooks.curation import overview
from claude_mem_hooks.viewer import api, render
from viewer.browser import Viewer

STATIC = Path(render.__file__).with_name("static")
OPERATIONS = set(re.findall(r'ask\("(\w+)"', "".join(p.read_text() for p in STATIC.glob("*.js"))))


def ids(page):
    return [row["card"]["id"] for row in page["rows"]]


def version(viewer, card):
    return viewer.ask("card", id=card)["file"]["version"]


def test_it_listens_on_loopback_alone_with_a_new_token_each_time(viewer, repo):
    sockets = psutil.Process(viewer.process.pid).net_connections()
    assert [tuple(socket.laddr) for socket in sockets] == [("127.0.0.1", viewer.port)]
    assert f"cannot listen on port {viewer.port}" in repo.refusal("ui", "--port", str(viewer.port))
    with Viewer(repo) as other:
        assert other.request("POST", "/api/cards", "{}")[0] == 200
        stolen = f"Bearer {viewer.token}"
        assert other.request("POST", "/api/cards", "{}", Authorization=stolen)[0] == 401


def test_every_operation_needs_the_token_our_host_and_our_origin(viewer, repo):
    before, own = repo.cards(), f"127.0.0.1:{viewer.port}"
    seen = {"id": "orders/index", "version": version(viewer, "orders/index")}
    harmful = json.dumps({**seen, "action": "forget", "confirmed": True})
    tokens = [None, "", "Bearer ", "Bearer null", "Bearer é", f"Bearer {viewer.token[:-1]}"]
    hosts = ["", "rebound.example", "127.0.0.1.example", f"{own}.example", "x.localhost"]
    origins = ["null", "https://other.example", f"http://127.0.0.1:{viewer.port + 1}"]
    refused = [
        *(({"Authorization": token}, 401) for token in tokens),
        *(({"Host": host}, 403) for host in hosts),
        *(({"Origin": origin}, 403) for origin in origins),
    ]
    assert {"undo", "change", "cards"} < OPERATIONS
    for path in (f"/api/{operation}" for operation in OPERATIONS):
        for headers, status in refused:
            assert viewer.request("POST", path, harmful, **headers)[0] == status, (path, headers)
        assert viewer.request("GET", path, Authorization=None)[0] in (404, 405)
    assert viewer.request("GET", "/", Host="rebound.example")[0] == 403
    assert repo.cards() == before
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert viewer.request("POST", "/api/change", harmful, **tunnel)[0] == 200
    assert repo.cards() != before


def test_every_response_carries_the_policy_and_only_the_pages_files_are_served(viewer):
    for method, path, expected in [
        ("GET", "/", 200),
        ("GET", "/main.js", 200),
        ("GET", "/../guard.py", 404),
        ("GET", "/%2e%2e/guard.py", 404),
        ("OPTIONS", "/api/cards", 401),
    ]:
        status, headers, body = viewer.request(method, path, Authorization=None)
        assert status == expected
        assert "default-src 'none'" in headers["Content-Security-Policy"]
        assert "frame-ancestors 'none'" in headers["Content-Security-Policy"]
        assert "unsafe" not in headers["Content-Security-Policy"]
        assert headers["Cache-Control"] == "no-store"
        assert "Access-Control-Allow-Origin" not in headers
        assert viewer.token.encode() not in body


def test_the_browser_gets_the_token_through_a_private_file(repo, sandbox):
    browser, arguments = sandbox.root / "browser", sandbox.root / "arguments"
    browser.write_text(f'#!/bin/sh\necho "$@" > {arguments}\n')
    browser.chmod(0o700)
    sandbox.env["BROWSER"] = str(browser)
    with Viewer(repo, "--open") as viewer:
        assert wait_until(lambda: arguments.exists() and arguments.read_text(), 60)
        assert viewer.ask("cards")["total"] == 0
    springboard = Path(arguments.read_text().strip().removeprefix("file://"))
    assert viewer.token not in arguments.read_text()
    assert viewer.link in springboard.read_text()
    assert stat.S_IMODE(springboard.stat().st_mode) == 0o600


def test_bad_questions_get_their_cause_and_change_nothing(viewer, repo, sandbox):
    before, stranger = repo.cards(), sandbox.repo("stranger")
    secret = stranger.write_card("secret.md", "Not for the page.")
    seen = {"id": "orders/index", "version": version(viewer, "orders/index")}
    assert "not one of yours" in viewer.refusal("cards", project=str(stranger.path))
    assert "moved or deleted" in viewer.refusal("card", id="../../stranger/.memory/secret")
    assert "moved or deleted" in viewer.refusal("card", id=str(secret))
    assert "offset" in viewer.refusal("cards", offset=-1)
    assert "not a date" in viewer.refusal("cards", filter={"since": "soon"})
    assert "unknown action" in viewer.refusal("change", action="burn", **seen)
    assert "not a draft" in viewer.refusal("change", action="drop", **seen)
    assert "no longer" in viewer.refusal("undo", id="0")
    assert "unknown type" in viewer.refusal("change", action="create", text="A", type="b")
    assert "empty" in viewer.refusal("change", action="save", text=" ", **seen)
    huge = {"action": "save", "text": "word " * 220_000, "confirmed": True}
    assert "1 MB" in viewer.refusal("change", **huge, **seen)
    for body in b"", b"[", b"[]", b'{"text": "\xff"}', b'{"text": "\\ud800"}':
        assert viewer.request("POST", "/api/cards", body)[0] == 400
    assert viewer.request("POST", "/api/change", Content_Length=str(1 << 30))[0] == 413
    assert repo.cards() == before


def test_nothing_is_done_to_a_card_that_changed_since_it_was_seen(viewer, repo):
    seen = version(viewer, "orders/index")
    path = repo.write_card("orders/index.md", "A teammate's newer text.\n")
    for stale in seen, "":
        asked = {"id": "orders/index", "version": stale}
        assert "changed on disk" in viewer.refusal("change", action="save", text="Mine.", **asked)
        for action in "pin", "archive", "forget":
            assert "changed on disk" in viewer.refusal("change", action=action, **asked)
    assert path.read_text() == "A teammate's newer text.\n"


def test_a_save_keeps_the_files_encoding_and_line_endings(viewer, repo):
    text = "---\n# 保留这条注释\nowner: 支付组\n---\n# 连接池\n\n数据库连接池的上限是 20 个连接。\n"
    for encoding in "utf_8_sig", "gb18030", "utf_16":
        path = repo.write_card("pool.md", text.replace("\n", "\r\n").encode(encoding))
        changed = text.replace("20", "40")
        viewer.ask(
            "change", action="save", id="pool", version=version(viewer, "pool"), text=changed
        )
        assert path.read_bytes() == changed.replace("\n", "\r\n").encode(encoding)


def test_a_large_store_is_paged_and_its_graph_bounded(repo):
    for n in range(430):
        fields = f"entities: [n{n}, n{n + 28}]\ntags: [tag{n}]\ncreated: 2026-01-{n % 28 + 1:02}"
        repo.write_card(f"c{n}.md", f"---\n{fields}\n---\nThe queue, part {n}. [[c{n + 1}]]\n")
    repo.write_card("faint.md", "---\ntype: goal\n---\nqueue " + "and much else besides " * 20)
    with Viewer(repo) as viewer:
        pages = [ids(viewer.ask("cards", offset=n)) for n in range(0, 431, api.PAGE)]
        assert max(map(len, pages)) == api.PAGE
        assert len({card for page in pages for card in page}) == sum(map(len, pages)) == 431
        assert len(viewer.ask("cards", offset=9999)["rows"]) == 1
        assert ids(viewer.ask("cards", text="queue", filter={"type": "goal"})) == ["faint"]
        assert len(viewer.ask("overview")["tags"]) == 200
        drawn = viewer.ask("graph")
    assert (drawn["shown"], drawn["total"]) == (overview.MOST_CARDS, 431)
    assert len(drawn["nodes"]) == len(drawn["points"]) == overview.MOST_CARDS + overview.MOST_THINGS


def test_a_prompt_is_previewed_by_meaning_and_ctrl_c_ends_it_cleanly(semantic, repo):
    repo.write_card("cat.md", "The office cat sleeps on the windowsill every afternoon.\n")
    question = "办公室的猫每天下午在哪里睡觉"
    with Viewer(repo) as viewer:
        assert wait_until(lambda: not viewer.ask("preview", text=question)["embedding"], 120)
        assert viewer.ask("preview", text=question)["verdicts"][0]["card"] == "cat"
        assert ids(viewer.ask("cards", text=question)) == ["cat"]
        for n in range(1000):
            repo.write_card(f"c{n}.md", f"Card {n} of a thousand that wait for vectors. " * 9)
        assert viewer.ask("cards", text="vectors")["rows"]


PIECES = st.sampled_from(
    [
        *("<script>", "<img src=x onerror=y>", "[a](", "![a](", ")", "[[x]]", "<", ">", '"', "*"),
        *("javascript:", "JaVa&#115;cript:", "data:image/png;", "https://a.example", "//a.example"),
        *("\n", "\n\n", "```", "`", "# ", "- ", "2. ", "> ", "|a|b|\n|:-|-:|\n", "~~", "中", " "),
    ]
)
HARMLESS = re.compile(r"a|p|h\d|[ou]l|li|pre|code|em|s|strong|span|blockquote|[hb]r|t\w+")


def elements(nodes):
    for node in nodes:
        if not isinstance(node, str):
            yield node
            yield from elements(node[2])


@given(st.lists(PIECES, max_size=25).map("".join))
def test_any_markdown_gives_only_harmless_elements(markdown):
    for tag, attributes, _ in elements(render.tree(markdown, {"x": "x"})):
        assert HARMLESS.fullmatch(tag)
        assert set(attributes) <= {"href", "title", "target", "rel", "start", "card"}
        assert attributes.get("href", "https://").startswith("https://")


@pytest.mark.parametrize(
    "markdown",
    ["*a " * 2000 + "word" + " a*" * 2000, ">" * 3000 + " word", "word " * 50_000, "[x]: y 'word'"],
    ids=["emphasis", "quotes", "long", "definition"],
)
def test_text_that_cannot_be_formatted_is_still_shown(markdown):
    assert "word" in json.dumps(render.tree(markdown, {}))


@given(st.integers(2, 30), st.randoms(use_true_random=False))
def test_no_two_nodes_of_a_graph_share_a_place(count, random):
    edges = [tuple(random.sample(range(count), 2)) for _ in range(random.randrange(3 * count))]
    points = [complex(*point) for point in render.arrange(count, edges)]
    assert all(abs(point.real) <= 1 and abs(point.imag) <= 1 for point in points)
    assert min(abs(one - other) for n, one in enumerate(points) for other in points[:n]) > 0.02


def test_every_text_of_the_page_has_its_chinese():
    scripts = "".join(path.read_text() for path in STATIC.glob("*.js"))
    texts = set(re.findall(r'(?:\bt\(|title: |about: )"([^"]+)"', scripts))
    chinese = dict(re.findall(r'^  "(.+)": "(.+)",$', (STATIC / "chinese.js").read_text(), re.M))
    assert len(texts) > 50
    assert texts <= set(chinese)
    assert all(english.count("{}") == text.count("{}") for english, text in chinese.items())
