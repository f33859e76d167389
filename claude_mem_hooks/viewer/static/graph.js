// Cards and what they cite. The server places the nodes; this fits them to the room there is.

import { ask } from "./api.js";
import { h, svg } from "./dom.js";
import { cardLink, embeddingNotice, noCards, typeLabel } from "./list.js";
import { FILTERS, hrefOfAll, route, selection } from "./route.js";
import { cardCount, t } from "./words.js";

const MARGIN = { x: 90, y: 36 };
const RELATIONS = { supersedes: "replaces", links: "links to", cites: "cites" };
const FEW_CARDS = 30;
const LABEL_WIDTH = 26; // a Chinese character counts two

export const graphView = {
  title: "Graph",
  about: "Open a card, or search, to see what lies around it.",
  followsCard: true,
  filters: ["q", ...FILTERS],
  async draw() {
    const graph = await ask("graph", { ...selection({ status: "all" }), id: route().card });
    if (!graph.total) return noCards();
    const kinds = [...new Set(graph.nodes.map((node) => node.kind))];
    const count = graph.shown < graph.total ? t("{} of {} cards. Search or filter to see others.", graph.shown, graph.total) : cardCount(graph.total);
    return h("div", { class: "graph panel" },
      embeddingNotice(graph),
      h("div", { class: "canvas" }, drawing(graph)),
      h("div", { class: "meta" }, kinds.map(typeLabel), Object.entries(RELATIONS).map(lineLabel), h("small", {}, count)));
  },
};

const lineLabel = ([relation, label]) =>
  h("span", { class: "legend" }, svg("svg", { width: 26, height: 10 }, svg("line", { class: relation, x2: 26, y1: 5, y2: 5 })), t(label));

const arrowhead = () =>
  svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: "userSpaceOnUse", orient: "auto" },
    svg("path", { d: "M0 0L8 4L0 8z" }));

function drawing({ nodes, edges, points, shown }) {
  const near = nodes.map((_, place) => new Set([place]));
  for (const [one, other] of edges) {
    near[one].add(other);
    near[other].add(one);
  }
  const lines = edges.map(([, , relation]) => svg("line", { class: relation }));
  const marks = nodes.map((node, place) => mark(node, near[place].size, (on) => light(on ? place : -1)));
  const picture = svg("svg", {}, arrowhead(), lines, marks);
  // In a neighbourhood every card should be named; in a crowd, the hubs.
  const weight = (place) => near[place].size + (place < shown && shown <= FEW_CARDS ? nodes.length : 0);
  const byWeight = [...nodes.keys()].sort((one, other) => weight(other) - weight(one));

  function light(centre) {
    picture.classList.toggle("focused", centre >= 0);
    marks.forEach((element, place) => element.classList.toggle("lit", near[place].has(centre)));
    lines.forEach((line, place) => line.classList.toggle("lit", edges[place].includes(centre)));
  }

  function fit([{ contentRect: { width, height } }]) {
    const at = points.map(([x, y]) => [width / 2 + x * Math.max(width / 2 - MARGIN.x, width / 3), height / 2 - 8 + y * (height / 2 - MARGIN.y)]);
    marks.forEach((element, place) => element.setAttribute("transform", `translate(${at[place]})`));
    edges.forEach(([one, other], place) => {
      const [[x1, y1], [x, y]] = [at[one], at[other]];
      const reach = 1 - sizeOf(near[other].size) / (Math.hypot(x - x1, y - y1) || 1); // an arrow ends at the rim
      const [x2, y2] = [x1 + (x - x1) * reach, y1 + (y - y1) * reach];
      for (const [name, value] of Object.entries({ x1, y1, x2, y2 })) lines[place].setAttribute(name, value);
    });
    placeLabels(byWeight.map((place) => marks[place]), picture.getBoundingClientRect());
  }

  const frame = h("div", {}, picture);
  new ResizeObserver(fit).observe(frame);
  return frame;
}

const sizeOf = (degree) => Math.min(4 + degree * 0.8, 11);

function mark({ kind, id, label }, degree, light) {
  const isCard = kind !== "entity" && kind !== "file";
  const size = sizeOf(degree);
  const [enter, leave] = [() => light(true), () => light(false)];
  const link = isCard ? cardLink(id) : { href: hrefOfAll("entity", id), class: "thing" };
  return svg("a", { ...link, "data-kind": kind, onpointerenter: enter, onpointerleave: leave, onfocus: enter, onblur: leave },
    svg("title", {}, isCard ? label : id),
    isCard ? svg("circle", { r: size }) : svg("rect", { x: -size, y: -size, width: 2 * size, height: 2 * size, rx: 3 }),
    svg("text", { y: size + 14 }, clipped(label)));
}

function clipped(label) {
  let width = 0;
  const kept = [...label].filter((character) => (width += character > "\u2e7f" ? 2 : 1) <= LABEL_WIDTH);
  return width > LABEL_WIDTH ? `${kept.join("").trimEnd()}…` : label;
}

// A label goes below its node, or else above. With room for neither, it shows only when pointed at.
function placeLabels(marks, frame) {
  const boxOf = (element) => element.getBoundingClientRect();
  const labels = marks.map((element) => element.querySelector("text"));
  labels.forEach((label) => label.removeAttribute("dy"));
  const [taken, below] = [marks.map((element) => boxOf(element.children[1])), labels.map(boxOf)];
  const touch = (a, b) => a.left - 3 < b.right && b.left < a.right + 3 && a.top + 1 < b.bottom && b.top < a.bottom - 1;
  const isFree = (box) => box.left > frame.left && box.right < frame.right && !taken.some((other) => touch(box, other));
  labels.forEach((label, place) => {
    const { x, y, width, height } = below[place];
    const shifted = (by) => new DOMRect(x, y + by, width, height);
    const shift = [0, -taken[place].height - 20].find((by) => isFree(shifted(by)));
    label.classList.toggle("crowded", shift === undefined);
    label.setAttribute("dy", shift ?? 0);
    if (shift !== undefined) taken.push(shifted(shift));
  });
}
