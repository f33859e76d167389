// The keyboard.

import { undo } from "./actions.js";
import { createCard } from "./create.js";
import { closeDetail } from "./detail.js";
import { $, dialog, h } from "./dom.js";
import { go, route } from "./route.js";
import { t } from "./words.js";

const press = (key) => $(`#detail [data-key=${key}]`)?.click();
const KEYS = {
  "/": ["Search cards", () => ($("#search") ?? $("#prompts"))?.focus()],
  j: ["Next card", () => step(1)],
  k: ["Previous card", () => step(-1)],
  s: ["Share", () => press("share")],
  e: ["Edit", () => press("edit")],
  p: ["Keep private", () => press("keep")],
  d: ["Drop", () => press("drop")],
  u: ["Undo", undo],
  n: ["New card", () => createCard()],
  Escape: ["Close", () => route().card && closeDetail()],
  "?": ["Keyboard", showKeys],
};

function step(by) {
  const links = [...document.querySelectorAll("main [data-card]")];
  const focused = links.indexOf(document.activeElement);
  const next = links[(focused < 0 ? links.findIndex((link) => link.dataset.card === route().card) : focused) + by];
  if (!next) return;
  next.focus();
  go({ card: next.dataset.card }, { replace: Boolean(route().card) });
}

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || $("dialog")) return;
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape" || (event.key === "Enter" && event.target.id === "search")) event.target.blur();
    return;
  }
  // The pane lags behind the address while a card loads, and a held key would empty the queue.
  const isUnseen = $("#detail").dataset.id !== route().card;
  if (/^[sepd]$/.test(event.key) && isUnseen) return;
  if (/^[sepdu]$/.test(event.key) && event.repeat) return;
  const view = /^[1-9]$/.test(event.key) && document.querySelectorAll("nav a")[event.key - 1];
  const action = view ? () => view.click() : KEYS[event.key]?.[1];
  if (action) event.preventDefault();
  action?.();
}

export function showKeys() {
  const own = Object.entries(KEYS).map(([key, [label]]) => [key.slice(0, 3), t(label)]);
  const rows = [["1–7", t("Change the view")], ...own, ["Ctrl+Enter", t("Save")]];
  const list = h("dl", {}, rows.map(([key, label]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, label)]));
  dialog(t("Keyboard"), list, t("Close"));
}
