// The page's URL and DOM; null while nothing matches the selector, if there is one.
(selector) => {
  try {
    if (selector !== null && !document.querySelector(selector)) return null;
  } catch {
    return "invalid";
  }
  const doctype = document.doctype ? new XMLSerializer().serializeToString(document.doctype) : "";
  // JSON readers refuse half a surrogate pair.
  const html = (doctype + (document.documentElement?.outerHTML ?? "")).toWellFormed();
  return { url: location.href, html };
}
