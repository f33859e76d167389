"""The page in headless Chromium, against the real `cmh ui`."""

import re
import time

import pytest
from conftest import IN_CI
from playwright.sync_api import expect
from rig.sandbox import Session, wait_until
from viewer_cards import SLOW_LIST, stock, write
from viewer_rig import BROWSER, Viewer, launched_browser

from claude_mem_hooks import Memory, dates

INDEX, WEBHOOKS = "订单列表改用覆盖索引", "Payment webhooks can arrive twice"
VIEWS = ("cards", "pending", "timeline", "graph", "recall", "spending")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")  # not for the session: Playwright keeps an event loop running
def browser():
    if not BROWSER:
        (pytest.fail if IN_CI else pytest.skip)("no Chromium or Chrome on PATH; see .ci/browser")
    with launched_browser() as browser:
        yield browser


@pytest.fixture
def viewer(repo):
    stock(repo)
    with Viewer(repo) as viewer:
        yield viewer


@pytest.fixture
def page(browser, viewer):
    """Fails the test on a script error, or on a request that leaves the viewer."""
    faults = []
    with browser.new_context(locale="en-US") as context:
        context.set_default_timeout(60_000)
        context.route(
            lambda url: not url.startswith(viewer.address),
            lambda route: (faults.append(route.request.url), route.abort()),
        )
        context.on("weberror", lambda error: faults.append(error.error))
        page = context.new_page()
        page.goto(viewer.link)
        expect(page.locator(".row")).to_have_count(9)
        expect(page.locator("nav small.cards")).to_have_text("9")
        yield page
    assert not faults


def titles(page):
    return page.locator("#content a h3")


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def visit(page, view):
    page.locator(f"nav [data-key={view}]").click()
    expect(page.locator("h1")).to_have_text(view.title())


def open_card(page, title):
    page.locator("#content a", has=page.locator("h3", has_text=title)).click()
    expect(page.locator("#detail > h2")).to_have_text(title)


def test_each_filter_and_the_search_narrow_the_list(page):
    for label, value, expected in [
        ("Type", "gotcha", [WEBHOOKS, "基础镜像缺少时区数据"]),
        ("Tag", "数据库", [INDEX]),
        ("Bucket", "writing", ["提交说明用英文写"]),
        ("Status", "superseded", ["订单列表用 Redis 缓存"]),
        ("Session", SLOW_LIST, [INDEX, re.compile("by cursor"), "Why the order list was slow"]),
    ]:
        page.get_by_label(label, exact=True).select_option(value)
        expect(titles(page)).to_have_text(expected)
        click(page, "Clear")
        expect(titles(page)).to_have_count(9)
    page.get_by_label("Search cards").fill("時區")
    expect(titles(page)).to_have_text(["基础镜像缺少时区数据"])
    page.get_by_label("Type").select_option("todo")
    expect(page.get_by_text("No card matches")).to_be_visible()
    page.go_back()
    page.reload()
    expect(titles(page)).to_have_text(["基础镜像缺少时区数据"])


def test_projects_are_kept_apart_and_long_lists_have_pages(page, sandbox):
    blog = sandbox.repo("blog")
    for n in range(60):
        blog.write_card(f"{n}.md", f"---\ncreated: 2026-03-01T10:{n:02}:00Z\n---\n# Post {n}\n")
    Memory(blog.path).workspace.register()
    page.reload()
    page.get_by_label("Project").select_option(label="blog")
    expect(page.locator(".pager span")).to_have_text("1–50 of 61")
    click(page, "Next")
    expect(titles(page)).to_have_text([f"Post {n}" for n in range(10, -1, -1)])
    page.get_by_label("Project").select_option(label="Personal cards only")
    expect(titles(page)).to_have_text(["提交说明用英文写"])


def test_a_card_leads_to_its_links_and_to_cards_like_it(page):
    open_card(page, INDEX)
    expect(page.locator(".prose strong")).to_have_text(["1.8 s", "40 ms"])
    expect(page.locator(".related a", has_text="supersedes")).to_contain_text("Redis 缓存")
    page.get_by_role("link", name="cursor paging", exact=True).click()
    expect(page.locator("#detail > h2")).to_contain_text("by cursor")
    page.get_by_role("link", name="internal/order/list.go").click()
    expect(titles(page)).to_have_text([INDEX, re.compile("by cursor")])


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
    open_card(page, INDEX)  # the draft waits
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


def test_pending_cards_are_approved_or_forgotten_in_turn(page, memory):
    memory.workspace.register()
    rival = "---\nsource: s\nsupersedes: [payments/cents]\n---\n# Money is a decimal\n"
    write(memory.workspace.stores["pending"].root / "decimal.md", rival)
    visit(page, "pending")
    open_card(page, "Money is a decimal")
    expect(page.locator(".notice")).to_contain_text("replaces “Money is stored in whole cents”")
    page.keyboard.press("a")
    expect(page.locator("#detail > h2")).to_have_text("Prefers table-driven tests")
    assert (memory.card("decimal").status, memory.card("decimal").shelf) == ("active", "private")
    click(page, "Forget")
    click(page, "Cancel")
    assert memory.card("personal:tables").status == "pending"
    click(page, "Forget")
    page.get_by_role("dialog").get_by_role("button", name="Forget").click()
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()
    assert "pending" not in memory.stats().by_status


def test_a_card_is_pinned_muted_archived_and_shared(page, memory):
    memory.workspace.register()
    write(memory.workspace.stores["private"].root / "own.md", "# Kept to myself\n")
    page.reload()
    open_card(page, "Kept to myself")
    for action, badges, field, value in [
        ("Share", [], "shelf", "project"),
        ("Pin", ["pinned"], "pinned", True),
        ("Unpin", [], "pinned", False),
        ("Mute", ["muted"], "muted", True),
        ("Unmute", [], "muted", False),
        ("Archive", ["archived"], "status", "archived"),
        ("Restore", [], "status", "active"),
    ]:
        click(page, action)
        expect(page.locator("#detail .badge")).to_have_text(badges)
        assert getattr(memory.card("own"), field) == value


def test_the_timeline_shows_changes_of_mind_and_jumps_to_a_week(page):
    visit(page, "timeline")
    expect(titles(page)).to_have_count(11)
    expect(page.locator("[data-status=superseded] h3")).to_have_text("订单列表用 Redis 缓存")
    page.locator(".bars a").first.click()
    expect(titles(page)).to_have_text(["订单列表用 Redis 缓存"])


def test_the_graph_joins_cards_through_what_they_cite(page):
    visit(page, "graph")
    expect(page.locator(".canvas circle")).to_have_count(11)
    expect(page.locator("line.supersedes")).to_have_count(1)
    expect(page.locator("line.links")).to_have_count(3)
    redis = page.locator(".thing", has_text="Redis").locator("rect")
    redis.hover()
    expect(page.locator(".lit circle")).to_have_count(3)
    redis.click()
    expect(page.locator(".canvas circle")).to_have_count(3)
    page.locator("[data-card='payments/webhooks'] circle").click()
    expect(page.locator("#detail > h2")).to_have_text(WEBHOOKS)


def test_the_recall_box_shows_what_the_hook_gives_without_counting_it(page, repo, memory):
    prompt = "订单列表很慢 idx_order_user_status"
    visit(page, "recall")
    page.get_by_label("Prompt").fill(prompt)
    expect(page.locator(".verdict.given").first).to_contain_text(re.compile(f"{INDEX}.*keywords"))
    expect(page.locator(".verdict:not(.given) b").first).to_have_text(re.compile(r"\w+ \w+"))
    shown = page.locator("#injected").text_content()
    assert memory.stats().recalls == 0
    assert "idx_order" not in page.url
    page.get_by_label("Prompt").fill("thanks")
    expect(page.get_by_text("would be given nothing")).to_be_visible()

    repo.cmh("install", "--project", repo.path, "--distiller", "local")
    repo.cmh("index")
    given = []
    assert wait_until(lambda: given.append(Session(repo).prompt(prompt).context) or given[-1], 60)
    assert given[-1] == shown
    assert wait_until(lambda: Memory(repo.path).why().prompts, 60)
    page.get_by_label("Prompt").fill("")
    expect(page.locator(".panel", has_text=prompt).first).to_contain_text(INDEX)


def test_spending_is_shown_by_day_and_against_the_limit(page, memory):
    for age, read, written in (0, 1200, 34), (3, 5000, 600), (45, 7, 7):
        row = dates.day(time.time() - age * dates.DAY), "any", read, written
        memory.workspace.db.run("INSERT INTO spending VALUES (?, ?, ?, ?)", *row)
    visit(page, "spending")
    expect(page.locator(".tile strong")).to_have_text(["1,234", "6,834", "local", "11", "0", "0"])
    expect(page.locator(".bars > :has(i)")).to_have_count(2)
    expect(page.locator(".bars > :has(i)").first).to_have_attribute("title", re.compile("5,000 in"))


def test_a_cards_text_stays_text_in_every_view(page, repo, viewer):
    markup = "<img src=x onerror=window.ran=1>"
    fields = "".join(f"{name}: '{markup}'\n" for name in ("tags", "entities", "cues", "source"))
    body = (
        f"<script>window.ran=1</script> {markup}\n\n[run](javascript:window.ran=1) "
        f"[near](/api/change) ![pixel]({viewer.address}pixel.png)"
    )
    repo.write_card(f"{markup}&view=x#.md", f"---\n{fields}---\n# {markup}\n\n{body}\n")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    for view in "timeline", "graph", "cards":
        visit(page, view)
        expect(page.locator("#content")).to_contain_text(markup)
        expect(page.locator("main img")).to_have_count(0)
    open_card(page, markup)
    expect(page.locator(".prose")).to_contain_text("<script>window.ran=1</script>")
    expect(page.locator(".prose a")).to_have_text(["pixel"])
    expect(page.locator("#detail :is(img, script)")).to_have_count(0)
    assert page.evaluate("window.ran") is None
    assert all("/api/" in url or "icon.svg" in url for url in requests)


def test_the_browser_itself_refuses_markup_and_other_origins(page, viewer):
    refusal = page.evaluate(
        "() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.message } }"
    )
    assert "TrustedHTML" in refusal
    blocked = page.evaluate(
        """(address) => new Promise((resolve) => {
            addEventListener("securitypolicyviolation", ({ effectiveDirective: directive }) =>
                directive === "img-src" && resolve(directive));
            new Image().src = address;
        })""",
        f"http://localhost:{viewer.port}/icon.svg",
    )
    assert blocked == "img-src"


def test_the_token_leaves_the_address_and_nothing_shows_without_it(page, browser, viewer):
    assert viewer.token not in page.url
    assert not page.context.cookies()
    second_tab = page.context.new_page()
    second_tab.goto(viewer.address)
    expect(second_tab.locator(".row")).to_have_count(9)
    with browser.new_context(locale="en-US") as context:
        stranger = context.new_page()
        stranger.goto(viewer.address)
        expect(stranger.get_by_text("Open the link that cmh ui printed.")).to_be_visible()
        assert "shop" not in stranger.content()
        stranger.goto(viewer.link)
        expect(stranger.locator(".row")).to_have_count(9)


def test_the_keyboard_reaches_cards_search_and_views(page):
    for key, title in ("j", INDEX), ("j", WEBHOOKS), ("k", INDEX):
        page.keyboard.press(key)
        expect(page.locator("#detail > h2")).to_have_text(title)
    page.keyboard.press("e")
    expect(page.locator("#editor")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".prose")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()
    expect(page.locator(".row").first).to_be_focused()
    page.keyboard.type("/gateway")
    expect(titles(page)).to_have_text([WEBHOOKS])
    page.keyboard.type("\n6?")
    expect(page.locator("h1")).to_have_text("Spending")
    expect(page.get_by_role("dialog")).to_contain_text("Next card")


def test_language_and_theme_follow_the_browser_until_chosen(browser, viewer):
    with browser.new_context(locale="zh-CN", color_scheme="dark") as context:
        page = context.new_page()
        page.goto(viewer.link)
        expect(page.locator("h1")).to_have_text("卡片")
        expect(page.locator("body")).to_have_css("background-color", "rgb(19, 21, 23)")
        click(page, "English")
        click(page, "Light or dark")
        page.reload()
        expect(page.locator("h1")).to_have_text("Cards")
        expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 244)")


def test_nothing_spills_out_of_a_narrow_window(page, repo):
    word = "unbroken" * 30
    repo.write_card("long.md", f"---\ntags: [{word}]\nentities: [{word}]\n---\n# {word}\n\n{word}")
    page.set_viewport_size({"width": 360, "height": 640})
    spilling = """[...document.querySelectorAll("html, #side, #head, #content, #detail")]
        .filter((part) => part.scrollWidth > part.clientWidth).map((part) => part.id)"""
    for view in reversed(VIEWS):
        visit(page, view)
        expect(page.locator("#content")).to_have_attribute("aria-busy", "false")
        assert page.evaluate(spilling) == [], view
    open_card(page, word)
    expect(page.locator("main")).to_be_hidden()
    assert page.evaluate(spilling) == []
    click(page, "Close")
    expect(page.locator(".row").first).to_be_focused()
