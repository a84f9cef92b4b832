// Routes, search, theme and keys. The address holds the whole state, so every view has a link.

import { link, load } from "./common.js";
import { entries } from "./entries.js";
import { overview } from "./overview.js";
import { selectors } from "./selectors.js";

const PAGES = { "": overview, replies: entries, snapshots: entries, selectors };
const main = document.querySelector("main");
const search = document.querySelector("#search input");
const pageLinks = [...document.querySelectorAll("nav a")];
let leaving = new AbortController();

function place() {
  const [path, query] = location.hash.slice(2).split("?");
  return { page: Object.hasOwn(PAGES, path) ? path : "", values: Object.fromEntries(new URLSearchParams(query)) };
}

async function route() {
  const { page, values } = place();
  leaving.abort();
  leaving = new AbortController();
  for (const each of pageLinks) each.ariaCurrent = each.hash === link(page) ? "page" : null;
  document.title = `${document.querySelector("nav [aria-current]").textContent} · crawlcache`;
  if (document.activeElement !== search) search.value = values.q ?? "";
  const focused = document.activeElement.id;
  await load(main, async () => PAGES[page]({ page, values, signal: leaving.signal, reload: route }));
  // A filter that was just changed has been made anew.
  if (focused) document.getElementById(focused)?.focus();
}

let typing;
function find() {
  clearTimeout(typing);
  const { page, values: { key, ...values } } = place();
  const isList = PAGES[page] === entries;
  if ((values.q ?? "") === search.value.trim() && isList) return;
  const target = link(isList ? page : "replies", { ...(isList && values), q: search.value.trim() });
  location[isList ? "replace" : "assign"](target);
}

function setTheme(theme) {
  document.documentElement.style.colorScheme = localStorage.theme = theme;
}

function switchTheme() {
  const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  // Going back to the system's choice follows the system again.
  setTheme(localStorage.theme ? "" : isDark ? "light" : "dark");
}

function step(selector, chosen, by) {
  const all = [...main.querySelectorAll(selector)];
  const next = all[all.findIndex((each) => each.matches(chosen)) + by];
  next?.focus();
  next?.click();
}

function scrollEntry(screens) {
  const panel = main.querySelector("[role=tabpanel]");
  (panel.querySelector("iframe")?.contentWindow ?? panel).scrollBy(0, screens * 0.7 * panel.clientHeight);
}

const stepEntry = (by) => step(".entry", "[aria-current]", by);
const stepTab = (by) => step("[role=tab]", "[aria-selected=true]", by);
const KEYS = {
  "/": () => (search.focus(), search.select()),
  "?": () => document.querySelector("#keys").showModal(),
  t: switchTheme,
  j: () => stepEntry(1),
  k: () => stepEntry(-1),
  h: () => stepTab(-1),
  l: () => stepTab(1),
  Delete: () => main.querySelector(".detail .danger")?.click(),
  ...Object.fromEntries(pageLinks.map((each, index) => [index + 1, () => each.click()])),
};
const toList = () => (search.blur(), main.querySelector(".entry[aria-current]")?.focus());

function actionOf({ key, target }) {
  if (target === search) return { ArrowDown: toList, Enter: () => (find(), toList()), Escape: () => search.blur() }[key];
  if (target.closest("input:not([type=checkbox]), select, dialog")) return null;
  const arrows = target.closest(".entry") ? { ArrowDown: KEYS.j, ArrowUp: KEYS.k }
    : target.closest("[role=tab]") ? { ArrowLeft: KEYS.h, ArrowRight: KEYS.l } : {};
  const paging = main.querySelector("[role=tabpanel]") ? { PageDown: () => scrollEntry(1), PageUp: () => scrollEntry(-1) } : {};
  return arrows[key] ?? paging[key] ?? KEYS[key];
}

function onKey(event) {
  const action = !(event.ctrlKey || event.metaKey || event.altKey || event.isComposing) && actionOf(event);
  if (!action) return;
  event.preventDefault();
  action();
}

addEventListener("keydown", onKey);
// A click in a preview takes the keyboard there.
main.addEventListener("load", ({ target }) => target.contentWindow?.addEventListener("keydown", onKey), true);
addEventListener("hashchange", route);
search.addEventListener("input", () => (clearTimeout(typing), (typing = setTimeout(find, 150))));
document.querySelector("#theme").onclick = switchTheme;
document.querySelector("#help").onclick = KEYS["?"];
setTheme(localStorage.theme ?? "");
route();
