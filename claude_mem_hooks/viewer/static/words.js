// Language, theme, and the forms of dates and numbers.

import { CHINESE } from "./chinese.js";

const root = document.documentElement;

// Cookies, unlike storage, outlast a change of port.
const chosen = (name) => document.cookie.match(`(?:^|; )cmh-${name}=([^;]*)`)?.[1];

function choose(name, value) {
  document.cookie = `cmh-${name}=${value}; max-age=31536000; samesite=strict`;
  applyChoices();
}

export function applyChoices() {
  root.lang = (chosen("language") ?? navigator.language).startsWith("zh") ? "zh-CN" : "en";
  root.dataset.theme = chosen("theme") ?? "";
}

export const isChinese = () => root.lang !== "en";
export const switchLanguage = () => choose("language", isChinese() ? "en" : "zh");

export function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  choose("theme", other === system ? "" : other);
}

// The English text is the key. Each `{}` takes the next value.
export function t(text, ...values) {
  const pattern = isChinese() && Object.hasOwn(CHINESE, text) ? CHINESE[text] : text;
  return pattern.replaceAll("{}", () => {
    const value = values.shift() ?? "{}";
    return typeof value === "number" ? number(value) : value;
  });
}

// For the server's phrases, of which two end in a name.
export function phrase(text) {
  const [, start, name] = text.match(/^(shares|belongs to) (.*)$/s) ?? [];
  return start ? t(`${start} {}`, name) : t(text);
}

export const number = (value, options) => value.toLocaleString(root.lang, options);
export const cardCount = (count) => (count === 1 ? t("1 card") : t("{} cards", count));

// A bare day is read as local time.
export const date = (iso, options = { dateStyle: "medium" }) =>
  new Date(iso.length === 10 ? `${iso}T00:00` : iso).toLocaleString(root.lang, options);

export const shortDate = (iso) => date(iso, { month: "short", day: "numeric" });
