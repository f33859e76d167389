// Cards as rows, a page at a time.

import { ask } from "./api.js";
import { newCardButton } from "./create.js";
import { button, empty, h } from "./dom.js";
import { FILTERS, go, href, selection } from "./route.js";
import { cardCount, date, t } from "./words.js";

const EMBEDDING_POLL_MS = 1000;

export const cardsView = {
  title: "Cards",
  about: "What Claude remembers here.",
  filters: ["q", ...FILTERS],
  async draw() {
    const page = await ask("cards", selection());
    return [embeddingNotice(page), page.total ? listed(page) : noCards()];
  },
};

export const listed = (page) => [h("div", { class: "rows" }, page.rows.map(row)), pager(page)];

let poll;
// While it is shown, the view is read again every moment.
export function embeddingNotice({ embedding }) {
  if (!embedding) return null;
  const notice = h("p", { class: "notice" }, t("Still reading the cards' meaning ({} of {}), so this may change.", ...embedding));
  clearTimeout(poll);
  poll = setTimeout(() => notice.isConnected && dispatchEvent(new Event("stale")), EMBEDDING_POLL_MS);
  return notice;
}

export function noCards() {
  const { filter, text } = selection();
  return text || Object.keys(filter).length
    ? empty(t("No card matches"), t("Try other words, or clear the filters."))
    : empty(t("No cards yet"), t("Sessions in Claude Code leave drafts here. You can also write a card yourself, or run cmh remember."), newCardButton({ class: "primary" }));
}

export const cardLink = (id, attributes) => ({ href: href({ card: id }), "data-card": id, "data-key": `card ${id}`, ...attributes });
export const typeLabel = (type) => h("span", { class: "type", "data-kind": type }, t(type));

export function badges(card) {
  const states = [
    card.status !== "active" && card.status,
    card.pinned && "pinned",
    card.muted && "muted",
    card.shelf === "private" && "draft",
    card.shelf.startsWith("personal") && "personal",
  ];
  return states.filter(Boolean).map((state) => h("span", { class: `badge ${state}` }, t(state)));
}

export const historyOf = ({ card, replaces, replaced_by }) => [
  replaces.map(({ title }) => h("small", { class: "history" }, card.status === "pending" ? t("Would replace “{}”", title) : t("Replaces “{}”", title))),
  replaced_by.map(({ title }) => h("small", { class: "history" }, t("Replaced by “{}”", title))),
];

function row(entry) {
  const { card } = entry;
  return h("a", cardLink(card.id, { class: "row", "data-status": card.status }),
    h("h3", {}, card.title),
    h("time", { datetime: card.date }, date(card.date)),
    card.text && card.text !== card.title && h("p", {}, card.text),
    historyOf(entry),
    h("div", { class: "meta" }, typeLabel(card.type), badges(card), card.tags.slice(0, 4).map((tag) => h("span", { class: "tag" }, tag))));
}

export function pager({ rows, total, offset, page }) {
  const turn = (label, to, disabled) =>
    total > rows.length && button(label, () => go({ offset: to }), { disabled, "data-key": label });
  const range = total > rows.length ? t("{}–{} of {}", offset + 1, offset + rows.length, total) : cardCount(total);
  return h("div", { class: "pager" },
    h("span", {}, range),
    turn(t("Previous"), Math.max(offset - page, 0), offset === 0),
    turn(t("Next"), offset + page, offset + page >= total));
}
