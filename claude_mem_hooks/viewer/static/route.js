// Where the user is. It lives in the address, so Back, reloading and new tabs all work.

export const FILTERS = ["type", "status", "only", "tag", "bucket", "source", "entity"];
export const UNFILTERED = Object.fromEntries([...FILTERS, "q", "offset", "trying"].map((name) => [name, ""]));

export const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

export function href(changes) {
  const entries = Object.entries({ ...route(), ...changes });
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

export function go(changes, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", href(changes));
  dispatchEvent(new Event("hashchange"));
}

// All cards with one value of a field.
export const hrefOfAll = (field, value) =>
  href({ ...UNFILTERED, view: route().view === "graph" ? "graph" : "cards", card: "", [field]: value });

export const refresh = () => dispatchEvent(new Event("refresh"));

// After a change: another place, read anew.
export function showFresh(changes) {
  history.replaceState(null, "", href(changes));
  refresh();
}

export function selection(defaults = {}) {
  const now = route();
  const chosen = FILTERS.filter((name) => now[name]).map((name) => [name, now[name]]);
  const offset = Math.max(parseInt(now.offset) || 0, 0);
  return { filter: { ...defaults, ...Object.fromEntries(chosen) }, text: now.q ?? "", offset };
}
