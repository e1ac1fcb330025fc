// What the scripts share: the servers that the Rust test has started, a browser, and the steps of a user.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { delimiter, join, resolve } from "node:path";

/** @import { BrowserContext, Locator, Page } from "playwright-core" */
/** @typedef {{url: string, token: string, link: string}} System */

/** Only a test that fails waits this long. */
const PATIENCE_MS = 60_000;

/** @type {System[]} */
export const systems = JSON.parse(process.env.SYSTEMS ?? "[]");

function launch() {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  const library = resolve(".tools/browser/node_modules/playwright-core");
  assert(executablePath && existsSync(library), "chromium or playwright-core is missing: run `cargo xtask test`");
  /** @type {typeof import("playwright-core")} */
  const { chromium } = createRequire(import.meta.url)(library);
  // Chromium's own sandbox does not start as root.
  return chromium.launch({
    executablePath,
    chromiumSandbox: process.getuid?.() !== 0,
    args: ["--disable-gpu", "--disable-quic"],
  });
}

/**
 * Runs a script, and fails on any exception or error message in a page.
 * @param {(context: BrowserContext) => Promise<void>} script
 * @param {RegExp} [expected] The messages that the script provokes on purpose.
 */
export async function inBrowser(script, expected) {
  const browser = await launch();
  /** @type {string[]} */
  const errors = [];
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 } });
  context.setDefaultTimeout(PATIENCE_MS);
  context.on("weberror", (error) => errors.push(String(error.error().stack)));
  context.on("console", (message) => {
    if (message.type() === "error" && !expected?.test(message.text()))
      errors.push(`${message.text()} ${message.location().url}`);
  });
  try {
    await script(context);
    assert.deepEqual(errors, []);
  } catch (failure) {
    for (const page of context.pages()) console.error(page.url(), await page.locator("body").innerText(), errors);
    throw failure;
  } finally {
    await browser.close();
  }
}

/** Signed in by the link that `tidegate console` has printed. @param {BrowserContext} context @param {string} link */
export async function open(context, link) {
  const page = await context.newPage();
  await page.goto(link);
  await page.locator("main h1").waitFor();
  return page;
}

/** The address of a web server of our own, which gives one answer to everything. @param {number} status @param {string} body */
export async function siteAnswering(status, body) {
  const site = createServer((_, response) => response.writeHead(status, { connection: "close" }).end(body));
  await once(site.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (site.address()).port}`;
}

/** A client of the API, to arrange and to verify. @param {System} system @param {Record<string, string>} [headers] */
export function apiOf({ url, token }, headers = {}) {
  /** @param {string} line Such as `GET units`. @param {unknown} [body] Text is sent as it is. */
  async function text(line, body) {
    const [method, route] = line.split(" ");
    const response = await fetch(`${url}/v1/${route}`, {
      method,
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json", ...headers },
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
    const answer = await response.text();
    assert(response.ok, `${line}: ${answer}`);
    return answer;
  }
  /** @param {string} line @param {unknown} [body] @returns {Promise<any>} */
  const ask = async (line, body) => JSON.parse(await text(line, body));
  return {
    text,
    ask,
    /** @param {object[]} units */
    submit: (...units) => ask("POST units", { units }),
    /** Once it has finished, failed or been parked. @param {string} tid */
    settled: (tid) => ask(`GET units/${encodeURIComponent(tid)}?wait=60s`),
    /** @param {string} tid */
    status: async (tid) => (await ask(`GET units/${encodeURIComponent(tid)}`)).status,
  };
}

/** @param {string} tid @param {string[]} queues @param {string} name @param {object} args @param {object} [more] */
export const unit = (tid, queues, name, args, more) => ({ tid, queues, calls: [{ function: name, args }], ...more });

/** @param {Page | Locator} within @param {string} name */
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

/** Clicks a link, and waits for the page that it leads to. @param {Page} page @param {Locator} link */
export async function follow(page, link) {
  const target = await link.getAttribute("href");
  await link.click();
  await arrival(page, target);
}

/** @param {Page} page @param {string | null} hash */
async function arrival(page, hash) {
  await page.waitForURL((address) => address.hash === hash);
  // The console learns of a new address in a task of its own.
  await page.evaluate(() => new Promise((resolve) => setTimeout(resolve)));
  await page.locator("main:not([inert])").waitFor();
}

/** As if a shared link had been pasted. @param {Page} page @param {string} hash */
export async function visit(page, hash) {
  await page.goto(new URL(hash, page.url()).href);
  await arrival(page, hash);
}

/** @param {Page} page @param {string} name */
export const navigate = (page, name) =>
  follow(page, page.getByRole("navigation", { name: "Pages" }).getByRole("link", { name }));

/** @param {Page} page @param {string} name */
export const choose = (page, name) =>
  follow(page, page.locator("main").getByRole("link", { name, exact: true }).first());

/** Waits until the text is there. @param {Page | Locator} within @param {string | RegExp} text */
export const sees = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();

/** @param {Page} page @param {string} text */
export const row = (page, text) => page.locator("tbody tr").filter({ hasText: text });

/** Fills in the open dialog by its labels. @param {Page} page @param {Record<string, string>} values */
export async function fill(page, values) {
  for (const [label, value] of Object.entries(values))
    await page.getByRole("dialog").getByLabel(label, { exact: true }).fill(value);
}

/** Fills in the open dialog, submits it, and waits until it has gone. @param {Page} page @param {string} button @param {Record<string, string>} [values] */
export async function answer(page, button, values = {}) {
  await fill(page, values);
  const dialog = await page.getByRole("dialog").elementHandle();
  await press(page.getByRole("dialog"), button);
  await dialog?.waitForElementState("hidden");
}
