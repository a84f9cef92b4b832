// What every page uses. Text from the cache only ever becomes a text node or an attribute's value.

/** An element. `name` may end in classes, as in "p.quiet"; `on…` attributes are listeners. */
export function h(name, ...content) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = content[0]?.constructor === Object ? content.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") Object.assign(element.style, value);
    else if (value != null) element.setAttribute(key, value);
  }
  return fill(element, content);
}

export function fill(element, ...content) {
  element.replaceChildren(...content.flat(Infinity).filter((each) => each || each === 0));
  return element;
}

const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value));

export const link = (page, values = {}) => `#/${page}?${query(values)}`.replace(/\?$/, "");

export async function api(path, values = {}, options = {}) {
  const reply = await fetch(`api/${path}?${query(values)}`, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("No answer. Is crawlcache ui still running?");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

export const empty = (title, ...hint) => h("div.empty", h("h2", title), h("p", hint));

/** Fills `element` with what `make` gives, or with its error, unless a later call has overtaken it. */
export async function load(element, make) {
  const turn = (element.turn = Symbol());
  const content = await make().catch((error) => empty("That did not work", error.message));
  if (element.turn === turn) fill(element, content);
}

export const facts = (pairs) => h("dl.facts", pairs.filter(Boolean).map(([name, value]) => [h("dt", name), h("dd", value)]));

let toastTimer;
function toast(text) {
  const element = fill(document.querySelector("#toast"), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(element), 4000);
}

/** A button that asks, removes, and then calls `done`. */
export function removal({ kind = "danger", label, question, detail, path, values, done }) {
  const dialog = document.querySelector("#confirm");
  const onclick = () => {
    fill(dialog.querySelector("h2"), question);
    fill(dialog.querySelector("p"), detail);
    dialog.returnValue = "no";
    dialog.onclose = () => {
      if (dialog.returnValue !== "yes") return;
      // The event is queued, so that of a cancelled question may arrive only after this answer.
      dialog.onclose = null;
      toast("Removing…");
      api(path, values, { method: "DELETE" }).then(() => (toast("Removed."), done()), (error) => toast(error.message));
    };
    dialog.showModal();
  };
  return h(`button.${kind}`, { onclick, "aria-label": label }, "Remove");
}

export const count = (number) => number.toLocaleString("en");
export const counted = (number, one, many = `${one}s`) => `${count(number)} ${number === 1 ? one : many}`;

function scaled(number, units) {
  const [length, unit] = units.findLast(([each]) => number >= each) ?? units[0];
  const value = number / length;
  return `${Number(value.toFixed(value < 10 ? 1 : 0))} ${unit}`;
}

export const size = (bytes) => scaled(bytes, [[1, "B"], [1e3, "kB"], [1e6, "MB"], [1e9, "GB"], [1e12, "TB"]]);
export const duration = (seconds) =>
  seconds === 0 ? "0 s" : scaled(seconds, [[0.001, "ms"], [1, "s"], [60, "min"], [3600, "h"], [86400, "d"]]);
export const ago = (seconds) => (seconds < 60 ? "just now" : `${duration(seconds)} ago`);
export const date = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "medium" });
