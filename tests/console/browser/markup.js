// Users' text stays text. The policy is switched off here, so that it cannot hide a fault in the drawing.

import assert from "node:assert/strict";
import { answer, apiOf, choose, fill, inBrowser, navigate, open, press, sees, systems, unit } from "./kit.js";

/** @param {string} place */
const markup = (place) => `"'><img class=planted src=x onerror=alert(1)>&amp;?#%41 ${place}`;

const api = apiOf(systems[0]);
const calls = [
  { function: "probe.log", args: { message: markup("log") } },
  { function: "probe.fail", args: { message: markup("error") } },
];
await api.submit(
  { tid: markup("tid/1"), queues: [markup("queue")], calls },
  unit("row", [], "probe.put", { table: markup("table"), key: markup("key"), value: markup("value") }),
);
await Promise.all([markup("tid/1"), "row"].map(api.settled));

await inBrowser(async (context) => {
  await context.route(`${systems[0].url}/`, async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, headers: { "content-type": "text/html" } });
  });
  const page = await open(context, systems[0].link);
  /** @param {string[]} texts */
  async function showsAsText(...texts) {
    for (const text of texts) await sees(page, text);
    assert.equal(await page.locator(".planted").count(), 0);
  }

  await showsAsText(markup("error"), markup("queue"));
  await navigate(page, "Waits");
  await showsAsText(markup("error"), markup("queue"), markup("tid/1"));
  await navigate(page, "Inbound");
  await choose(page, markup("queue"));
  await showsAsText(markup("error"), markup("tid/1"));
  await choose(page, markup("tid/1"));
  await sees(page.getByRole("group", { name: "Log" }), markup("log"));
  await showsAsText(markup("error"), JSON.stringify(markup("log")));
  await press(page, "Edit");
  await fill(page, { "Arguments of call 1": JSON.stringify({ message: markup("edit") }) });
  await sees(page.locator("ins"), markup("edit"));
  await page.getByLabel("Retry it after saving").uncheck();
  await answer(page, "Save", { Reason: markup("reason") });
  await showsAsText(markup("reason"), markup("edit"));
  await navigate(page, "Log");
  await showsAsText(markup("reason"), markup("error"));
  await navigate(page, "Tables");
  await choose(page, markup("table"));
  await press(page, "Open");
  await sees(page.getByRole("dialog"), markup("value"));
  await showsAsText(markup("key"));
});
