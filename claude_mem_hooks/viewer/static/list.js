// Cards as rows, a page at a time.

import { ask } from "./api.js";
import { button, empty, h } from "./dom.js";
import { FILTERS, go, href, selection } from "./route.js";
import { cardCount, date, t } from "./words.js";

export const cardsView = {
  title: "Cards",
  about: "What Claude remembers here.",
  filters: ["q", ...FILTERS],
  async draw() {
    const page = await ask("cards", selection());
    return [embeddingNotice(page), page.total ? listed(page) : noCards()];
  },
};

export const pendingView = {
  title: "Pending",
  about: "These cards are not recalled until you approve them.",
  async draw() {
    const page = await ask("cards", selection({ status: "pending" }));
    return page.total ? listed(page) : empty(t("Nothing is waiting"), t("Doubtful cards will wait for you here."));
  },
};

const listed = (page) => [h("div", { class: "rows" }, page.cards.map(row)), pager(page)];

export const embeddingNotice = ({ embedding }) =>
  embedding && h("p", { class: "notice" }, t("Still reading the cards' meaning ({} of {}), so this may change.", ...embedding));

export function noCards() {
  const { filter, text } = selection();
  return text || Object.keys(filter).length
    ? empty(t("No card matches"), t("Try other words, or clear the filters."))
    : empty(t("No cards yet"), t("They appear when a session ends, or when you run cmh remember."));
}

export const cardLink = (id, attributes) => ({ href: href({ card: id }), "data-card": id, "data-key": `card ${id}`, ...attributes });
export const typeLabel = (type) => h("span", { class: "type", "data-kind": type }, t(type));

export function badges(card) {
  const states = [
    card.status !== "active" && card.status,
    card.pinned && "pinned",
    card.muted && "muted",
    card.shelf === "private" && "private",
    card.shelf.startsWith("personal") && "personal",
  ];
  return states.filter(Boolean).map((state) => h("span", { class: `badge ${state}` }, t(state)));
}

function row(card) {
  return h("a", cardLink(card.id, { class: "row", "data-status": card.status }),
    h("h3", {}, card.title),
    h("time", { datetime: card.date }, date(card.date)),
    card.text !== card.title && h("p", {}, card.text),
    h("div", { class: "meta" }, typeLabel(card.type), badges(card), card.tags.slice(0, 4).map((tag) => h("span", { class: "tag" }, tag))));
}

export function pager({ cards, total, offset, page }) {
  const turn = (label, to, disabled) =>
    total > cards.length && button(label, () => go({ offset: to }), { disabled, "data-key": label });
  const range = total > cards.length ? t("{}–{} of {}", offset + 1, offset + cards.length, total) : cardCount(total);
  return h("div", { class: "pager" },
    h("span", {}, range),
    turn(t("Previous"), Math.max(offset - page, 0), offset === 0),
    turn(t("Next"), offset + page, offset + page >= total));
}
