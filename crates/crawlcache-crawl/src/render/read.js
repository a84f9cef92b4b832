// The page's URL and DOM; null while nothing matches the selector, if there is one, or while the page is too busy.
// It has to be "still" (see `activity.js`), "not waiting" for a timer, or with null neither.
(selector, need) => {
  const asks = (question) => !dispatchEvent(new Event(`crawlcache-${question}`, { cancelable: true }));
  const isRunning = (it) => it.playState === "running" && it.effect?.getComputedTiming().endTime < Infinity;
  if (need === "still" && (!asks("is-still") || document.getAnimations().some(isRunning))) return null;
  if (need === "not waiting" && asks("awaits-timer")) return null;
  try {
    if (selector !== null && !document.querySelector(selector)) return null;
  } catch {
    return "invalid";
  }
  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
  const shadowRoots = [];
  for (let tree = document, next = 0; tree; tree = shadowRoots[next++]) {
    for (const element of tree.querySelectorAll("*")) if (element.shadowRoot) shadowRoots.push(element.shadowRoot);
  }
  const root = document.documentElement;
  // `outerHTML` leaves shadow roots out, and `getHTML` the element's own tags.
  const markup = shadowRoots.length
    ? root.cloneNode().outerHTML.replace(/<\/html>$/, (end) => root.getHTML({ shadowRoots }) + end)
    : (root?.outerHTML ?? "");
  // JSON readers refuse half a surrogate pair.
  const html = (doctype + markup).toWellFormed();
  return { url: location.href, html };
}
