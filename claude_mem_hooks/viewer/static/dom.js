// Building elements. A string child is always text, so nothing here can become markup.

export const $ = (selector) => document.querySelector(selector);
const present = (children) => children.flat(Infinity).filter(Boolean);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const h = (tag, attributes = {}, ...children) =>
  build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// The keyboard's focus passes to the new element that has the same `data-key`.
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement.dataset.key;
  parent.replaceChildren(...present(children));
  if (key) parent.querySelector(`[data-key="${CSS.escape(key)}"]`)?.focus({ preventScroll: true });
}

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

export const empty = (title, advice, ...more) =>
  h("div", { class: "empty" }, icon("cards"), h("h2", {}, title), h("p", {}, advice), more);

const ICONS = {
  cards: "M4 9h12v11H4zM8 9V4h12v11h-4",
  drafts: "M3 13h5l2 3h4l2-3h5M3 13l3-8h12l3 8v6H3z",
  timeline: "M12 7v5l3 2M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0",
  sessions: "M4 5h16v14H4zM8 10l3 2-3 2M13 15h3",
  undo: "M9 5L4 10l5 5M4 10h11a5 5 0 0 1 0 10h-3",
  graph: "M8 6a2 2 0 1 1-4 0 2 2 0 0 1 4 0M21 9a2 2 0 1 1-4 0 2 2 0 0 1 4 0M12 19a2 2 0 1 1-4 0 2 2 0 0 1 4 0M8 7l9 2M7 8l2 9M18 11l-6 6",
  recall: "M4 5h16v11h-9l-4 4v-4H4zM8 9h8M8 12h5",
  spending: "M5 20v-7M12 20V4M19 20V9",
  search: "M17 11a6 6 0 1 1-12 0 6 6 0 0 1 12 0M16 16l4 4",
  close: "M6 6l12 12M18 6L6 18",
  theme: "M20 14A8 8 0 1 1 10 4a7 7 0 0 0 10 10",
  keys: "M3 6h18v12H3zM7 10h1M11 10h2M16 10h1M8 14h8",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: ICONS[name] }));

export const iconButton = (name, label, onclick) =>
  button(icon(name), onclick, { class: "quiet", title: label, "aria-label": label, "data-key": name });

let toastTimer;
export function toast(text, action) {
  fill($("#toast"), h("span", { role: "status" }, text), action);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("#toast").replaceChildren(), 3000 + 50 * text.length);
}

// Resolves to the place of the chosen answer; Escape chooses the first.
export function dialog(title, body, ...answers) {
  return new Promise((resolve) => {
    const onclose = () => {
      box.remove();
      resolve(Number(box.returnValue));
    };
    const choice = (label, place) => button(label, () => box.close(place), { class: place > 0 && "primary" });
    const box = h("dialog", { onclose, "aria-label": title }, h("h2", {}, title), body, h("footer", {}, answers.map(choice)));
    document.body.append(box);
    box.showModal();
  });
}
