// Editing a card's file. An edit outlasts a look at other cards, and any failure to save.

import { act } from "./actions.js";
import { button, h } from "./dom.js";
import { refresh, route } from "./route.js";
import { t } from "./words.js";

const edits = new Map();
const keyOf = (id) => `${route().project ?? ""} ${id}`;
const isChanged = (edit) => edit.box.value !== edit.original;

export const editOf = (id) => edits.get(keyOf(id));

export function startEdit(id, file) {
  const box = h("textarea", { id: "editor", spellcheck: "false", "data-key": "editor" }, file.text);
  box.selectionStart = box.value.length; // a key typed before the front matter would break it
  edits.set(keyOf(id), { box, original: box.value, version: file.version, error: "" });
}

addEventListener("beforeunload", (event) => [...edits.values()].some(isChanged) && event.preventDefault());

export function editor(id, { file, error }, redraw) {
  const [key, edit] = [keyOf(id), editOf(id)];
  const hasConflict = file && file.version !== edit.version;
  const problem = error?.message ?? (hasConflict ? t("This card has changed on disk. Your text has not been saved.") : edit.error);

  function discard() {
    edits.delete(key);
    redraw();
  }

  async function save(version) {
    if (edit.box.readOnly) return;
    edit.box.readOnly = true; // what is typed now would be lost
    try {
      if (await act("save", { id, text: edit.box.value, version })) edits.delete(key);
    } catch (failure) {
      edit.error = failure.message;
    }
    edit.box.readOnly = false;
    refresh();
  }

  function onkeydown(event) {
    if (event.key === "Escape" && !event.isComposing && !isChanged(edit)) discard();
    if ((event.ctrlKey || event.metaKey) && ["Enter", "s"].includes(event.key)) {
      event.preventDefault();
      save(edit.version);
    }
  }

  edit.box.ariaLabel = t("The card's file");
  return h("div", { class: "editing", onkeydown },
    problem && h("p", { class: "notice", role: "alert" }, problem),
    edit.box,
    hasConflict && h("section", {}, h("h3", {}, t("Now on disk")), h("pre", {}, file.text)),
    h("div", { class: "actions" },
      hasConflict
        ? button(t("Replace it with my text"), () => save(file.version), { class: "danger" })
        : button(t("Save"), () => save(edit.version), { class: "primary" }),
      button(t("Discard my changes"), discard)));
}
