// A person's visits to the review page. `review.rs` sets each hub up.
const assert = require("node:assert/strict");
const { browse, given, see, shots, url, visit } = require("./visit.cjs");

/** @typedef {import("playwright-core").Page} Page */
const address = `${url}/ext/ocx2/diff?checkin=${given}`;

/** @param {Page} page @param {string} label */
async function press(page, label) {
  const sent = page.waitForEvent("load");
  await page.getByRole("button", { name: label, exact: true }).click();
  await sent;
}

/** Nothing may make the page wider than a phone or a desktop. @param {Page} page */
async function shoot(page) {
  for (const width of [390, 1280]) {
    await page.setViewportSize({ width, height: 800 });
    const right = await page.evaluate(() => {
      const all = [...document.querySelectorAll("#ocx-review *")];
      return Math.max(...all.map((it) => it.getBoundingClientRect().right));
    });
    assert.ok(right <= width, `${right} is beyond ${width}`);
    await page.screenshot({ path: `${shots}/review-${visit}-${width}.png`, fullPage: true });
  }
}

/** @type {Record<string, (page: Page) => Promise<void>>} */
const visits = {
  async comment(page) {
    await see(page, ".ocx-warning", "removes the test file tests/test_cart.py");
    await see(page, ".ocx-path", "<img src=x><U+202E>.txt");
    await see(page, ".ocx-code", "</span><script>alert(1)</script><U+001B><U+202E>$ROOT");
    assert.equal(await page.locator("#ocx-review img, .ocx-code script").count(), 0);
    await see(page, ".t-keyword", "return");
    assert.equal(await page.locator('[data-path="uv.lock"][open]').count(), 0);
    const number = (/** @type {number} */ line) =>
      page.click(`[data-path="cart.py"] [data-line="${line}"]:not(.cut) b`);
    await page.setViewportSize({ width: 390, height: 800 });
    await number(4);
    await number(5);
    await page.keyboard.type("Round once,\n\nat the end.");
    await number(9);
    await page.keyboard.type("Why 20?");
    await page.reload();
    await see(page, ".ocx-jump", "2 comments to send");
    await see(page, ".ocx-draft", "Lines 4-5");
    await shoot(page);
    await press(page, "Fail");
    await see(page, ".ocx", "Round once");
  },

  async land(page) {
    await page.getByRole("link", { name: "Since my verdict" }).click();
    await page.waitForLoadState();
    await see(page, ".ocx-changed", "1 file");
    await see(page, ".ocx-comment:has-text('Round once')", "lines changed");
    await see(page, ".ocx-quote:has-text('Why 20?')", "lines unchanged");
    await shoot(page);
    await press(page, "Pass");
    await page.goto(address);
    await see(page, "button", "Fail");
    await press(page, "Take back my pass");
    await page.goto(address);
    await press(page, "Pass and land");
  },

  async long(page) {
    assert.ok(!(await (await page.request.get(address)).text()).includes('class="t-digit'));
    await see(page, '[data-path="a.py"] .t-digit', "7");
  },

  async withoutScripts(page) {
    await page.fill("[name=comment]", "cart.py:2: Name the unit.");
    await press(page, "Fail");
    await see(page, ".ocx", "has been replaced by");
  },
};

browse(async (page) => {
  page.on("pageerror", (error) => {
    console.error(error);
    process.exitCode = 1;
  });
  if (visit === "land") await page.goto(`${url}/timeline?skin=darkmode`);
  await page.goto(address);
  await visits[visit](page);
});
