// Lets a person comment beside the lines. The form's own field holds the comments, so the page works
// without this. Fossil fills in names that begin with a dollar sign, so this file has no such sign.
document.addEventListener("DOMContentLoaded", () => {
  "use strict";
  const review = /** @type {HTMLElement} */ (document.getElementById("ocx-review"));
  // A reload then shows the same check-in, also if the address named its record.
  history.replaceState(null, "", review.dataset.address + location.hash);

  // What floats above the code needs the skin's own background.
  let paper = "Canvas";
  for (let it = review.parentElement; it && paper === "Canvas"; it = it.parentElement) {
    const colour = getComputedStyle(it).backgroundColor;
    if (colour.startsWith("rgb(")) paper = colour;
  }
  review.style.setProperty("--paper", paper);

  /** Takes the colours of one file from its own page. @param {HTMLElement} code */
  async function colour(code) {
    const response = await fetch(code.dataset.colours ?? "");
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    const coloured = fresh.querySelectorAll(".ocx-code p > span");
    code.querySelectorAll("p > span").forEach((line, place) => {
      if (coloured[place]?.textContent === line.textContent) line.replaceWith(coloured[place]);
    });
  }
  let colouring = Promise.resolve();
  const inView = new Set();
  const watcher = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) {
      inView[isIntersecting ? "add" : "delete"](target);
      // One at a time, and none for a file that was only scrolled past.
      colouring = colouring
        .then(() => {
          if (!inView.delete(target)) return;
          watcher.unobserve(target);
          return colour(/** @type {HTMLElement} */ (target));
        })
        .catch(() => {});
    }
  });
  review.querySelectorAll("[data-colours]").forEach((code) => watcher.observe(code));

  const found = review.querySelector("textarea[name=comment]");
  if (!(found instanceof HTMLTextAreaElement)) return;
  const field = found;
  const jump = /** @type {HTMLElement} */ (review.querySelector(".ocx-jump"));
  /** @typedef {{path: string, first: number, last: number, text: string, box: HTMLElement}} Draft */
  /** @type {Draft[]} */
  let drafts = [];
  /** What was typed into the field before its first comment. */
  let preface = "";

  /** @param {string} path @returns {HTMLElement[]} */
  function rowsOf(path) {
    const files = /** @type {NodeListOf<HTMLElement>} */ (review.querySelectorAll(".ocx-file"));
    const file = [...files].find((it) => it.dataset.path === path);
    return [.../** @type {Iterable<HTMLElement>} */ (file?.querySelectorAll("[data-line]") ?? [])];
  }

  /** @param {Draft} draft */
  const linesOf = ({ first, last }) => first + (first === last ? "" : "-" + last);

  function show() {
    review.querySelectorAll(".chosen").forEach((row) => row.classList.remove("chosen"));
    for (const draft of drafts) {
      const isChosen = (/** @type {HTMLElement} */ row) =>
        Number(row.dataset.line) >= draft.first && Number(row.dataset.line) <= draft.last;
      rowsOf(draft.path).filter(isChosen).forEach((row) => row.classList.add("chosen"));
      const label = /** @type {HTMLElement} */ (draft.box.firstElementChild);
      label.textContent = (draft.first === draft.last ? "Line " : "Lines ") + linesOf(draft);
    }
    const count = drafts.filter((it) => it.text.trim()).length;
    const said = count + (count === 1 ? " comment" : " comments") + " to send";
    const label = /** @type {HTMLElement} */ (jump.firstElementChild);
    label.textContent = count ? said : "Press a number to comment.";
  }

  /** A comment's further lines are indented, and none is blank, so that it stays one comment. */
  function write() {
    const lines = drafts
      .filter((it) => it.text.trim())
      .map((it) => it.path + ":" + linesOf(it) + ": " + it.text.trim().replace(/(\s*\n)+/g, "\n  "));
    field.value = [preface, ...lines].filter(Boolean).join("\n");
    field.dispatchEvent(new Event("input", { bubbles: true }));
    show();
  }

  /** @param {string} path @param {number} first @param {number} last @param {string} text */
  function add(path, first, last, text) {
    const box = document.createElement("div");
    const [remove, input] = [document.createElement("button"), document.createElement("textarea")];
    const draft = { path, first, last, text, box };
    box.className = "ocx-comment ocx-draft";
    box.append(document.createElement("strong"), remove, input);
    Object.assign(remove, { type: "button", className: "ocx-quiet", textContent: "Remove" });
    const placeholder = "Your comment. For a range, first press its other end.";
    Object.assign(input, { value: text, rows: 2, placeholder, ariaLabel: "Comment" });
    input.addEventListener("input", () => {
      draft.text = input.value;
      write();
    });
    remove.addEventListener("click", () => {
      drafts = drafts.filter((it) => it !== draft);
      box.remove();
      write();
    });
    drafts.push(draft);
    return draft;
  }

  function read() {
    drafts.forEach((it) => it.box.remove());
    drafts = [];
    const parts = field.value.split(/\n(?=\S.*?:\d+(?:-\d+)?: )/);
    preface = "";
    for (const part of parts) {
      const [, path, first, last, text] = /^(\S.*?):(\d+)(?:-(\d+))?: ([^]*)/.exec(part) ?? [];
      if (!path) {
        preface = part;
        continue;
      }
      const draft = add(path, Number(first), Number(last ?? first), text.replaceAll("\n  ", "\n"));
      rowsOf(path).findLast((row) => Number(row.dataset.line) === draft.last)?.after(draft.box);
    }
    show();
  }

  review.addEventListener("click", (event) => {
    const row = /** @type {Element} */ (event.target).closest("[data-line] > :is(i, b)")?.parentElement;
    const path = /** @type {HTMLElement | null | undefined} */ (row?.closest(".ocx-file"))?.dataset.path;
    if (!row || !path) return;
    const line = Number(row.dataset.line);
    let draft = drafts.at(-1);
    if (draft?.path === path && (event.shiftKey || !draft.text.trim())) {
      if (line >= draft.last) row.after(draft.box);
      [draft.first, draft.last] = [Math.min(draft.first, line), Math.max(draft.last, line)];
    } else {
      // The check-in no longer has a removed line, so the comment quotes it itself.
      const removed = "On the removed `" + row.lastElementChild?.textContent?.trim() + "`: ";
      draft = add(path, line, line, row.classList.contains("cut") ? removed : "");
      row.after(draft.box);
    }
    write();
    draft.box.querySelector("textarea")?.focus();
  });
  field.addEventListener("input", (event) => event.isTrusted && read());
  review.classList.add("ocx-judging");
  document.getElementById("ocx-comments")?.toggleAttribute("open", Boolean(field.value));
  jump.hidden = false;
  read();
});
