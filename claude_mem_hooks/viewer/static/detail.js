// The open card, beside whichever view is showing.

import { ACTIONS, act } from "./actions.js";
import { ask, newestOnly } from "./api.js";
import { $, button, empty, fill, h, iconButton, toast } from "./dom.js";
import { editOf, editor, startEdit } from "./editor.js";
import { badges, typeLabel } from "./list.js";
import { go, href, hrefOfAll, refresh, route, showFresh } from "./route.js";
import { date, number, phrase, t } from "./words.js";

// A waiting card says what these will do, so they ask nothing more.
const DECISIONS = { share: "s", keep: "p", drop: "d" };
const APPROVING = { share: "Approve and share", keep: "Approve, keep private" };
const newest = newestOnly();
let isBusy = false;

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
    startEdit(id, shown.file);
    redraw();
    $("#editor").focus();
  };
  const body = () => (error ? empty(t("Nothing to show"), error.message) : reader(shown, edit));
  fill($("#detail"),
    h("div", { class: "meta" }, card && [typeLabel(card.type), badges(card)], iconButton("close", t("Close"), closeDetail)),
    card && h("h2", {}, card.title),
    editOf(id) ? editor(id, shown, redraw) : body());
}

function reader(shown, edit) {
  const { versions } = shown;
  const neighbours = shown.neighbours.filter(({ id }) => !versions.some((version) => version.id === id));
  const related = ({ relation, id, title }) => h("a", { href: href({ card: id }) }, h("small", {}, phrase(relation)), h("span", {}, title));
  const buttons = actionsFor(shown).map((action) => actionButton(action, shown));
  return [
    prose(shown.body),
    shown.remarks.map((remark) => h("p", { class: "notice" }, remark)),
    shown.is_waiting && grounds(shown),
    h("footer", {},
      h("div", { class: "actions" }, button([t("Edit"), keyHint("e")], edit, { "data-key": "edit" }), buttons),
      shown.is_waiting && h("small", {}, consequences(shown).filter(Boolean).join(" "))),
    versions.length > 1 && section("related versions", t("History"), versions.map((other, place) => version(other, place, shown))),
    h("dl", {}, fields(shown).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)])),
    neighbours.length > 0 && section("related", t("Related"), neighbours.map(related)),
  ];
}

const keyHint = (key) => h("kbd", { "aria-hidden": true }, key);
const prose = (body) => h("article", { class: "prose" }, body.map(element));
const section = (kind, title, ...children) => h("section", { class: kind }, h("h3", {}, title), children);

function version(other, place, { card, versions }) {
  const own = versions.findIndex(({ id }) => id === card.id);
  const relation = place === own ? t("this card") : place < own ? t("replaced") : t("replaced by");
  return h("a", { href: href({ card: other.id }), "aria-current": place === own },
    h("small", {}, relation), h("span", {}, other.title), h("time", { datetime: other.date }, date(other.date)));
}

// What a decision rests on.
function grounds({ card, replaces, passages }) {
  const quote = ({ speaker, text }) => h("blockquote", {}, h("small", {}, speaker === "user" ? t("You") : "Claude"), h("p", {}, text.replaceAll("\n\n", "\n")));
  const title = card.status === "pending" ? t("It would replace") : t("It replaces");
  return [
    replaces.map(([old, body]) => section("replaced", [title, h("a", { href: href({ card: old.id }) }, old.id)], prose(body))),
    card.source && section("passages", t("From the session"), passages.map(quote), !passages.length && h("small", {}, t("The session's log has no such passage."))),
  ];
}

function consequences(shown) {
  const { card, replaces } = shown;
  const isPending = card.status === "pending";
  const titles = (wanted) => replaces.filter(([old]) => wanted(old)).map(([old]) => old.title);
  return [
    isPending && t("It is not recalled until you approve it."),
    ...titles((old) => ["project", "main"].includes(old.shelf)).map((title) => t("Sharing replaces “{}” for the whole team.", title)),
    ...titles((old) => old.shelf === "private").map((title) => t("Sharing archives your draft “{}”.", title)),
    ...titles(() => !isPending && isDeciding(shown)).map((title) => t("Dropping brings “{}” back.", title)),
    isDeciding(shown) && t("Dropping also erases this card from the session logs and summaries, and deletes a summary named after it."),
  ];
}

function actionButton(action, shown) {
  // The second half of a double click could land on the next card's button.
  const onclick = (event) => event.detail < 2 && change(action, shown);
  const key = action.replace(/^un/, "").replace("restore", "archive"); // shared with its opposite
  const label = (shown.card.status === "pending" && APPROVING[action]) || ACTIONS[action][0];
  const hint = DECISIONS[action] && keyHint(DECISIONS[action]);
  return button([t(label), hint], onclick, { "data-key": key, class: action === "share" && shown.is_waiting && "primary" });
}

function element(node) {
  if (typeof node === "string") return node;
  const [tag, attributes, children] = node;
  return h(tag, attributes.card ? { href: href({ card: attributes.card }) } : attributes, children.map(element));
}

const isDeciding = ({ card, is_waiting }) => card.status === "pending" || (is_waiting && route().view === "drafts");

function actionsFor(shown) {
  const { card, is_waiting } = shown;
  const isRecalled = ["active", "fading"].includes(card.status) && !card.muted;
  const decisions = [["private", "pending"].includes(card.shelf) && "share", is_waiting && "keep"];
  const upkeep = [
    card.pinned ? "unpin" : (isRecalled || card.status === "expired") && "pin",
    card.status === "archived" ? "restore" : "archive",
    card.muted ? "unmute" : "mute",
    "forget",
  ];
  return [...decisions, ...(isDeciding(shown) ? ["drop"] : upkeep)].filter(Boolean);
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

async function change(action, { card, file, is_waiting }) {
  if (isBusy) return;
  isBusy = true;
  const question = { id: card.id, version: file.version, confirmed: is_waiting && action in DECISIONS };
  const isDone = await act(action, question).catch((error) => toast(error.message));
  isBusy = false;
  if (isDone && route().card === card.id) showFresh({ card: following(action, card.id) });
  else refresh();
}

// Among the drafts, a decision opens the next one.
function following(action, id) {
  if (route().view !== "drafts" || !(action in DECISIONS)) return ["forget", "drop"].includes(action) ? "" : id;
  const row = $(`main [data-card="${CSS.escape(id)}"]`);
  const next = row?.nextElementSibling ?? row?.previousElementSibling;
  row?.remove();
  next?.scrollIntoView({ block: "nearest" });
  return next?.dataset.card;
}
