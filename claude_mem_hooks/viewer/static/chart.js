// Stacked bars. A column is {label, title, href, parts: [[kind, value], ...]}.

import { h } from "./dom.js";
import { number } from "./words.js";

const sum = (column) => column.parts.reduce((total, [, value]) => total + value, 0);

export function bars(columns) {
  const top = Math.max(...columns.map(sum), 1);
  const part = ([kind, value]) => value > 0 && h("i", { "data-kind": kind, style: { height: `${(100 * value) / top}%` } });
  const bar = ({ title, href, parts }) =>
    h(href ? "a" : "span", { href, title, "aria-label": title, role: !href && "img" }, parts.map(part));
  const ticks = [0, columns.length >> 1, columns.length - 1].map((place) => h("span", {}, columns[place].label));
  return h("figure", { class: "chart" },
    h("small", {}, number(top, { notation: "compact" })),
    h("div", { class: "bars" }, columns.map(bar)),
    h("figcaption", {}, ticks));
}
