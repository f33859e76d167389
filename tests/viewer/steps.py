"""Steps that tests of the page share."""

from playwright.sync_api import expect

INDEX, CACHE = "订单列表改用覆盖索引", "订单列表用 Redis 缓存"
WEBHOOKS = "Payment webhooks can arrive twice"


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
