// Scrolls the page, and each box that scrolls, to its end. Says whether any of them moved.
(async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const scrolls = (box) => box.scrollHeight > box.clientHeight && /auto|scroll/.test(getComputedStyle(box).overflowY);
  let hasMoved = false;
  for (const box of [document.scrollingElement, ...[...document.querySelectorAll("*")].filter(scrolls)]) {
    // A screen at a time, since what is lazy loads only once it has been in view.
    for (const end = box?.scrollHeight; box && box.scrollTop < end; hasMoved = true) {
      const before = box.scrollTop;
      box.scrollBy({ top: Math.max(Math.min(box.clientHeight, innerHeight), 100), behavior: "instant" });
      if (box.scrollTop <= before) break;
      await frame();
    }
  }
  // A list that does not fill the screen yet may still be listening.
  document.dispatchEvent(new Event("scroll", { bubbles: true }));
  await frame();
  return hasMoved;
})()
