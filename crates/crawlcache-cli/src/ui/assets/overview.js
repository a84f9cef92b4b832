// What each layer saved, and size and age by site.

import { api, count, counted, duration, empty, facts, h, link, removal, size } from "./common.js";

const OUTCOMES = ["Hit", "Revalidated", "Stale", "Missed"];

/** One bar, divided in proportion to `numbers`. */
function bar(names, numbers) {
  const labels = names.map((name, index) => `${name}: ${count(numbers[index])}`);
  const part = (number, index) => number > 0 && h(`span.shade-${index}`, { title: labels[index], style: { flexGrow: number } });
  return h("div.bar", { role: "img", "aria-label": labels.join(", ") }, numbers.map(part));
}

const legend = (names) => h("div.row.legend.quiet", names.map((name, index) => h("span", h(`i.shade-${index}`), name)));

const layer = (page, title, figure, unit, pairs) =>
  h("a.card.stack.layer", { href: link(page) }, h("h2", title), h("p", h("strong", figure), " ", h("span.quiet", unit)), facts(pairs));

function siteRow(site, { sites, ages }, reload) {
  const page = site.replies ? "replies" : site.snapshots ? "snapshots" : "selectors";
  return h("tr",
    h("td.clip", h("a", { href: link(page, { site: site.name }), title: site.name }, site.name)),
    h("td.number", count(site.entries)),
    h("td.number", size(site.size)),
    h("td.plot", h("div.bar", h("span.size", { style: { width: `${(100 * site.size) / sites[0].size}%` } }))),
    h("td.plot", bar(ages, site.ages)),
    h("td.number", removal({
      kind: "plain", label: `Remove ${site.name}`, question: `Remove all of ${site.name}?`,
      detail: `Its replies, snapshots, selectors and records of crawls go${/:\d+$/.test(site.name) ? "" : ", on any port"}.`,
      path: "site", values: { site: site.name }, done: reload,
    })),
  );
}

export async function overview({ reload }) {
  const stats = await api("overview");
  const { replies, snapshots, selectors, requests, sites } = stats;
  const total = requests.reduce((sum, each) => sum + each);
  const header = h("tr", h("th", "Site"), h("th.number", "Entries"), h("th.number", "Size"), h("td"), h("th", "Age"), h("td"));
  return h("div.sheet",
    h("div.row", h("h1.grow", stats.location), h("span.quiet", `${size(stats.size)} stored in ${size(stats.stored_size)}`)),
    h("div.layers",
      layer("replies", "HTTP replies", size(replies.bytes_saved), "not downloaded", [
        ["Request time saved", duration(replies.time_saved)], ["Replies", count(replies.entries)],
      ]),
      layer("snapshots", "Rendered pages", count(snapshots.saved), snapshots.saved === 1 ? "render saved" : "renders saved", [
        ["Browser time saved", duration(snapshots.time_saved)], ["Snapshots", count(snapshots.entries)],
      ]),
      layer("selectors", "Selectors", count(selectors.saved), selectors.saved === 1 ? "LLM call saved" : "LLM calls saved", [
        ["LLM calls made", count(selectors.calls)], ["Records extracted", count(selectors.records)],
      ]),
    ),
    total > 0 && h("section.card.stack",
      h("div.row",
        h("h2.grow", `${Math.floor((100 * (total - requests.at(-1))) / total)}% of ${counted(total, "request")} came from the cache`),
        legend(OUTCOMES.map((name, index) => `${name} ${count(requests[index])}`)),
      ),
      bar(OUTCOMES, requests),
    ),
    h("section.card.stack", sites.length === 0 ? empty("Nothing is stored yet", "Try ", h("code", `crawlcache crawl https://example.com/ ${stats.flag}`)) : [
      h("div.row", h("h2.grow", "Size and age by site"), legend(stats.ages)),
      h("div.scroll", h("table.sites", h("thead", header), h("tbody", sites.map((site) => siteRow(site, stats, reload))))),
      stats.site_count > sites.length && h("p.quiet", `The ${sites.length} largest of ${count(stats.site_count)}. Search to find the others.`),
    ]),
  );
}
