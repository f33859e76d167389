// Changing cards: asking first when more would change, and undoing.

import { ask } from "./api.js";
import { button, dialog, h, toast } from "./dom.js";
import { route, showFresh } from "./route.js";
import { t } from "./words.js";

// The button, and what is said afterwards.
export const ACTIONS = {
  create: ["Save", "Saved"],
  save: ["Save", "Saved"],
  share: ["Share", "Shared: it is in .memory/, for you to commit"],
  keep: ["Keep private", "Kept private"],
  drop: ["Drop", "Dropped"],
  pin: ["Pin", "Pinned: a new session starts with it"],
  unpin: ["Unpin", "Unpinned"],
  archive: ["Archive", "Archived"],
  restore: ["Restore", "Restored"],
  mute: ["Mute", "Muted, for you alone"],
  unmute: ["Unmute", "Unmuted"],
  forget: ["Forget", "Forgotten"],
};
const OPPOSITES = { pin: "unpin", unpin: "pin", archive: "restore", restore: "archive" };

// What this tab has done, oldest first. It outlasts a reload, and holds no card's text.
const storageKey = () => `done ${localStorage.getItem("token")}`;
export const done = () => JSON.parse(sessionStorage.getItem(storageKey()) ?? "[]");
const setDone = (steps) => sessionStorage.setItem(storageKey(), JSON.stringify(steps));

// One at a time, so that an undo always means the change before it.
let turn = Promise.resolve();
const inTurn = (task) => (turn = turn.then(task, task));

// Resolves to the server's answer, or to nothing if the user thinks better of it.
export function act(action, question) {
  const asked = { project: route().project ?? "", ...question };
  return inTurn(async () => (await undoOpposite(action, asked)) || send(action, asked));
}

export const undo = () => inTurn(undoLast);

async function send(action, question) {
  const answer = await ask("change", { action, ...question });
  if (answer.confirm) {
    const agreed = await confirm(action, answer.confirm, question.id);
    return agreed && send(action, { ...question, confirmed: true });
  }
  setDone([...done(), { project: question.project, action, card: question.id, key: answer.undo }]);
  toast(outcome(action, answer.result), button(t("Undo"), undo));
  return answer;
}

function outcome(action, result) {
  if (result?.redacted) return t("Saved, with secrets redacted");
  if (result?.left_out) return t("Pinned, but a session's start has no room for it");
  if (result?.known) return t("A card says this already");
  if (result?.in_git?.length) return t("Forgotten. Git's history still holds it.");
  return t(ACTIONS[action][1]);
}

function confirm(action, { effects, going, titles }, id) {
  const lines = going ? forgetting(going, new Map(titles), id) : effects.map(effect);
  const list = h("ul", {}, lines.filter(Boolean).map((line) => h("li", {}, line)));
  return dialog(going ? t("Forget this card?") : t("This changes other cards too"), list, t("Cancel"), t(ACTIONS[action][0]));
}

const effect = ({ title, recalled }) => (recalled ? t("“{}” is recalled again.", title) : t("“{}” is no longer recalled.", title));

const forgetting = (going, titles, id) => [
  t("“{}” is deleted, and the same fact is not learned again unless you say it.", titles.get(id)),
  ...going.cards.filter((other) => other !== id).map((other) => t("“{}” is deleted with it.", titles.get(other))),
  ...going.revived.map((other) => effect({ title: titles.get(other), recalled: true })),
  ...going.edited.map((other) => t("“{}” is edited, so that it no longer mentions it.", titles.get(other))),
  going.turns > 0 && t("Passages erased from the session logs: {}.", going.turns),
  going.in_git.length > 0 && t("Git's history still holds it."),
  going.files.length > 1 && [t("These files go:"), going.files.map((file) => h("code", {}, file))],
];

async function undoLast() {
  const step = done().at(-1);
  if (!step) return toast(t("Nothing to undo"));
  try {
    await takeBack(step);
    toast(t("Undone: {}", t(ACTIONS[step.action][0])));
  } catch (error) {
    toast(error.message);
  }
  showFresh({ project: step.project, card: step.card });
}

// A step that is refused leaves the list too, or it would bar the way to earlier ones.
async function takeBack(step) {
  setDone(done().filter(({ key }) => key !== step.key));
  await ask("undo", { project: step.project, id: step.key });
}

// Restoring what was just archived is an undo, which leaves the file as it was to the byte.
async function undoOpposite(action, { project, id }) {
  const step = done().findLast((each) => each.card === id && each.project === project);
  if (!step || OPPOSITES[step.action] !== action) return false;
  const isUndone = await takeBack(step).then(() => true, () => false);
  if (isUndone) toast(t("Undone: {}", t(ACTIONS[step.action][0])));
  return isUndone;
}
