// Asking the server.

import { href, route } from "./route.js";
import { t } from "./words.js";

// Out of the address bar, and into storage that only this port can read.
export function takeToken() {
  if (!route().token) return false;
  localStorage.setItem("token", route().token);
  history.replaceState(null, "", href({ token: "" }));
  return true;
}

export async function ask(operation, question = {}) {
  const response = await fetch(`/api/${operation}`, {
    method: "POST",
    headers: { Authorization: `Bearer ${localStorage.getItem("token")}` },
    body: JSON.stringify({ project: route().project, ...question }),
  }).catch(() => {
    throw new Error(t("The viewer has stopped. Run cmh ui again."));
  });
  if (response.ok) return response.json();
  if (response.status === 401) throw new Error(t("Open the link that cmh ui printed."));
  if (response.status === 413) throw new Error(t("That is too much text."));
  throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
}

// Of the calls made through one of these, only the newest is ever answered.
export function newestOnly() {
  let calls = 0;
  return (promise) => {
    const call = ++calls;
    return new Promise((resolve, reject) => {
      const ifNewest = (settle) => (outcome) => call === calls && settle(outcome);
      promise.then(ifNewest(resolve), ifNewest(reject));
    });
  };
}
