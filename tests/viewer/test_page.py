"""The page in headless Chromium, against the real `cmh ui`."""

import re
import time

from helpers import distilling
from playwright.sync_api import expect
from rig.sandbox import Session, wait_until
from rig.stub_api import text

from claude_mem_hooks import Memory, dates
from claude_mem_hooks.db.usage import record_prompt
from viewer.browser import Viewer
from viewer.sample_cards import SLOW_LIST
from viewer.steps import CACHE, INDEX, WEBHOOKS, click, open_card, titles, visit

VIEWS = ("drafts", "cards", "sessions", "timeline", "graph", "recall", "spending")


def test_each_filter_and_the_search_narrow_the_list(page, memory):
    memory.mute("payments/webhooks")
    for label, value, expected in [
        ("Type", "gotcha", [WEBHOOKS, "基础镜像缺少时区数据"]),
        ("Tag", "数据库", [INDEX]),
        ("Only", "muted", [WEBHOOKS]),
        ("Only", "pinned", ["Money is stored in whole cents"]),
        ("Only", "personal", ["提交说明用英文写"]),
        ("Bucket", "writing", ["提交说明用英文写"]),
        ("Status", "superseded", ["订单列表用 Redis 缓存"]),
        ("Session", SLOW_LIST, [INDEX, re.compile("by cursor"), "Why the order list was slow"]),
    ]:
        page.get_by_label(label, exact=True).select_option(value)
        expect(titles(page)).to_have_text(expected)
        click(page, "Clear")
        expect(titles(page)).to_have_count(9)
    page.get_by_label("Only").select_option("project")
    expect(titles(page)).to_have_count(8)
    page.get_by_label("Search cards").fill("時區")
    expect(titles(page)).to_have_text(["基础镜像缺少时区数据"])
    page.get_by_label("Type").select_option("todo")
    expect(page.get_by_text("No card matches")).to_be_visible()
    page.go_back()
    page.reload()
    expect(titles(page)).to_have_text(["基础镜像缺少时区数据"])


def test_projects_are_kept_apart_and_long_lists_keep_their_place(page, sandbox):
    blog = sandbox.repo("blog")
    for n in range(60):
        blog.write_card(f"{n}.md", f"---\ncreated: 2026-03-01T10:{n:02}:00Z\n---\n# Post {n}\n")
    Memory(blog.path).workspace.register()
    page.reload()
    page.get_by_label("Project").select_option(label="blog")
    expect(page.locator(".pager span")).to_have_text("1–50 of 61")
    click(page, "Next")
    expect(titles(page)).to_have_text([f"Post {n}" for n in range(10, -1, -1)])
    page.go_back()
    expect(page.locator("[data-card='11']")).to_be_in_viewport()
    page.reload()
    expect(page.locator("[data-card='11']")).to_be_in_viewport()
    page.get_by_label("Project").select_option(label="Personal cards only")
    expect(titles(page)).to_have_text(["提交说明用英文写"])


def test_a_card_leads_to_its_links_and_to_cards_like_it(page):
    open_card(page, INDEX)
    expect(page.locator(".prose strong")).to_have_text(["1.8 s", "40 ms"])
    expect(page.locator(".versions a span")).to_have_text([CACHE, INDEX])
    page.get_by_role("link", name="cursor paging", exact=True).click()
    expect(page.locator("#detail > h2")).to_contain_text("by cursor")
    page.get_by_role("link", name="internal/order/list.go").click()
    expect(titles(page)).to_have_text([INDEX, re.compile("by cursor")])


def test_the_timeline_shows_changes_of_mind_and_jumps_to_a_week(page):
    visit(page, "timeline")
    expect(titles(page)).to_have_count(11)
    expect(page.locator("[data-status=superseded] h3")).to_have_text("订单列表用 Redis 缓存")
    page.locator(".bars a").first.click()
    expect(titles(page)).to_have_text(["订单列表用 Redis 缓存"])


def test_the_graph_joins_cards_through_what_they_cite(page):
    visit(page, "graph")
    expect(page.locator(".canvas circle")).to_have_count(11)
    expect(page.locator(".canvas line.supersedes")).to_have_count(1)
    expect(page.locator(".canvas line.links")).to_have_count(3)
    redis = page.locator(".thing", has_text="Redis").locator("rect")
    redis.hover()
    expect(page.locator(".lit circle")).to_have_count(3)
    redis.click()
    expect(page.locator(".canvas circle")).to_have_count(3)
    page.locator("[data-card='payments/webhooks'] circle").click()
    expect(page.locator("#detail > h2")).to_have_text(WEBHOOKS)


def test_replacements_are_plain_among_three_hundred_cards(page, repo):
    for n in range(300):
        fields = f"entities: [name{n % 30}]\ncreated: 2025-03-01T10:{n // 60:02}:{n % 60:02}Z"
        replaces = f"supersedes: [c{n - 1}]\n" * (n in (1, 2, 11))
        repo.write_card(f"c{n}.md", f"---\n{replaces}{fields}\n---\n# Card {n}\n")
    visit(page, "graph")
    expect(page.locator(".canvas line.supersedes")).to_have_count(4)
    expect(page.locator(".legend")).to_have_text(["replaces", "links to", "cites"])
    page.locator("[data-card=c1] circle").click()
    expect(page.locator(".versions a span")).to_have_text(["Card 0", "Card 1", "Card 2"])
    expect(page.locator(".canvas circle")).to_have_count(12)  # and the nine that cite `name1` too
    page.get_by_label("Search cards").fill("時區")
    expect(page.locator(".canvas circle")).to_have_count(2)  # and the other card on distroless
    visit(page, "timeline")
    expect(page.locator("[data-card='orders/cache']")).to_contain_text(f"Replaced by “{INDEX}”")
    expect(page.locator("[data-card='orders/index']")).to_contain_text(f"Replaces “{CACHE}”")


def test_a_session_is_listed_with_its_cards(page):
    visit(page, "sessions")
    expect(page.locator(".day .entry h3")).to_have_text("Why the order list was slow")
    expect(page.locator(".made h3")).to_have_text([re.compile("by cursor"), INDEX])
    open_card(page, INDEX)


def test_a_card_with_conflict_markers_gets_a_notice(page, repo):
    repo.write_card("torn.md", "# Port\n\n<<<<<<< ours\n80\n=======\n443\n>>>>>>> theirs\n")
    page.reload()
    expect(page.locator("#problems")).to_contain_text(".memory/torn.md:3: has merge-conflict")


def test_a_search_that_began_while_indexing_updates_itself(page, repo):
    def unfinished(route):
        route.fulfill(json={**route.fetch().json(), "embedding": [3, 11]})

    page.route("**/api/cards", unfinished)
    page.get_by_label("Search cards").fill("gateway")
    expect(page.locator("#content .notice")).to_contain_text("3 of 11")
    repo.write_card("late.md", "# The gateway is in Frankfurt\n")
    page.unroute_all(behavior="wait")
    expect(titles(page)).to_have_count(2)
    expect(page.locator("#content .notice")).to_have_count(0)


def test_the_recall_box_shows_what_the_hook_gives_without_counting_it(page, repo, memory):
    prompt = "订单列表很慢 idx_order_user_status"
    visit(page, "recall")
    page.get_by_label("Prompt", exact=True).fill(prompt)
    expect(page.locator(".verdict.full").first).to_contain_text(INDEX)
    expect(page.locator(".verdict.full mark", has_text="idx_order").first).to_be_visible()
    shown = page.locator("#injected").text_content()
    assert memory.stats().recalls == 0
    assert "idx_order" not in page.url
    page.fill("#prompt", "thanks")
    expect(page.get_by_text("would be given nothing")).to_be_visible()

    repo.cmh("install", "--project", repo.path, "--distiller", "local")
    repo.cmh("index")
    assert Session(repo).prompt(prompt).context == shown
    assert wait_until(lambda: Memory(repo.path).why().prompts, 60)
    click(page, "Back to the list")
    expect(page.locator(".asked", has_text=prompt).first).to_contain_text(INDEX)


def test_a_prompt_of_this_morning_is_found_explained_and_tried_again(page, memory):
    memory.workspace.register()
    morning = f"{'Some background first. ' * 9}Why is the 網關 webhook handled twice on event_id?"
    verdicts = [
        {"card": "payments/webhooks", "score": 0.9, "outcome": "given", "tier": "full"},
        {"card": "payments/refunds", "score": 0.6, "outcome": "named", "tier": "named"},
        {"card": "deploy/small", "score": 0.1, "outcome": "below the threshold"},
    ]
    for typed, given in [(morning, verdicts), *((f"Later prompt {n}", []) for n in range(80))]:
        record_prompt(memory.workspace.db, memory.workspace.project.id, "s", typed, given)
    visit(page, "recall")
    expect(page.locator(".pager span")).to_have_text("1–25 of 81")
    page.keyboard.type("/网关 PAYMENT")
    expect(page.locator(".asked blockquote")).to_have_text([morning])
    expect(page.locator(".verdict b")).to_have_text(["in full", "by title", "below the threshold"])
    expect(page.locator(".verdict.named mark")).to_have_text(["event_id"])
    click(page, "Try again")
    expect(page.locator("#injected")).to_contain_text(WEBHOOKS)
    page.go_back()
    expect(page.locator(".asked blockquote")).to_have_text([morning])


def test_the_brief_shows_a_card_once_it_is_pinned(page, repo):
    open_card(page, WEBHOOKS)
    click(page, "Pin")
    expect(page.get_by_role("status")).to_contain_text("a new session starts with it")
    visit(page, "recall")
    expect(page.locator("#brief pre")).to_contain_text("The gateway retries after 5 s.")
    for n in range(20):
        repo.write_card(f"p{n}.md", f"---\npinned: true\nimportance: 5\n---\nRule {n}\n")
    visit(page, "cards")
    open_card(page, "Keep the image under 30 MB")
    click(page, "Pin")
    expect(page.get_by_role("status")).to_contain_text("no room")


def test_a_real_session_reaches_drafts_recall_and_spending(browser, sandbox, project, client, api):
    fact = "Invoice exports must use the Big5 encoding, because accounting rejects UTF-8."
    related = "Which encoding should the new invoice export use?"
    sandbox.configure(distiller="api")
    api.load(
        lambda request: distilling.echo(request) if distilling.user_turns(request) else text("OK.")
    )
    client.ask(fact)
    assert wait_until(Memory(project.path).drafts, 90)
    api.load(lambda request: distilling.reply() if distilling.user_turns(request) else text("OK."))
    client.ask(related)
    with Viewer(project) as viewer, browser.new_context(locale="en-US") as context:
        page = context.new_page()
        page.goto(viewer.link)
        expect(page.locator("#detail > h2")).to_have_text(distilling.BY_MODEL)
        expect(page.locator("#detail > .prose")).to_have_text(fact)
        expect(page.locator(".passages blockquote").first).to_have_text(f"You{fact}")
        page.keyboard.press("s")
        expect(page.get_by_text("Nothing is waiting")).to_be_visible()
        assert "Big5" in project.git("grep", "--untracked", "Big5")
        visit(page, "recall")
        verdict = page.locator(".asked", has_text=related).locator(".verdict.full")
        expect(verdict).to_contain_text(re.compile(f"{distilling.BY_MODEL}.*encoding"))
        project.cmh("process", "--pending")
        visit(page, "spending")
        tokens = project.json("stats")["tokens_today"]
        assert tokens > 0
        expect(page.locator(".tile strong").first).to_have_text(f"{tokens:,}")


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
    second_tab.goto(f"{viewer.address}#view=cards")
    expect(second_tab.locator(".row")).to_have_count(9)
    with browser.new_context(locale="en-US") as context:
        stranger = context.new_page()
        stranger.goto(viewer.address)
        expect(stranger.get_by_text("Open the link that cmh ui printed.")).to_be_visible()
        assert "shop" not in stranger.content()
        stranger.goto(f"{viewer.link}&view=cards")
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
    page.keyboard.type("\n7?")
    expect(page.locator("h1")).to_have_text("Spending")
    expect(page.get_by_role("dialog")).to_contain_text("Next card")


def test_language_and_theme_follow_the_browser_until_chosen(browser, viewer):
    with browser.new_context(locale="zh-CN", color_scheme="dark") as context:
        page = context.new_page()
        page.goto(viewer.link)
        expect(page.locator("h1")).to_have_text("草稿")
        expect(page.locator("body")).to_have_css("background-color", "rgb(19, 21, 23)")
        click(page, "English")
        click(page, "Light or dark")
        page.reload()
        expect(page.locator("h1")).to_have_text("Drafts")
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
    expect(page.locator("#detail > h2")).to_be_visible()
    assert page.evaluate(spilling) == []
    visit(page, "cards")
    open_card(page, word)
    expect(page.locator("main")).to_be_hidden()
    assert page.evaluate(spilling) == []
    click(page, "Close")
    expect(page.locator(".row").first).to_be_focused()
