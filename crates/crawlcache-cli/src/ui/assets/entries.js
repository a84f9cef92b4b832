// The list of replies or of snapshots, beside the chosen one.

import { ago, api, count, empty, fill, h, link, load, size } from "./common.js";
import { entry, statusBadge } from "./entry.js";

const SCREENFUL = 50;
const FILTERS = {
  type: { "": "Any type", html: "HTML", json: "JSON", "image/": "Images", css: "Styles", script: "Scripts" },
  status: { "": "Any status", 2: "2xx", 3: "3xx", 4: "4xx" },
  changed: { "": "Changed or not", yes: "Changed" },
};

function readable(url) {
  try {
    // Marks of direction would make one URL look like another.
    return decodeURI(url).replace(/[\p{Cc}\p{Cf}]/gu, encodeURIComponent);
  } catch {
    return url;
  }
}

export function entries({ page, values, signal }) {
  const { key: wanted, tab, ...filter } = values;
  const rows = h("div");
  const detail = h("section.detail", { "aria-label": "Entry" });
  const footer = h("footer", { role: "status" });
  const more = h("button.more", { onclick: loadMore, hidden: "" }, "More");
  const scroller = h("div.scroll", rows, more);
  let after, chosen;

  const remember = (changed) => history.replaceState(null, "", link(page, Object.assign(values, changed)));
  const showCount = () => fill(footer, `${count(rows.childElementCount)} ${after ? "so far" : "in all"}`);

  function choose(key) {
    chosen?.removeAttribute("aria-current");
    chosen?.setAttribute("tabindex", -1);
    chosen = rows.querySelector(`[data-key="${CSS.escape(key)}"]`);
    chosen?.setAttribute("aria-current", true);
    (chosen ?? rows.firstChild)?.setAttribute("tabindex", 0);
    remember({ key });
    load(detail, () => entry(key, { tab: values.tab ?? (filter.changed && "Changes"), onTab: (name) => remember({ tab: name }), onRemoved }));
  }

  function onRemoved() {
    const next = chosen?.nextSibling ?? chosen?.previousSibling;
    chosen?.remove();
    showCount();
    next ? (next.focus(), next.click()) : load(detail, async () => empty("Removed"));
  }

  function row(record) {
    const [, site, path] = readable(record.url).match(/^\w+:\/\/([^/]*)(.*)$/s) ?? [, "", record.url];
    const onclick = (event) => event.ctrlKey || event.metaKey || (event.preventDefault(), choose(record.key));
    const marks = page === "replies" ? [record.content_type, record.method !== "GET" && record.method] : [];
    return h("a.entry", { href: link(page, { ...filter, key: record.key }), "data-key": record.key, tabindex: -1, title: record.url, onclick },
      statusBadge(record.status),
      h("span.clip", path),
      h("span.number", size(record.size)),
      h("span.clip.quiet", [site, ...marks, record.private && "private"].filter(Boolean).join(" · ")),
      h("span.number.quiet", ago(record.age)),
    );
  }

  // The server reads a bounded stretch for each call, so a long search shows what it has as it goes.
  async function loadMore() {
    if (more.disabled) return;
    more.disabled = true;
    try {
      const goal = rows.childElementCount + SCREENFUL;
      let read = 0;
      do {
        const stretch = await api(page, { ...filter, after }, { signal });
        rows.append(...stretch.records.map(row));
        after = stretch.next;
        read += stretch.read;
        if (!detail.turn && (wanted || rows.firstChild)) {
          choose(wanted ?? rows.firstChild.dataset.key);
          chosen?.scrollIntoView({ block: "nearest" });
          if (document.activeElement === document.body) chosen?.focus();
        }
        fill(footer, `Searching… ${count(rows.childElementCount)} found in ${count(read)}`);
      } while (after && rows.childElementCount < goal);
      showCount();
      if (!rows.firstChild) fill(scroller, nothing());
    } catch (error) {
      fill(footer, error.message);
    }
    more.disabled = false;
    more.hidden = !after;
  }

  function nothing() {
    if (Object.keys(filter).length) return empty("Nothing matches", "Search for any part of a URL, or a pattern such as ", h("code", "*.pdf"));
    return empty(`No ${page} yet`, "Try ", h("code", `crawlcache ${page === "replies" ? "crawl" : "render"} https://example.com/`));
  }

  const menu = (name) => h("select",
    { id: name, "aria-label": `Filter by ${name}`, onchange: (event) => (location.hash = link(page, { ...filter, [name]: event.target.value })) },
    Object.entries(FILTERS[name]).sort(([a], [b]) => !b - !a)
      .map(([value, label]) => h("option", { value, selected: value === filter[name] ? "" : null }, label)),
  );
  const site = filter.site && h("a.button", { href: link(page, { ...filter, site: "" }), title: "Show all sites" }, filter.site, " ×");

  new IntersectionObserver(([seen]) => seen.isIntersecting && loadMore(), { root: scroller, rootMargin: "600px" }).observe(more);
  loadMore();
  const list = h("section.list", { "aria-label": "List" }, h("div.row", (page === "replies" ? Object.keys(FILTERS) : ["status"]).map(menu), site), scroller, footer);
  return h("div.split", list, detail);
}
