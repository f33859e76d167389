// The open card, beside whichever view is showing.

import { ask, newestOnly } from "./api.js";
import { $, button, dialog, empty, fill, h, iconButton, toast } from "./dom.js";
import { draftOf, editor, startDraft } from "./editor.js";
import { badges, typeLabel } from "./list.js";
import { go, href, hrefOfAll, refresh, route } from "./route.js";
import { date, number, phrase, t } from "./words.js";

const ACTIONS = {
  approve: ["Approve", "Approved"],
  share: ["Share", "Moved into .memory/"],
  pin: ["Pin", "Pinned: every session starts with it"],
  unpin: ["Unpin", "Unpinned"],
  archive: ["Archive", "Archived"],
  restore: ["Restore", "Restored"],
  mute: ["Mute", "Muted, for you alone"],
  unmute: ["Unmute", "Unmuted"],
  forget: ["Forget", "Forgotten"],
};
const newest = newestOnly();

export async function showDetail(id) {
  const pane = $("#detail");
  const shown = await newest(id ? ask("card", { id }).catch((error) => ({ error })) : Promise.resolve());
  const isAnother = pane.dataset.id !== id;
  Object.assign(pane, { hidden: !id, ariaLabel: t("Card") });
  pane.dataset.id = id ?? "";
  if (!id) return fill(pane);
  draw(id, shown);
  if (isAnother) pane.scrollTop = 0;
  // On a narrow screen the card takes the list's place, and so its focus.
  if (isAnother && !$("main").checkVisibility()) pane.focus();
}

export function closeDetail() {
  const link = $("main [data-card][aria-current=true]");
  $("#detail").hidden = true;
  go({ card: "" });
  link?.focus();
}

function draw(id, shown) {
  const { card, error } = shown;
  const redraw = () => draw(id, shown);
  const edit = () => {
    startDraft(id, shown.file);
    redraw();
    $("#editor").focus();
  };
  const body = () => (error ? empty(t("Nothing to show"), error.message) : reader(shown, edit));
  fill($("#detail"),
    h("div", { class: "meta" }, card && [typeLabel(card.type), badges(card)], iconButton("close", t("Close"), closeDetail)),
    card && h("h2", {}, card.title),
    draftOf(id) ? editor(id, shown, redraw) : body());
}

function reader(shown, edit) {
  const { card, neighbours } = shown;
  const act = (action) => actionButton(action, shown);
  const related = ({ relation, id, title }) => h("a", { href: href({ card: id }) }, h("small", {}, phrase(relation)), h("span", {}, title));
  return [
    h("article", { class: "prose" }, shown.body.map(element)),
    shown.remarks.map((remark) => h("p", { class: "notice" }, remark)),
    shown.replaces.map((title) => h("p", { class: "notice" }, t("Approving it replaces “{}”.", title))),
    h("div", { class: "actions" }, button(t("Edit"), edit, { "data-key": "edit" }), actionsFor(card).map(act)),
    h("dl", {}, fields(shown).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
    neighbours.length > 0 && h("section", { class: "related" }, h("h3", {}, t("Related")), neighbours.map(related)),
  ];
}

function actionButton(action, shown) {
  // The second half of a double click could land on the next card's button.
  const onclick = (event) => event.detail < 2 && change(action, shown);
  const key = action.replace(/^un/, "").replace("restore", "archive"); // shared with its opposite
  return button(t(ACTIONS[action][0]), onclick, { "data-key": key, class: action === "approve" && "primary" });
}

function element(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, children] = node;
  return h(tag, attributes.card ? { href: href({ card: attributes.card }) } : attributes, children.map(element));
}

function actionsFor(card) {
  if (card.status === "pending") return ["approve", "forget"];
  return [
    ...(card.shelf === "private" ? ["share"] : []),
    card.pinned ? "unpin" : "pin",
    card.status === "archived" ? "restore" : "archive",
    card.muted ? "unmute" : "mute",
    "forget",
  ];
}

function fields({ card, cues, path }) {
  const chips = (field, values) => values.map((value) => h("a", { class: `chip ${field}`, href: hrefOfAll(field, value) }, value));
  return [
    [t("Tags"), chips("tag", card.tags)],
    [t("Entities"), chips("entity", card.entities)],
    [t("Files"), chips("entity", card.files)],
    [t("Cues"), cues.join(" · ")],
    [t("Learned"), date(card.date, { dateStyle: "medium", timeStyle: "short" })],
    [t("Session"), card.source && h("a", { class: "chip source", href: hrefOfAll("source", card.source), title: card.source }, card.source.slice(0, 8))],
    [t("Importance"), `${card.importance} / 5`],
    [t("Confidence"), number(card.confidence, { style: "percent" })],
    [t("Times recalled"), number(card.recalls)],
    [t("Path"), h("code", {}, path)],
  ].filter(([, value]) => value.length !== 0);
}

async function change(action, { card, file }) {
  const { project } = route();
  const warning = h("p", {}, t("“{}” is deleted, and the same fact is not learned again.", card.title));
  if (action === "forget" && !(await dialog(t("Forget this card?"), warning, t("Cancel"), t("Forget")))) return;
  try {
    const result = await ask("change", { project, id: card.id, version: file.version, action });
    toast(result?.in_git?.length ? t("Forgotten. Git's history still holds it.") : t(ACTIONS[action][1]));
    if (route().card === card.id) moveOn(action, card);
  } catch (error) {
    toast(error.message);
  }
  refresh();
}

// In the queue, a decision opens the next card.
function moveOn(action, card) {
  if (route().view === "pending") {
    const row = $(`main [data-card="${CSS.escape(card.id)}"]`);
    go({ card: (row?.nextElementSibling ?? row?.previousElementSibling)?.dataset.card }, { replace: true });
  } else if (action === "forget") go({ card: "" }, { replace: true });
}
