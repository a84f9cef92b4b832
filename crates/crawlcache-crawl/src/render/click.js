// Clicks the first element that matches and is shown. Says whether there was one.
(selector) => {
  let matches;
  try {
    matches = [...document.querySelectorAll(selector)];
  } catch {
    return "invalid";
  }
  const target = matches.find((element) => element.getClientRects().length);
  for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
    target?.dispatchEvent(new PointerEvent(type, { bubbles: true, cancelable: true, composed: true }));
  }
  return Boolean(target);
}
