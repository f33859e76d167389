// Drawing the page from the address. Each part is drawn again only when what it shows has changed.

import { ask, newestOnly, takeToken } from "./api.js";
import { newCardButton } from "./create.js";
import { showDetail } from "./detail.js";
import { $, empty, fill, h } from "./dom.js";
import { draftsView } from "./drafts.js";
import { filterBar, syncFilters } from "./filters.js";
import { graphView } from "./graph.js";
import { onKey } from "./keys.js";
import { cardsView } from "./list.js";
import { recallView } from "./recall.js";
import { go, route } from "./route.js";
import { sessionsView } from "./sessions.js";
import { sidebar } from "./sidebar.js";
import { spendingView } from "./spending.js";
import { timelineView } from "./timeline.js";
import { applyChoices, t } from "./words.js";

const VIEWS = {
  drafts: draftsView,
  cards: cardsView,
  sessions: sessionsView,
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
  fill($("#problems"), facets?.problems.length > 0 && problemList(facets.problems));
}

const problemList = (problems) =>
  h("details", { class: "notice", open: $("#problems details")?.open ?? problems.length < 3 },
    h("summary", {}, t("Problems in card files: {}", problems.length)),
    problems.map((problem) => h("p", {}, problem)));

// The frame does not wait for this, as a large project takes a while to index.
async function loadOverview() {
  const asked = [ask("projects", { project: "" }).catch(() => []), ask("overview").catch(() => null)];
  const overview = await newestOverview(Promise.all(asked));
  [projects, facets] = overview;
  if (hasChanged("frame", overview)) drawFrame();
  if (!route().view) go({ view: facets?.waiting && !route().card ? "drafts" : "cards" }, { replace: true });
}

async function drawContent(view, place) {
  const content = $("#content");
  content.ariaBusy = true;
  const failure = (error) => empty(t("Nothing to show"), error.message);
  fill(content, await newestContent(view.draw().catch(failure)));
  const isElsewhere = hasChanged("place", place);
  if (isElsewhere) content.scrollTop = sessionStorage.getItem(drawn.get("place"));
  content.ariaBusy = false;
  markOpenCard();
  const first = $("main [data-card]")?.dataset.card;
  if (isElsewhere && view.opensFirst && first && !route().card) go({ card: first }, { replace: true });
}

function markOpenCard() {
  const { card } = route();
  for (const link of document.querySelectorAll("main [data-card]")) {
    link.ariaCurrent = link.dataset.card === card;
  }
}

function drawHead(view) {
  document.title = `${t(view.title)} · ${t("Memory")}`;
  const title = h("header", {}, h("h1", {}, t(view.title)), newCardButton());
  fill($("#head"), title, h("p", {}, t(view.about)), view.filters && filterBar(view.filters), view.head?.());
}

function draw() {
  if (takeToken()) revision++;
  const { card, ...place } = route();
  const name = viewName();
  const view = VIEWS[name];
  if (hasChanged("overview", place.project, revision) || !place.view) loadOverview();
  if (!place.view) return drawFrame(); // the overview decides where the page opens
  if (hasChanged("head", name, document.documentElement.lang)) drawHead(view);
  document.body.dataset.view = name;
  drawFrame();
  if (hasChanged("content", place, view.followsCard && card, revision)) drawContent(view, place);
  if (hasChanged("detail", place, card, revision)) showDetail(card);
  markOpenCard();
}

function reload() {
  revision++;
  draw();
}

function reloadContent() {
  drawn.delete("content");
  draw();
}

applyChoices();
addEventListener("hashchange", draw);
addEventListener("refresh", reload);
addEventListener("stale", reloadContent);
// Back and reloading return to the same spot in a list.
$("#content").addEventListener("scroll", ({ target }) => target.checkVisibility() && sessionStorage.setItem(drawn.get("place"), target.scrollTop));
// Cards may have been written while the user was in another tab.
document.addEventListener("visibilitychange", () => document.hidden || reload());
addEventListener("keydown", onKey);
draw();
