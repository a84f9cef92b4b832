// One reply or snapshot.

import { ago, api, date, duration, empty, facts, h, link, load, removal, size } from "./common.js";

export const statusBadge = (status) => h(`span.badge${status >= 400 ? ".bad" : status >= 300 ? ".warn" : ""}`, status);

const picture = (src, alt) => h("img.picture", { src, alt });

function source({ text, is_cut }) {
  if (!text) return empty("No text to show", "The body is empty, or it is data. Download it to look inside.");
  return [h("pre.card", text), is_cut && h("p.quiet", "That is the start. Download has all of it.")];
}

function preview(it) {
  const src = `preview/${it.key}`;
  if (it.redirect) return empty("A redirect", "to ", h("a", { href: link("replies", { q: it.redirect }) }, it.redirect));
  if (it.preview === "image") return picture(src, "The stored image");
  if (it.preview !== "page") return source(it);
  return [
    // Without allow-scripts, the same origin only lets it load cached styles and images.
    h("iframe", { src, sandbox: "allow-same-origin", title: "The stored page", tabindex: -1 }),
    h("p.quiet", "Scripts and links are off. Styles and images come from the cache."),
  ];
}

const details = (it) => [
  it.headers && h("section.card.stack", h("h2", "Headers"), facts(it.headers.map((pair) => pair.map((text) => h("code", text))))),
  h("section.card.stack", h("h2", "Entry"), facts([
    it.final_url && ["Final URL", it.final_url],
    ["Stored", date(it.stored_at)],
    ["Last confirmed", date(it.checked_at)],
    it.headers ? ["Download", `${size(it.wire_size)} in ${duration(it.elapsed)}`] : ["Rendered in", duration(it.elapsed)],
    ["Key", h("code", it.key)],
    ...Object.entries(it.key_parts).map(([name, value]) => [`Key: ${name}`, h("code", value)]),
  ])),
];

function changes(it) {
  const result = h("div.stack");
  const toggle = h("input", { type: "checkbox", onchange: show });
  const piece = ({ mark, text }) => h({ removed: "del", added: "ins", gap: "span.quiet", same: "span" }[mark], text);
  function show() {
    load(result, async () => {
      const { before, after, pieces } = await api(`diff/${it.key}`, { source: toggle.checked });
      if (!before) return empty("No earlier version", "When this page changes, the version before is kept.");
      if (!pieces.length) return empty("It reads the same", "Only the source differs.");
      return [
        h("p.quiet", `From ${date(before.stored_at)} to ${date(after.stored_at)}`),
        h(toggle.checked || it.preview !== "page" ? "pre.card" : "pre.card.prose", pieces.map(piece)),
      ];
    });
  }
  show();
  return [it.versions > 0 && h("label", toggle, " Compare the source"), result];
}

const data = (it) => it.replies.map((reply) => h("section.stack", h("h2", statusBadge(reply.status), " ", reply.url), source(reply)));

function tabsOf(it) {
  const all = it.headers
    ? { Preview: preview, Headers: details, Source: it.preview === "page" && source, Changes: changes }
    : {
        Preview: preview, Screenshot: it.has_screenshot && (() => picture(`screenshot/${it.key}`, "The screenshot")),
        Source: source, Data: it.replies.length > 0 && data, Details: details,
      };
  return Object.entries(all).filter(([, show]) => show);
}

export async function entry(key, { tab, onTab, onRemoved }) {
  const it = await api(`entry/${encodeURIComponent(key)}`);
  const panel = h("div", { role: "tabpanel", tabindex: 0 });
  const tabs = tabsOf(it);
  const buttons = tabs.map(([name], index) =>
    h("button", { role: "tab", onclick: () => (onTab(name), open(index)) }, name, name === "Changes" && it.versions > 0 && [" ", h("span.badge", it.versions)]));
  function open(chosen) {
    buttons.forEach((button, index) => Object.assign(button, { ariaSelected: index === chosen, tabIndex: index === chosen ? 0 : -1 }));
    panel.ariaLabel = tabs[chosen][0];
    load(panel, async () => tabs[chosen][1](it));
  }
  open(Math.max(0, tabs.findIndex(([name]) => name === tab)));

  const summary = [it.headers && it.method, it.headers && it.content_type, size(it.size), `confirmed ${ago(it.age)}`];
  return [
    h("header.stack",
      h("h1", it.url),
      h("div.row",
        statusBadge(it.status),
        it.private && h("span.badge.warn", { title: "It was fetched with credentials" }, "private"),
        h("span.quiet.grow", summary.filter(Boolean).join(" · ")),
        h("a.button", { href: `download/${it.key}` }, "Download"),
        removal({
          question: it.headers ? "Remove this reply?" : "Remove this snapshot?",
          detail: it.headers ? `${it.url} goes, with its earlier versions and the snapshots made from it.` : it.url,
          path: `entry/${it.key}`, done: onRemoved,
        }),
      ),
      h("div", { role: "tablist" }, buttons),
    ),
    panel,
  ];
}
