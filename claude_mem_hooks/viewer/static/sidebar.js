// The project, the views and the switches.

import { done, undo } from "./actions.js";
import { button, h, icon, iconButton } from "./dom.js";
import { showKeys } from "./keys.js";
import { UNFILTERED, go, href, refresh, route } from "./route.js";
import { isChinese, number, switchLanguage, switchTheme, t } from "./words.js";

export function sidebar(views, current, projects, facets) {
  const counts = { cards: facets?.recalled, drafts: facets?.waiting };
  const link = ([name, view]) =>
    h("a", { href: hrefOfView(name, view), "aria-current": name === current && "page", "data-key": name },
      icon(name),
      h("span", {}, t(view.title)),
      counts[name] > 0 && h("small", { class: name }, number(counts[name])));
  return [
    h("div", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), h("span", {}, t("Memory"))),
    projectPicker(projects),
    h("nav", {}, Object.entries(views).map(link)),
    h("footer", {},
      button(isChinese() ? "English" : "中文", changeLanguage, { class: "quiet", "data-key": "language" }),
      done().length > 0 && iconButton("undo", t("Undo the last change"), undo),
      iconButton("theme", t("Light or dark"), switchTheme),
      iconButton("keys", t("Keyboard"), showKeys)),
  ];
}

function changeLanguage() {
  switchLanguage();
  refresh();
}

// The filters that the other view has go along, and to the graph the open card.
function hrefOfView(name, view) {
  const kept = (view.filters ?? []).map((field) => [field, route()[field]]);
  return href({ ...UNFILTERED, ...Object.fromEntries(kept), view: name, card: view.followsCard && route().card });
}

function projectPicker(projects) {
  const onchange = (event) => go({ ...UNFILTERED, project: event.target.value, card: "" });
  const option = ({ key, name }, place) =>
    h("option", { value: place ? key : "", selected: key === route().project }, name || t("Personal cards only"));
  return h("select", { "aria-label": t("Project"), onchange, "data-key": "project" }, projects.map(option));
}
