// What a prompt would be given and why, and what the last real prompts were given.

import { ask } from "./api.js";
import { empty, h } from "./dom.js";
import { onTyped } from "./filters.js";
import { cardLink, embeddingNotice } from "./list.js";
import { refresh } from "./route.js";
import { date, phrase, t } from "./words.js";

const EVIDENCE = { keywords: "keywords", meaning: "meaning", identifier: "exact name", error_line: "error line" };
// Not in the address: a prompt may hold a secret, and addresses go into the browser's history.
const box = onTyped(h("textarea", { id: "prompt", rows: 3 }), refresh);

export const recallView = {
  title: "Recall",
  about: "See what a prompt would be given, and why. Trying one changes nothing.",
  head: () => Object.assign(box, { placeholder: t("Type a prompt, or paste an error"), ariaLabel: t("Prompt") }),
  async draw() {
    return box.value.trim() ? preview(await ask("preview", { text: box.value })) : recent(await ask("prompts"));
  },
};

function preview(result) {
  return [
    embeddingNotice(result),
    h("section", { class: "panel" },
      h("h3", {}, result.text ? t("This prompt would be given") : t("This prompt would be given nothing"),
        h("small", {}, t("threshold {}", result.threshold.toFixed(2)))),
      verdicts(result.verdicts, result)),
    result.text && h("section", { class: "panel" },
      h("h3", {}, t("What Claude would read"), h("small", {}, t("about {} tokens", result.tokens))),
      h("pre", { id: "injected" }, result.text)),
  ];
}

function recent(result) {
  if (!result.prompts.length) return empty(t("No prompts yet"), t("Your last prompts in Claude Code will be listed here."));
  return result.prompts.map((prompt) =>
    h("section", { class: "panel" },
      h("h3", {}, prompt.prompt || t("(not logged)"), h("small", {}, date(prompt.at, { dateStyle: "medium", timeStyle: "short" }))),
      verdicts(prompt.verdicts, result)));
}

function verdicts(all, { threshold, titles, evidence = {} }) {
  if (!all.length) return h("p", {}, t("No card has anything in common with it, or it names no subject."));
  const [titleOf, evidenceOf] = [titles, evidence].map((byCard) => new Map(Object.entries(byCard)));
  return all.map(({ card, score, outcome }) =>
    h("a", cardLink(card, { class: outcome === "given" ? "verdict given" : "verdict" }),
      h("div", {}, h("h4", {}, titleOf.get(card) ?? card), h("small", {}, h("b", {}, phrase(outcome)), reasons(evidenceOf.get(card)))),
      h("span", { class: "meter" }, h("i", { style: { width: `${100 * score}%` } }), h("u", { style: { left: `${100 * threshold}%` } })),
      h("code", {}, score.toFixed(2))));
}

const reasons = (evidence) =>
  Object.entries(EVIDENCE).map(([name, label]) => evidence?.[name] > 0 && ` · ${t(label)} ${evidence[name].toFixed(2)}`);
