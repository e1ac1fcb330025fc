// The page keeps itself up to date without getting in the way. The test moves the page's clock.

import assert from "node:assert/strict";
import { answer, apiOf, inBrowser, open, press, row, sees, systems, unit } from "./kit.js";

const api = apiOf(systems[0]);
/** @param {string} queue */
const hold = (queue) => api.submit(unit(queue, [queue], "probe.log", { message: "" }, { hold: true }));
await hold("Q2");

await inBrowser(async (context) => {
  await context.clock.install();
  const page = await open(context, systems[0].link);
  const focused = () => page.evaluate(() => document.activeElement?.textContent);
  await page.keyboard.type("gi");
  await page.getByRole("heading", { name: "Inbound queues" }).waitFor();

  // Typing goes on in the middle of a word, across a refresh that adds a row.
  await page.keyboard.type("jx");
  await page.keyboard.type("fQX");
  await page.keyboard.press("ArrowLeft");
  await hold("Q1");
  await row(page, "Q1").waitFor();
  await page.keyboard.type("p");
  assert.equal(await page.getByLabel("Name starts with").inputValue(), "QpX");
  assert.deepEqual(
    [await page.getByLabel("Select Q1").isChecked(), await page.getByLabel("Select Q2").isChecked()],
    [false, true],
  );
  await page.getByLabel("Name starts with").clear();

  await press(page.getByRole("toolbar"), "Lock");
  await page.keyboard.type("half a rea");
  await hold("Q3");
  await row(page, "Q3").waitFor();
  await page.keyboard.type("son");
  await answer(page, "Lock");
  assert.equal((await api.ask("GET locks")).items[0].reason, "half a reason");
  await sees(row(page, "Q2"), /^Locked$/);

  await page.keyboard.type("pjj");
  assert.equal(await focused(), "Q2");
  await sees(page, "Paused");
  let requests = 0;
  page.on("request", () => requests++);
  await hold("Q0");
  await page.clock.runFor(60_000);
  assert.deepEqual([await row(page, "Q0").count(), requests], [0, 0]);
  await page.keyboard.type("p");
  await row(page, "Q0").waitFor();
  assert.equal(await focused(), "Q2");

  // An outage is said, keeps the last state in view, and ends by itself.
  await context.setOffline(true);
  await sees(page.getByRole("alert"), "The server does not answer");
  assert.equal(await page.locator("tbody tr").count(), 4);
  await context.setOffline(false);
  await page.getByRole("alert").waitFor({ state: "detached" });
}, /net::ERR_INTERNET_DISCONNECTED/);
