// A person's visits to the pages. `browser.rs` sets each hub up, and starts this in its folder.
const assert = require("node:assert/strict");
const { execFileSync } = require("node:child_process");
const fs = require("node:fs");
const { browse, given, see, shots, signIn, url, visit } = require("./visit.cjs");

/** @typedef {import("playwright-core").Page} Page */

/** A click returns once the next page has begun to arrive, which is before its script has run.
 * @param {import("playwright-core").Locator} target */
async function clickAndLoad(target) {
  await target.click();
  await target.page().waitForLoadState();
}
/** @param {Page} page @param {string} name */
const press = (page, name) => clickAndLoad(page.getByRole("button", { name, exact: true }));
/** @param {Page} page @param {string} name */
const follow = (page, name) => clickAndLoad(page.getByRole("link", { name, exact: true }).first());
/** @param {Page} page @param {string} name */
const shoot = (page, name) => page.screenshot({ path: `${shots}/${name}.png`, fullPage: true });

/** Lets the one waiting agent go on. @param {string} name */
function tellAgent(name) {
  const [home] = fs.globSync("node/hubs/*/units/*/home");
  fs.writeFileSync(`${home}/${name}`, "");
}

/** @param {Page} page @param {string} selector @param {string} hasText */
async function reloadUntil(page, selector, hasText) {
  while (!(await page.locator(selector, { hasText }).count())) {
    await page.waitForTimeout(200);
    await page.reload();
  }
}

/** Runs a command on the hub, as its admin. @param {string[]} words */
const ocx2 = (...words) => execFileSync(process.env.PROGRAM_UNDER_TEST ?? "", ["-R", "hub.fossil", ...words]);

/** Whether a box has more than it can show, and is scrolled to the end of it. @param {Element} box */
const showsItsEnd = (box) =>
  box.scrollHeight > box.clientHeight &&
  box.children[0].getBoundingClientRect().bottom <= box.getBoundingClientRect().bottom;

/** Draws a feed's output by writing the whole panel again for each event, as release 0.1.0 did. */
function redrawOnEachEvent() {
  const listen = EventSource.prototype.addEventListener;
  /** @this {EventSource} @param {string} name @param {any} listener */
  EventSource.prototype.addEventListener = function (name, listener) {
    /** @param {any} event */
    const redraw = (event) => {
      const panel = /** @type {HTMLElement} */ (document.querySelector("#ocx-live pre"));
      panel.style.display = "block";
      const isAtEnd = panel.scrollHeight - panel.scrollTop - panel.clientHeight < 40;
      panel.textContent = (panel.textContent + JSON.parse(event.data).text).slice(-100000);
      if (isAtEnd) panel.scrollTop = panel.scrollHeight;
    };
    listen.call(this, name, name === "output" ? redraw : listener);
  };
}

/** @type {Record<string, (page: Page) => Promise<void>>} */
const visits = {
  async mainJob(page) {
    await see(page, ".ocx", "Nothing needs you");
    await follow(page, "Launch");
    await page.fill("[name=text]", "Make the answer 42\n\nThe check wants `42` in answer.txt.");
    await page.selectOption("[name=runner]", "command");
    await page.click("summary:text-is('More options')");
    await page.fill("[name=program]", given);
    await press(page, "Preview");
    await see(page, "#ocx-preview", "grep -qx 42 answer.txt");
    assert(await page.locator("#ocx-preview").evaluate((it) => it.getBoundingClientRect().top < innerHeight));
    await shoot(page, "launch");
    const feed = page.waitForResponse((it) => it.url().includes("/ext/ocx2/live"));
    await page.getByRole("button", { name: "Launch", exact: true }).dblclick();
    assert.equal((await feed).headers()["content-type"], "text/event-stream");

    await see(page, "#ocx-live pre", "Reading answer.txt");
    await page.fill(".ocx-reply textarea", "Thanks. Is anything else wrong?");
    await shoot(page, "working");
    tellAgent("go");
    await see(page, "article.good", "Set it to 42.");
    await see(page, "article.good", "Check passed");
    await see(page, "article.good", "Signed receipt");
    await press(page, "Reply");
    await see(page, "article", "Is anything else wrong?");
    assert.equal(await page.inputValue(".ocx-reply textarea"), "", "a reply that was sent came back");
    await see(page, "article .ocx-badge", "answered");
    await shoot(page, "record");
    const record = page.url();
    await follow(page, "Read the diff");
    await see(page, ".ocx", "answer.txt");

    await follow(page, "Agents");
    await see(page, "section", "Waiting for review");
    for (const words of ["Set it to 42.", "check passed", "1 file +1 −1", "it needs a verdict"]) {
      await see(page, ".ocx-row", words);
    }
    await shoot(page, "front");
    await page.fill("[name=note]", "It reads well.");
    ocx2("launch", "agent", "Another task", "--runner", "command", "--program", "exit 1");
    await see(page, ".ocx-row", "Another task");
    assert.equal(await page.locator("[name=note]:focus").inputValue(), "It reads well.");
    // With the next page's guard paused, a click comes as soon after Pass as a double click's does.
    await page.addInitScript(() => {
      const paused = new CSSStyleSheet();
      paused.replaceSync("* { animation-play-state: paused !important }");
      document.adoptedStyleSheets = [paused];
    });
    await press(page, "Pass");
    const land = page.getByRole("button", { name: "Land", exact: true });
    assert.equal(await land.evaluate((it) => getComputedStyle(it).pointerEvents), "none");
    await page.evaluate(() => {
      document.adoptedStyleSheets = [];
    });
    await press(page, "Land");
    await page.goto(record);
    await see(page, "#ocx-state .ocx-badge", "landed");
    await follow(page, "ticket");
    await see(page, "body", "Set it to 42.");
  },

  async withoutScripts(page) {
    await press(page, "Accept");
    await press(page, "Approve");
    await follow(page, "Ask first");
    await reloadUntil(page, "#ocx-live pre", "Reading answer.txt");
    await press(page, "Stop");
    await see(page, "#ocx-state", "stopped");
    await press(page, "Restart");
    await see(page, "article", "Restarted");
    await page.fill(".ocx-reply textarea", 'Kept\n\n```json\n{"ocx": "run" "v": 1}\n```');
    await press(page, "Reply");
    await see(page, "[role=alert]", "broken message");
    assert.match(await page.inputValue("[name=text]"), /^Kept\n/);
  },

  async everyPage(page) {
    const pages = [
      ["", "Waiting for review"],
      [`thread?record=${given}`, "<script>window.planted=1</script>"],
      ["launch", "More options"],
      ["activity", "Turns by the day"],
      ["search?text=markup", "<b id=planted>Odd</b>"],
      ["sessions", "release installed"],
      ["releases", "staged"],
      [`context?record=${given}`, "planted"],
      ["units", "check-failed"],
    ];
    const isUntouched = async () => {
      assert.equal(await page.locator("#planted, a[href^=javascript], iframe").count(), 0);
      assert.equal(await page.evaluate("window.planted"), undefined);
    };
    for (const fossilPage of [`tktview/${given}`, "timeline?y=all"]) {
      await page.goto(`${url}/${fossilPage}`);
      await isUntouched();
    }
    for (const [skin, width] of /** @type {const} */ ([["default", 1100], ["darkmode", 390]])) {
      await page.setViewportSize({ width, height: 800 });
      await page.goto(`${url}/timeline?skin=${skin}`);
      for (const [address, words] of pages) {
        await page.goto(`${url}/ext/ocx2/${address}`);
        await see(page, ".ocx", words);
        await isUntouched();
        await shoot(page, `${skin}-${address.split("?")[0] || "front"}`);
        if (address.startsWith("thread")) {
          assert(await page.locator("pre.ocx-tail").first().evaluate(showsItsEnd), "the red check");
          const isInView = (/** @type {Element} */ it) => it.getBoundingClientRect().top < innerHeight;
          assert(await page.locator("article").last().evaluate(isInView), "the newest entry");
        }
        await page.locator(".ocx details").evaluateAll((all) => all.forEach((it) => it.setAttribute("open", "")));
        const fits = (/** @type {Element} */ it) =>
          it.scrollWidth <= it.clientWidth && it.getBoundingClientRect().right <= innerWidth;
        assert(await page.locator(".ocx").evaluate(fits), `${address} is wider than ${width}`);
      }
    }
  },

  async agentsFiles(page) {
    /** @type {string[]} */
    const acts = [];
    page.on("console", (it) => it.text() === "planted" && acts.push(`a script ran on ${page.url()}`));
    page.on("response", (it) => it.url().endsWith("/setup_ulist") && it.ok() && acts.push(it.url()));
    for (const address of given.split(" ")) {
      assert.equal((await page.goto(`${url}/${address}`))?.status(), 200, address);
      if (address.includes(".svg")) continue;
      await see(page, "h1", "Shown");
      if (!address.startsWith("doc/")) continue;
      const width = await page.locator("#own").evaluate((it) => it.clientWidth);
      assert.equal(width, 9, `${address} does not show the image beside it`);
    }
    assert.deepEqual(acts, []);
    const ordinary = await page.goto(`${url}/doc/tip/links.md`);
    assert.equal(ordinary?.headers()["connection-allowlist"], undefined, "its links would not open");
    await page.goto(`${url}/doc/tip/README.md`);
    await follow(page, "Home");
    await follow(page, "Agents");
    await see(page, "section", "Waiting for review");
  },

  async ownServer(page) {
    await page.goto(`${url}/ext/ocx2/standing?record=${given}`);
    await page.locator("#ocx-live pre").waitFor();
    tellAgent("first");
    await see(page, "#ocx-live pre", "Reading answer.txt");
    tellAgent("go");
    await see(page, "article.good", "Set it to 42.");

    await page.fill(".ocx-reply textarea", "Typed before the sign-in ran out");
    await page.context().clearCookies();
    await press(page, "Reply");
    await follow(page, "Sign in");
    await signIn(page);
    assert.equal(await page.inputValue("[name=text]"), "Typed before the sign-in ran out");
    await press(page, "post");
    await see(page, "article", "Typed before the sign-in ran out");
  },

  async realAgent(page) {
    await page.setViewportSize({ width: 390, height: 700 });
    await follow(page, "Fix the answer");
    await see(page, "#ocx-live pre", "sleep 600");
    const draft = "Half a thought";
    await page.fill(".ocx-reply textarea", draft);
    await page.click("text=Restart…");
    await shoot(page, "phone-working");
    await press(page, "Restart now");
    await see(page, "article", "which cut its turn off");
    await press(page, "Stop");
    await see(page, "#ocx-state", "stopped");
    assert.equal(await page.inputValue(".ocx-reply textarea"), draft);

    await page.context().clearCookies();
    // A request that a proxy has passed on goes straight to the login page.
    await page.setExtraHTTPHeaders({ "X-Forwarded-For": "192.0.2.1" });
    await press(page, "Reply");
    await signIn(page);
    assert.equal(await page.inputValue("[name=text]"), draft);
    await press(page, "post");
    await see(page, "article", draft);
    await follow(page, "add an agent");
    assert.equal(await page.inputValue("[name=login]"), "agent2");
    await follow(page, "Inbox");
    await see(page, "section", "Stopped or stuck");
    ocx2("down");
    await see(page, "#ocx-stale:visible", "The hub does not answer");
    await shoot(page, "phone-down");
  },

  /** Prints the milliseconds that the page's main thread works for an agent's flood of output. */
  async flood(page) {
    const [record, way] = given.split(" ");
    if (way === "redraw") await page.addInitScript(redrawOnEachEvent);
    await page.goto(`${url}/ext/ocx2/thread?record=${record}`);
    await page.waitForTimeout(1000);
    await see(page, "#ocx-live pre", "ready");
    const tools = await page.context().newCDPSession(page);
    await tools.send("Performance.enable", { timeDomain: "threadTicks" });
    const seconds = async () =>
      (await tools.send("Performance.getMetrics")).metrics.find((it) => it.name === "TaskDuration")?.value ?? NaN;
    const before = await seconds();
    tellAgent("go");
    const hasEnded = () => document.querySelector("#ocx-live pre")?.textContent?.endsWith("the end\n");
    await page.waitForFunction(hasEnded, null, { polling: 250, timeout: 250_000 });
    console.log(((await seconds()) - before) * 1000);
    if (way !== "redraw") assert(await page.locator("#ocx-live pre").evaluate(showsItsEnd));
  },
};

browse(async (page) => {
  await follow(page, "Agents");
  await visits[visit](page);
});
