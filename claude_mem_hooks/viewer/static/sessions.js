// The summaries by day, each with its session's cards.

import { ask } from "./api.js";
import { empty, h } from "./dom.js";
import { badges, cardLink, pager, typeLabel } from "./list.js";
import { selection } from "./route.js";
import { byDay } from "./timeline.js";
import { date, t } from "./words.js";

export const sessionsView = {
  title: "Sessions",
  about: "What each session did, and the cards that came of it.",
  async draw() {
    const page = await ask("cards", { ...selection(), text: "", filter: { type: "session", status: "all" } });
    if (!page.total) return empty(t("No sessions yet"), t("A session that does real work leaves a summary here."));
    return [byDay(page.rows.filter((row) => !row.replaced_by.length), session), pager(page)];
  },
};

const session = ({ card, made }) =>
  h("div", { class: "session" },
    h("a", cardLink(card.id, { "data-kind": "session", class: "entry" }),
      h("div", {}, h("h3", {}, card.title), card.text && h("p", {}, card.text)),
      h("time", { datetime: card.date }, date(card.date, { timeStyle: "short" }))),
    made.map((each) =>
      h("a", cardLink(each.id, { class: "made", "data-status": each.status }), typeLabel(each.type), h("h3", {}, each.title), h("span", { class: "meta" }, badges(each)))));
