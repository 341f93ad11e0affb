// A person's visits to the pages. `browser.rs` sets each hub up, and starts this in its folder.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const { chromium } = require("playwright-core");

/** @typedef {import("playwright-core").Page} Page */
const [visit, url, password, given, shots] = process.argv.slice(2);

/** @param {Page} page @param {string} name */
const press = (page, name) => page.getByRole("button", { name, exact: true }).click();
/** @param {Page} page @param {string} name */
const follow = (page, name) => page.getByRole("link", { name, exact: true }).first().click();
/** @param {Page} page @param {string} selector @param {string} hasText */
const see = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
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

/** @type {Record<string, (page: Page) => Promise<void>>} */
const visits = {
  async mainJob(page) {
    await see(page, ".ocx", "Nothing needs you");
    await follow(page, "Launch");
    await page.fill("[name=text]", "Make the answer 42\n\nThe check wants `42` in answer.txt.");
    await page.selectOption("[name=runner]", "command");
    await page.click("text=More options");
    await page.fill("[name=program]", given);
    await press(page, "Preview");
    await see(page, "#ocx-preview", "grep -qx 42 answer.txt");
    await shoot(page, "launch");
    const feed = page.waitForResponse((it) => it.url().includes("/ext/ocx2/live"));
    await press(page, "Launch");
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
    await see(page, "article .ocx-badge", "answered");
    await shoot(page, "record");
    const record = page.url();
    await follow(page, "Read the diff");
    await see(page, "ins", "2");

    await follow(page, "Agents");
    await see(page, "section", "Waiting for review");
    await shoot(page, "front");
    await page.fill("[name=note]", "It reads well.");
    await press(page, "Pass");
    await press(page, "Land");
    await page.goto(record);
    await see(page, "article .ocx-badge", "landed");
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
        await page.locator(".ocx details").evaluateAll((all) => all.forEach((it) => it.setAttribute("open", "")));
        const fits = (/** @type {Element} */ it) =>
          it.scrollWidth <= it.clientWidth && it.getBoundingClientRect().right <= innerWidth;
        assert(await page.locator(".ocx").evaluate(fits), `${address} is wider than ${width}`);
        await shoot(page, `${skin}-${address.split("?")[0] || "front"}`);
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
  },
};

async function main() {
  const browser = await chromium.launch({
    executablePath: "/usr/bin/chromium",
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const javaScriptEnabled = visit !== "withoutScripts";
  const page = await browser.newPage({ javaScriptEnabled, viewport: { width: 1000, height: 620 } });
  page.setDefaultTimeout(90_000);
  try {
    await page.goto(`${url}/login`);
    await page.fill("[name=u]", "boss");
    await page.fill("[name=p]", password);
    await page.click("[name=in]");
    await follow(page, "Agents");
    await visits[visit](page);
  } catch (error) {
    console.error(error, page.url(), await page.innerText("body"));
    process.exitCode = 1;
  }
  await browser.close();
}

main();
