// What was learned on which day.

import { ask } from "./api.js";
import { bars } from "./chart.js";
import { h } from "./dom.js";
import { badges, cardLink, historyOf, noCards, pager, typeLabel } from "./list.js";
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
    return [h("div", { class: "panel" }, h("h3", {}, t("Cards per week")), bars(weeks.map(column))), byDay(page.rows, entry), pager(page)];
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

function entry(row) {
  const { card } = row;
  return h("a", cardLink(card.id, { class: "entry", "data-kind": card.type, "data-status": card.status }),
    h("div", {}, h("h3", {}, card.title), historyOf(row)),
    h("span", { class: "meta" }, badges(card), typeLabel(card.type)));
}

export const byDay = (rows, draw) =>
  [...Map.groupBy(rows, ({ card }) => date(card.date))].map(([name, some]) =>
    h("section", { class: "day" },
      h("h2", {}, name, h("small", {}, date(some[0].card.date, { weekday: "long" }))),
      h("div", {}, some.map(draw))));
