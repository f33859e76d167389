// Why Claude got a card: at a session's start, for a past prompt, or for one that is tried here.

import { ask } from "./api.js";
import { button, empty, h } from "./dom.js";
import { onTyped } from "./filters.js";
import { cardLink, embeddingNotice, pager } from "./list.js";
import { go, refresh, route, selection, showFresh } from "./route.js";
import { date, phrase, t } from "./words.js";

// Not in the address: a prompt may hold a secret, and addresses go into the browser's history.
const box = onTyped(h("textarea", { id: "prompt", rows: 2 }), tryOut);
const search = onTyped(h("input", { type: "search", id: "prompts" }), () => showFresh({ offset: "", trying: "" }));

export const recallView = {
  title: "Recall",
  about: "What Claude was given, and why. Trying a prompt changes nothing.",
  head: () =>
    h("div", { class: "asking" },
      Object.assign(box, { placeholder: t("Try a prompt, or paste an error"), ariaLabel: t("Prompt") }),
      Object.assign(search, { placeholder: t("Search past prompts"), ariaLabel: t("Search past prompts") })),
  async draw() {
    if (route().trying && box.value.trim()) return preview(await ask("preview", { text: box.value }));
    const [opening, page] = await Promise.all([ask("brief"), ask("prompts", { text: search.value, offset: selection().offset })]);
    return [!search.value && brief(opening), past(page)];
  },
};

// It is a step in the browser's history, so Back returns to the list.
function tryOut(text) {
  box.value = text;
  const trying = text.trim() && "1";
  if (trying === (route().trying ?? "")) refresh();
  else go({ trying });
}

function preview(result) {
  return [
    embeddingNotice(result),
    h("section", { class: "panel" },
      h("h3", {}, result.text ? t("This prompt would be given") : t("This prompt would be given nothing"), button(t("Back to the list"), () => tryOut(""))),
      verdicts(result.verdicts, result.titles, true)),
    result.text && h("section", { class: "panel" },
      h("h3", {}, t("What Claude would read"), h("small", {}, t("about {} tokens", result.tokens))),
      h("pre", { id: "injected" }, result.text)),
  ];
}

function brief({ text, tokens, cards }) {
  const link = ({ id, title }) => h("a", cardLink(id, { class: "verdict full" }), h("h4", {}, title));
  return h("section", { class: "panel", id: "brief" },
    h("h3", {}, t("A new session starts with"), text && h("small", {}, t("about {} tokens", tokens))),
    cards.map(link),
    text
      ? h("details", {}, h("summary", {}, t("What Claude would read")), h("pre", {}, text))
      : h("p", {}, t("Nothing yet. Pin a card to put it here.")));
}

function past(page) {
  if (!page.total && search.value) return empty(t("No prompt matches"), t("The last 1,000 prompts are kept."));
  if (!page.total) return empty(t("No prompts yet"), t("Your last prompts in Claude Code will be listed here."));
  return [page.rows.map((asked) => explained(asked, page.titles)), page.total > page.page && pager(page)];
}

const explained = ({ prompt, at, verdicts: all }, titles) =>
  h("section", { class: "panel asked" },
    h("header", {},
      h("blockquote", {}, prompt || t("(not logged)")),
      h("time", { datetime: at }, date(at, { dateStyle: "medium", timeStyle: "short" })),
      prompt && button(t("Try again"), () => tryOut(prompt))),
    verdicts(all, titles, false));

function verdicts(all, titles, open) {
  const titleOf = new Map(titles);
  const line = (each) => verdict(each, titleOf.get(each.card) ?? each.card);
  const held = all.filter(({ tier }) => !tier);
  return [
    all.filter(({ tier }) => tier).map(line),
    held.length > 0 && h("details", { open }, h("summary", {}, t("Held back: {}", held.length)), held.map(line)),
    !all.length && h("p", {}, t("No card has anything in common with it, or it names no subject.")),
  ];
}

const verdict = ({ card, score, outcome, tier, words }, title) =>
  h("a", cardLink(card, { class: `verdict ${tier}` }),
    h("h4", {}, title),
    h("span", { class: "meta" },
      h("b", { title: t("score {}", score.toFixed(2)) }, phrase(outcome.replace(/^given/, "in full").replace(/^named/, "by title"))),
      words.map((word) => h("mark", {}, word))));
