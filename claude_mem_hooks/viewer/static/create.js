// Writing a new card. The text waits until it is saved.

import { act } from "./actions.js";
import { $, button, dialog, fill, h } from "./dom.js";
import { UNFILTERED, showFresh } from "./route.js";
import { t } from "./words.js";

const TYPES = ["fact", "decision", "constraint", "gotcha", "preference", "goal", "todo"];
const text = h("textarea", { rows: 6, autofocus: true, onkeydown });
const type = h("select");
const personal = h("input", { type: "checkbox" });

function onkeydown(event) {
  if ((event.ctrlKey || event.metaKey) && event.key === "Enter") $("dialog").close(1);
}

export const newCardButton = (attributes) => button(t("New card"), () => createCard(), attributes);

export async function createCard(problem) {
  if (!(await dialog(t("New card"), form(problem), t("Cancel"), t("Save")))) return;
  try {
    const answer = await act("create", { text: text.value, type: type.value, personal: personal.checked });
    if (!answer) return createCard();
    text.value = "";
    showFresh({ ...UNFILTERED, view: "cards", card: answer.result.card.id });
  } catch (error) {
    createCard(error.message);
  }
}

function form(problem) {
  const chosen = type.value;
  fill(type, TYPES.map((name) => h("option", { value: name, selected: name === chosen }, t(name))));
  Object.assign(text, { ariaLabel: t("Text"), placeholder: t("# A title that states the fact\n\nWhy it holds, and when it matters.") });
  type.ariaLabel = t("Type");
  return h("div", { class: "editing" },
    problem && h("p", { class: "notice", role: "alert" }, problem),
    text,
    h("div", { class: "meta" }, type, h("label", {}, personal, t("Personal: for you alone, in every project"))));
}
