// Editing a card's file. A draft outlasts a look at other cards, and any failure to save.

import { ask } from "./api.js";
import { button, h, toast } from "./dom.js";
import { refresh, route } from "./route.js";
import { t } from "./words.js";

const drafts = new Map();
const keyOf = (id) => `${route().project ?? ""} ${id}`;
const isChanged = (draft) => draft.box.value !== draft.original;

export const draftOf = (id) => drafts.get(keyOf(id));

export function startDraft(id, file) {
  const box = h("textarea", { id: "editor", spellcheck: "false", "data-key": "editor" }, file.text);
  box.selectionStart = box.value.length; // a key typed before the front matter would break it
  drafts.set(keyOf(id), { box, original: box.value, version: file.version, error: "" });
}

addEventListener("beforeunload", (event) => [...drafts.values()].some(isChanged) && event.preventDefault());

export function editor(id, { file, error }, redraw) {
  const [key, draft] = [keyOf(id), draftOf(id)];
  const hasConflict = file && file.version !== draft.version;
  const problem = error?.message ?? (hasConflict ? t("This card has changed on disk. Your text has not been saved.") : draft.error);

  function discard() {
    drafts.delete(key);
    redraw();
  }

  async function save(version) {
    draft.box.readOnly = true; // what is typed now would be lost
    try {
      const { redacted } = await ask("save", { id, text: draft.box.value, version });
      drafts.delete(key);
      toast(redacted ? t("Saved, with secrets redacted") : t("Saved"));
    } catch (failure) {
      draft.error = failure.message;
      draft.box.readOnly = false;
    }
    refresh();
  }

  function onkeydown(event) {
    if (event.key === "Escape" && !event.isComposing && !isChanged(draft)) discard();
    if ((event.ctrlKey || event.metaKey) && ["Enter", "s"].includes(event.key)) {
      event.preventDefault();
      save(draft.version);
    }
  }

  draft.box.ariaLabel = t("The card's file");
  return h("div", { class: "editing", onkeydown },
    problem && h("p", { class: "notice", role: "alert" }, problem),
    draft.box,
    hasConflict && h("section", {}, h("h3", {}, t("Now on disk")), h("pre", {}, file.text)),
    h("div", { class: "actions" },
      hasConflict
        ? button(t("Replace it with my text"), () => save(file.version), { class: "danger" })
        : button(t("Save"), () => save(draft.version), { class: "primary" }),
      button(t("Discard my changes"), discard)));
}
