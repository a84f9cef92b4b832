// The page's URL and DOM; null while nothing matches the selector, if there is one.
(selector) => {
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
