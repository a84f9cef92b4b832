// Selector sets, each with what it extracts from cached pages.

import { ago, api, counted, empty, h, link, load, removal } from "./common.js";

const OPEN_AT_FIRST = 5;
const text = (value) => (value === null ? "–" : typeof value === "object" ? JSON.stringify(value) : String(value));
const table = (name, titles, rows) =>
  h("div.scroll", h(name, h("thead", h("tr", titles.map((title) => h("th", title)))), h("tbody", rows)));

function fields({ set, names }) {
  const selectors = (all) => all.map((each) => h("div", h("code", text(each))));
  const row = (name, all) => h("tr", h("td", name), h("td", selectors(all)));
  return table("table", ["Field", "Selectors"], [
    set.records && row(h("span.quiet", "each record"), [set.records]),
    names.map((name) => row(name, [...set.fields[name].selectors, ...(set.fields[name].fallbacks ?? [])])),
  ]);
}

async function samples({ id, site, names }, q) {
  const { tried, pages, refusal } = await api("samples", { id, site, q });
  if (!tried) return h("p.quiet", q ? "No cached page of this site matches." : "No page of this site is cached to try it on.");
  if (!pages.length) return h("p.quiet", `It fits none of the ${counted(tried, "page")} tried: ${refusal}.`);
  const cell = (value) => h("td.clip", { title: text(value) }, Array.isArray(value) ? value.map(text).join(", ") : text(value));
  const rows = pages.map(({ url, key, is_snapshot, records }) => records.map((record) => h("tr",
    names.map((name) => cell(record[name] ?? null)),
    h("td.clip", h("a", { href: link(is_snapshot ? "snapshots" : "replies", { q: url, key }) }, url.replace(/^\w+:\/\/[^/]*/, ""))),
  )));
  return table("table.records", [...names, "Page"], rows);
}

function card(stored, index, reload) {
  const result = h("div");
  const input = h("input", { type: "search", placeholder: "Try URLs that hold…", "aria-label": "Try it on URLs that hold this text" });
  const show = (event) => (event?.preventDefault(), load(result, () => samples(stored, input.value.trim())));
  if (index < OPEN_AT_FIRST) show();
  const origin = stored.examples === null ? "edited by hand" : `learned from ${counted(stored.examples, "page")}`;
  return h("section.card.stack",
    h("div.row",
      h("h2", stored.site),
      h("span.quiet.grow", h("code", stored.id), ` · ${origin} · ${ago(Date.now() / 1000 - stored.changed_at)}`),
      removal({
        question: "Remove this selector set?", detail: `Pages of ${stored.site} that need it have to be learned again.`,
        path: "selectors", values: { id: stored.id }, done: reload,
      }),
    ),
    fields(stored),
    h("form.row", { onsubmit: show }, h("h2.grow", "What it extracts"), input, h("button", "Try")),
    result,
  );
}

export async function selectors({ values, reload }) {
  const sets = await api("selectors", { site: values.site });
  if (!sets.length) {
    const { flag } = await api("overview");
    return empty("No selectors yet", "Try ", h("code", `crawlcache extract URL --schema FILE --examples FILE ${flag}`));
  }
  return h("div.sheet", sets.map((stored, index) => card(stored, index, reload)));
}
