// Starts the browser, signs in as the admin, and makes the visit that the command line names.
const { chromium } = require("playwright-core");

/** @typedef {import("playwright-core").Page} Page */
const [visit, url, password, given, shots] = process.argv.slice(2);

/** @param {Page} page @param {string} selector @param {string} hasText */
const see = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

/** @param {Page} page */
async function signIn(page) {
  await page.fill("[name=u]", "boss");
  await page.fill("[name=p]", password);
  await Promise.all([page.waitForEvent("load"), page.click("[name=in]")]);
}

/** @param {(page: Page) => Promise<void>} steps */
async function browse(steps) {
  const browser = await chromium.launch({
    executablePath: "/usr/bin/chromium",
    args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const javaScriptEnabled = visit !== "withoutScripts";
  const page = await browser.newPage({ javaScriptEnabled, viewport: { width: 1000, height: 620 } });
  page.setDefaultTimeout(90_000);
  try {
    await page.goto(`${url}/login`);
    await signIn(page);
    await steps(page);
  } catch (error) {
    console.error(error, page.url(), await page.innerText("body"));
    process.exitCode = 1;
  }
  await browser.close();
}

module.exports = { browse, given, see, shots, signIn, url, visit };
