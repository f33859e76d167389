// What was learned on which day.

import { ask } from "./api.js";
import { bars } from "./chart.js";
import { h } from "./dom.js";
import { badges, cardLink, noCards, pager, typeLabel } from "./list.js";
import { FILTERS, href, selection } from "./route.js";
import { cardCount, date, shortDate, t } from "./words.js";

export const timelineView = {
  title: "Timeline",
  about: "What was learned when, changes of mind included.",
  filters: FILTERS,
  async draw() {
    const asked = { ...selection({ status: "all" }), text: "" };
    const [page, weeks] = await Promise.all([ask("cards", asked), ask("weeks", asked)]);
    if (!page.total) return noCards();
    const days = Map.groupBy(page.cards, (card) => date(card.date));
    return [h("div", { class: "panel" }, h("h3", {}, t("Cards per week")), bars(weeks.map(column))), [...days].map(day), pager(page)];
  },
};

function column({ day, types, offset }) {
  const count = Object.values(types).reduce((total, value) => total + value, 0);
  return {
    label: shortDate(day),
    title: t("Week of {}: {}", date(day), cardCount(count)),
    href: offset !== null && href({ offset }),
    parts: Object.entries(types).sort(),
  };
}

function day([name, cards]) {
  const entry = (card) =>
    h("a", cardLink(card.id, { "data-kind": card.type, "data-status": card.status }),
      h("h3", {}, card.title),
      h("span", { class: "meta" }, badges(card), typeLabel(card.type)));
  return h("section", { class: "day" },
    h("h2", {}, name, h("small", {}, date(cards[0].date, { weekday: "long" }))),
    h("div", {}, cards.map(entry)));
}
