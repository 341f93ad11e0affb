// Keeps a page current. Every page works without it.
(() => {
  "use strict";
  const KEPT_CHARACTERS = 100000;
  const live = document.getElementById("ocx-live");

  /** Fetches the page again and takes in what is new, leaving alone whatever is being typed.
   * @returns {Promise<Document>} */
  async function refresh() {
    const response = await fetch(location.href);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const entry of fresh.querySelectorAll("#ocx-thread > article")) {
      if (!document.getElementById(entry.id)) document.getElementById("ocx-thread")?.append(entry);
    }
    for (const id of ["ocx-head", "ocx-state", "ocx-inbox"]) {
      const [old, next] = [document.getElementById(id), fresh.getElementById(id)];
      if (!old || !next || old.textContent === next.textContent) continue;
      const notes = [...old.querySelectorAll("input")].filter((it) => it.type === "text");
      if (!notes.some((it) => it.value || it === document.activeElement)) old.replaceWith(next);
    }
    return fresh;
  }

  /** One at a time, so that an old answer never replaces a newer one.
   * @type {Promise<Document | undefined>} */
  let last = Promise.resolve(undefined);
  const refreshInTurn = () => (last = last.then(refresh).catch(() => undefined));

  /** @param {HTMLElement} panels @param {string} login @returns {HTMLElement} */
  function panelOf(panels, login) {
    const found = [...panels.querySelectorAll("pre")].find((it) => it.dataset.login === login);
    const panel = found ?? panels.appendChild(document.createElement("pre"));
    panel.dataset.login = login;
    return panel;
  }

  /** @param {HTMLElement} panels @param {string} address */
  function follow(panels, address) {
    const feed = new EventSource(new URL(address, location.href));
    /** @param {string} name @param {(panel: HTMLElement, text: string) => void} change */
    const onUnit = (name, change) =>
      feed.addEventListener(name, (event) => {
        const { login, text } = JSON.parse(event.data);
        change(panelOf(panels, login), text);
      });
    feed.onopen = () => {
      panels.replaceChildren();
      refreshInTurn();
    };
    feed.addEventListener("entry", refreshInTurn);
    onUnit("begin", refreshInTurn);
    onUnit("end", (panel) => {
      panel.remove();
      refreshInTurn();
    });
    onUnit("output", (panel, text) => {
      const isAtEnd = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 40;
      panel.textContent = (panel.textContent + text).slice(-KEPT_CHARACTERS);
      if (isAtEnd) panel.scrollTop = panel.scrollHeight;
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

  if (live?.dataset.feed) follow(live, live.dataset.feed);
  if (document.getElementById("ocx-inbox")) {
    setInterval(() => document.hidden || refreshInTurn(), 5000);
  }
})();
