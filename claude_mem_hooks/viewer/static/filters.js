// The search box and the filters. They stay in place while the cards under them change.

import { $, button, fill, h, icon } from "./dom.js";
import { FILTERS, UNFILTERED, go, route } from "./route.js";
import { t } from "./words.js";

const STATUSES = ["all", "active", "fading", "pending", "archived", "superseded", "expired"];
const KINDS = ["pinned", "muted", "project", "shared", "drafts", "personal"];
const LABELS = { type: "Type", status: "Status", only: "Only", tag: "Tag", bucket: "Bucket", source: "Session", entity: "Entity" };
const PAUSE_MS = 200;

// Calls back when typing pauses, but never in the middle of composing a Chinese word.
export function onTyped(input, callback) {
  let timer;
  const typed = (event) => {
    clearTimeout(timer);
    if (!event.isComposing) timer = setTimeout(() => input.isConnected && callback(input.value), PAUSE_MS);
  };
  input.addEventListener("input", typed);
  input.addEventListener("compositionend", typed);
  return input;
}

// The graph centres on the open card, which would hide the result.
const refine = (changes, options) => go({ ...changes, offset: "", card: route().view !== "graph" && route().card }, options);

export function filterBar(names) {
  const search = h("input", { type: "search", id: "search", value: route().q, placeholder: t("Search cards"), "aria-label": t("Search cards") });
  onTyped(search, (q) => refine({ q }, { replace: Boolean(route().q) }));
  return h("div", { class: "filters" },
    names.includes("q") && h("label", { class: "search" }, icon("search"), search, h("kbd", {}, "/")),
    h("div", { id: "choices", "data-names": names.filter((name) => name !== "q") }));
}

export function syncFilters(facets) {
  const [bar, search, now] = [$("#choices"), $("#search"), route()];
  if (!bar || !facets) return;
  if (search && search !== document.activeElement) search.value = now.q ?? "";
  const choices = choicesOf(facets);
  const isFiltered = ["q", ...FILTERS].some((name) => now[name]);
  fill(bar,
    bar.dataset.names.split(",").map((name) => picker(name, choices[name], now[name])),
    isFiltered && button(t("Clear"), () => go(UNFILTERED), { class: "quiet" }));
}

const choicesOf = (facets) => ({
  type: facets.types.map((type) => [type, t(type)]),
  status: STATUSES.map((status) => [status, t(status)]),
  only: KINDS.map((kind) => [kind, t(kind)]),
  tag: facets.tags.map((tag) => [tag, tag]),
  bucket: facets.buckets.map((bucket) => [bucket, bucket]),
  source: facets.sources.map(([id, topic]) => [id, `${id.slice(0, 8)} ${topic}`]),
  entity: [],
});

function picker(name, choices, current) {
  if (current && !choices.some(([value]) => value === current)) choices = [[current, current], ...choices];
  const onchange = (event) => refine({ [name]: event.target.value });
  return choices.length > 0 &&
    h("select", { "aria-label": t(LABELS[name]), class: Boolean(current) && "set", onchange, "data-key": name },
      h("option", { value: "" }, t(LABELS[name])),
      choices.map(([value, label]) => h("option", { value, selected: value === current }, label)));
}
