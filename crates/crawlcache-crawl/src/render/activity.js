// Runs before the page's own scripts, and watches for work that is still to come. It adds no global: `read.js`
// asks by an event, and a cancelled event means yes.
(() => {
  // A timer of up to this many milliseconds may be what the page is waiting for.
  const LONGEST_TIMER = 2000;
  const timers = new Map();
  let [hasMoved, isOpaque, isInTimer, requests] = [true, false, false, 0];
  const move = () => (hasMoved = true);

  const wrap = (owner, names, apply) => {
    for (const name of names) if (owner?.[name]) owner[name] = new Proxy(owner[name], { apply });
  };
  const watch = (owner, names, note) =>
    wrap(owner, names, (target, self, values) => (note(values), Reflect.apply(target, self, values)));

  for (const name of ["setTimeout", "setInterval"]) {
    wrap(window, [name], (target, self, [task, delay, ...rest]) => {
      if (typeof task !== "function" || delay > LONGEST_TIMER) return Reflect.apply(target, self, [task, delay, ...rest]);
      // A timer that only sets the next one is a clock or a slide show. One that asks the site is a poll.
      const timer = { isAwaited: !isInTimer, requests };
      const run = function (...values) {
        const before = requests;
        if (name === "setTimeout") timers.delete(id);
        [hasMoved, isInTimer] = [true, true];
        try {
          return Reflect.apply(task, this, values);
        } finally {
          isInTimer = false;
          timer.isAwaited = false;
          if (requests > before) for (const each of timers.values()) each.isAwaited ||= each === timer || each.requests >= before;
        }
      };
      const id = Reflect.apply(target, self, [run, delay, ...rest]);
      timers.set(id, timer);
      return id;
    });
  }
  watch(window, ["clearTimeout", "clearInterval"], ([id]) => timers.delete(id));
  watch(window, ["fetch"], () => requests++);
  watch(XMLHttpRequest.prototype, ["send"], () => requests++);
  watch(MessagePort.prototype, ["postMessage"], move);
  addEventListener("message", move);

  const callbacks = new Set();
  for (const name of ["AnimationFrame", "IdleCallback"]) {
    wrap(window, [`request${name}`], (target, self, [task, ...rest]) => {
      const run = (...values) => (callbacks.delete(name + id), move(), task(...values));
      const id = Reflect.apply(target, self, [typeof task === "function" ? run : task, ...rest]);
      callbacks.add(name + id);
      return id;
    });
    watch(window, [`cancel${name}`], ([id]) => callbacks.delete(name + id));
  }
  // These answer with the next frame.
  for (const observer of [IntersectionObserver, ResizeObserver]) {
    watch(observer.prototype, ["observe"], () => requestAnimationFrame(() => requestAnimationFrame(move)));
  }

  // These work out of sight, so only time can tell that they are done.
  for (const [owner, names] of [
    [IDBFactory.prototype, ["open", "databases"]],
    [window.CacheStorage?.prototype, ["open", "match"]],
    [window.SubtleCrypto?.prototype, ["digest", "decrypt", "importKey", "generateKey"]],
    [window.WebAssembly, ["compile", "compileStreaming", "instantiate", "instantiateStreaming"]],
    [window.Scheduler?.prototype, ["postTask", "yield"]],
    [FileReader.prototype, ["readAsText", "readAsArrayBuffer", "readAsDataURL"]],
  ]) {
    watch(owner, names, () => (isOpaque = true));
  }
  new MutationObserver(move).observe(document, { subtree: true, childList: true, attributes: true, characterData: true });

  addEventListener("crawlcache-is-still", (event) => {
    if (!hasMoved && !isOpaque && !timers.size && !callbacks.size) event.preventDefault();
    hasMoved = false;
  });
  addEventListener("crawlcache-awaits-timer", (event) => {
    if ([...timers.values()].some((timer) => timer.isAwaited)) event.preventDefault();
  });
})();
