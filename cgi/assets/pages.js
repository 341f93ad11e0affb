// Keeps a page current, and keeps what is typed on it. Every page works without this script.
(() => {
  "use strict";
  const KEPT_CHARACTERS = 60000;
  const BLOCK_CHARACTERS = 4000;
  const REGIONS = ["ocx-head", "ocx-state", "ocx-inbox"];
  const TYPED = "form[method=post] :is(textarea, input[name=note])";
  /** @param {string} id */
  const byId = (id) => document.getElementById(id);
  /** @param {ParentNode} within @returns {HTMLTextAreaElement[]} */
  const typedIn = (within) => /** @type {HTMLTextAreaElement[]} */ ([...within.querySelectorAll(TYPED)]);

  /** Where a field's text is kept while its tab is open. @param {HTMLTextAreaElement} field */
  function draftKey(field) {
    const form = /** @type {HTMLFormElement} */ (field.form);
    const sent = new FormData(form);
    const tool = form.getAttribute("action")?.split("?")[0];
    return JSON.stringify([tool, sent.get("record") ?? "", sent.get("checkin") ?? "", field.name]);
  }

  /** A draft outlasts another button's page load and a sign-in, and goes once the hub has taken it. */
  function keepDrafts() {
    const here = new URL(location.href);
    if (here.searchParams.has("sent") || byId("ocx-sent")) {
      for (const key of JSON.parse(sessionStorage.getItem("ocx-sending") ?? "[]")) sessionStorage.removeItem(key);
      sessionStorage.removeItem("ocx-sending");
      here.searchParams.delete("sent");
      history.replaceState(null, "", here);
    }
    const keys = typedIn(document).map(draftKey);
    for (const [place, field] of typedIn(document).entries()) {
      const key = keys[place];
      if (keys.indexOf(key) === keys.lastIndexOf(key)) field.value ||= sessionStorage.getItem(key) ?? "";
    }
    document.addEventListener("input", ({ target }) => {
      const field = /** @type {HTMLTextAreaElement} */ (target);
      if (field.matches(TYPED)) sessionStorage.setItem(draftKey(field), field.value);
    });
    document.addEventListener("submit", ({ target }) => {
      const sending = typedIn(/** @type {HTMLFormElement} */ (target)).map(draftKey);
      sessionStorage.setItem("ocx-sending", JSON.stringify(sending));
    });
  }

  /** Rows have ids, so that a note or a button never passes from one row to another. @param {Node} node */
  const identity = (node) =>
    node instanceof Element
      ? [node.nodeName, node.id, node.getAttribute("action"), node.getAttribute("name")].join()
      : node.nodeName;

  /** Makes `old` read as `next`, in place, so that focus, typed text and open folds stay.
   * @param {Node} old @param {Node} next @returns {boolean} Whether anything came or went. */
  function update(old, next) {
    if (!(old instanceof Element && next instanceof Element)) {
      if (old.nodeValue !== next.nodeValue) old.nodeValue = next.nodeValue;
      return false;
    }
    for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
      const value = next.getAttribute(name);
      if (name === "open" || value === old.getAttribute(name)) continue;
      if (value === null) old.removeAttribute(name);
      else old.setAttribute(name, value);
    }
    const spare = [...old.childNodes];
    const pairs = [...next.childNodes].map((wanted) => {
      const place = spare.findIndex((it) => identity(it) === identity(wanted));
      return [place < 0 ? wanted : spare.splice(place, 1)[0], wanted];
    });
    let hasMoved = false;
    for (const gone of spare) {
      const isInUse = gone instanceof Element && typedIn(gone).some((it) => it.value);
      if (isInUse) gone.classList.add("ocx-outdated");
      else gone.remove();
      hasMoved ||= !isInUse;
    }
    let place = old.firstChild;
    for (const [node, wanted] of pairs) {
      while (place && spare.includes(place)) place = place.nextSibling;
      if (node === place) place = place.nextSibling;
      else hasMoved = Boolean(old.insertBefore(node, place));
      if (node !== wanted) hasMoved = update(node, wanted) || hasMoved;
    }
    return hasMoved;
  }

  /** Says why the page is no longer current, or with no words that it is again. @param {string} why */
  function sayStale(why) {
    const notice = byId("ocx-stale");
    if (!notice || notice.textContent === why) return;
    notice.textContent = why;
    notice.hidden = !why;
  }

  /** Fetches the page again and takes in what is new. @returns {Promise<Document | undefined>} */
  async function refresh() {
    const asked = fetch(location.href, { signal: AbortSignal.timeout(20000) });
    const text = await asked.then((it) => (it.status < 500 ? it.text() : null)).catch(() => null);
    if (text === null) return void sayStale("The hub does not answer, so this page may be out of date. It keeps trying.");
    const fresh = new DOMParser().parseFromString(text, "text/html");
    if (!REGIONS.some((id) => fresh.getElementById(id))) {
      return void sayStale("This page is out of date, and you may be signed out. Load it again: what you typed is kept.");
    }
    sayStale("");
    let hasMoved = false;
    for (const entry of fresh.querySelectorAll("#ocx-thread > article")) {
      if (!byId(entry.id)) hasMoved = Boolean(byId("ocx-thread")?.appendChild(entry));
    }
    for (const id of REGIONS) {
      const [old, next] = [byId(id), fresh.getElementById(id)];
      if (old && next) hasMoved = update(old, next) || hasMoved;
    }
    // A click that was aimed at one row must not reach the row that has just taken its place.
    for (const actions of hasMoved ? document.querySelectorAll(".ocx-row .ocx-actions:not(.ocx-quiet)") : []) {
      actions.animate({ pointerEvents: ["none", "none"] }, 600);
    }
    return fresh;
  }

  /** @type {Promise<Document | undefined>} */
  let last = Promise.resolve(undefined);
  let isWaiting = false;
  /** One runs at a time, so that an old answer never replaces a newer one, and at most one waits. */
  function refreshInTurn() {
    if (isWaiting) return last;
    isWaiting = true;
    return (last = last.catch(() => undefined).then(() => ((isWaiting = false), refresh())));
  }

  /** @param {HTMLElement} panels @param {string} login @returns {HTMLElement} */
  function panelOf(panels, login) {
    const found = [...panels.querySelectorAll("pre")].find((it) => it.dataset.login === login);
    if (found) return found;
    const panel = panels.appendChild(document.createElement("pre"));
    panel.dataset.login = login;
    panel.append(document.createElement("samp"));
    return panel;
  }

  /** Adds output in blocks, so that the browser lays out only what is new. The style keeps the end in view.
   * @param {Element} output @param {string} text */
  function print(output, text) {
    const open = output.lastElementChild;
    const whole = (open?.textContent ?? "") + text;
    open?.remove();
    const kept = whole.slice(-KEPT_CHARACTERS);
    for (let start = 0; start < kept.length; ) {
      const end = kept.indexOf("\n", start + BLOCK_CHARACTERS) + 1 || kept.length;
      output.appendChild(document.createElement("span")).textContent = kept.slice(start, end);
      start = end;
    }
    let size = 0;
    for (const block of [...output.children].toReversed()) {
      if (size > KEPT_CHARACTERS) block.remove();
      size += block.textContent?.length ?? 0;
    }
  }

  /** @param {HTMLElement} panels @param {string} address */
  function follow(panels, address) {
    const feed = new EventSource(new URL(address, location.href));
    /** Each login's output that waits to be drawn. @type {Map<string, string>} */
    const unshown = new Map();
    const draw = () => {
      for (const [login, text] of unshown) print(panelOf(panels, login).children[0], text);
      unshown.clear();
    };
    feed.onopen = () => {
      panels.replaceChildren();
      refreshInTurn();
    };
    feed.addEventListener("entry", refreshInTurn);
    feed.addEventListener("begin", (event) => {
      panelOf(panels, JSON.parse(event.data).login);
      refreshInTurn();
    });
    feed.addEventListener("end", (event) => {
      const { login } = JSON.parse(event.data);
      unshown.delete(login);
      panelOf(panels, login).remove();
      refreshInTurn();
    });
    feed.addEventListener("output", (event) => {
      const { login, text } = JSON.parse(event.data);
      if (!unshown.size) setTimeout(draw, 100);
      unshown.set(login, (unshown.get(login) ?? "") + text);
    });
    // A browser has six connections to a hub for all its tabs, so a hidden one gives its own up.
    feed.onerror = document.onvisibilitychange = () => {
      document.onvisibilitychange = null;
      feed.close();
      followAgain(panels);
    };
  }

  /** A token lasts a minute, so this takes a new one. Where no feed can be reached, it polls.
   * @param {HTMLElement} panels */
  function followAgain(panels) {
    setTimeout(async () => {
      const next = document.hidden ? null : (await refreshInTurn())?.getElementById("ocx-live");
      if (!next?.dataset.feed) return followAgain(panels);
      panels.replaceChildren(...next.children);
      follow(panels, next.dataset.feed);
    }, 2000);
  }

  const live = byId("ocx-live");
  if (live?.dataset.feed) follow(live, live.dataset.feed);
  if (live || byId("ocx-inbox")) setInterval(() => document.hidden || refreshInTurn(), 5000);
  if (!location.hash) byId("newest")?.scrollIntoView();
  keepDrafts();
})();
