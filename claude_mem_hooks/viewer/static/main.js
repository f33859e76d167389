// Drawing the page from the address. Each part is drawn again only when what it shows has changed.

import { ask, newestOnly, takeToken } from "./api.js";
import { showDetail } from "./detail.js";
import { $, empty, fill, h } from "./dom.js";
import { filterBar, syncFilters } from "./filters.js";
import { graphView } from "./graph.js";
import { onKey } from "./keys.js";
import { cardsView, pendingView } from "./list.js";
import { recallView } from "./recall.js";
import { route } from "./route.js";
import { sidebar } from "./sidebar.js";
import { spendingView } from "./spending.js";
import { timelineView } from "./timeline.js";
import { applyChoices, t } from "./words.js";

const VIEWS = {
  cards: cardsView,
  pending: pendingView,
  timeline: timelineView,
  graph: graphView,
  recall: recallView,
  spending: spendingView,
};
const [newestOverview, newestContent] = [newestOnly(), newestOnly()];
const drawn = new Map();
let revision = 0;
let [projects, facets] = [[], null];

function hasChanged(part, ...inputs) {
  const [before, now] = [drawn.get(part), JSON.stringify(inputs)];
  drawn.set(part, now);
  return before !== now;
}

const viewName = () => (Object.hasOwn(VIEWS, route().view) ? route().view : "cards");

function drawFrame() {
  fill($("#side"), sidebar(VIEWS, viewName(), projects, facets));
  syncFilters(facets);
}

// The frame does not wait for this, as a large project takes a while to index.
async function loadOverview() {
  const asked = [ask("projects", { project: "" }).catch(() => []), ask("facets").catch(() => null)];
  const overview = await newestOverview(Promise.all(asked));
  [projects, facets] = overview;
  if (hasChanged("frame", overview)) drawFrame();
}

async function drawContent(view, isElsewhere) {
  const content = $("#content");
  content.ariaBusy = true;
  const failure = (error) => empty(t("Nothing to show"), error.message);
  fill(content, await newestContent(view.draw().catch(failure)));
  if (isElsewhere) content.scrollTop = 0;
  content.ariaBusy = false;
  markOpenCard();
}

function markOpenCard() {
  const { card } = route();
  for (const link of document.querySelectorAll("main [data-card]")) {
    link.ariaCurrent = link.dataset.card === card;
  }
}

function draw() {
  if (takeToken()) revision++;
  const { card, ...place } = route();
  const name = viewName();
  const view = VIEWS[name];
  if (hasChanged("head", name, document.documentElement.lang)) {
    document.title = `${t(view.title)} · ${t("Memory")}`;
    fill($("#head"), h("h1", {}, t(view.title)), h("p", {}, t(view.about)), view.filters && filterBar(view.filters), view.head?.());
  }
  drawFrame();
  if (hasChanged("overview", place.project, revision)) loadOverview();
  if (hasChanged("content", place, revision)) drawContent(view, hasChanged("place", place));
  if (hasChanged("detail", place, card, revision)) showDetail(card);
  markOpenCard();
}

function reload() {
  revision++;
  draw();
}

applyChoices();
addEventListener("hashchange", draw);
addEventListener("refresh", reload);
// Cards may have been written while the user was in another tab.
document.addEventListener("visibilitychange", () => document.hidden || reload());
addEventListener("keydown", onKey);
draw();
