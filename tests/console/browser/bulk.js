// Filtering, sorting and paging, and actions on what is ticked or on all that match.

import assert from "node:assert/strict";
import { answer, apiOf, choose, inBrowser, navigate, open, press, row, sees, systems, unit, visit } from "./kit.js";

const api = apiOf(systems[0]);
const numbers = Array.from({ length: 60 }, (_, index) => String(index + 10));
await api.submit(
  ...numbers.map((number) => unit(`order-${number}`, [`ORDER_${number}`], "probe.need", { key: "stock" })),
  unit("other", ["OTHER"], "probe.need", { key: "credit" }),
  ...["a", "b", "c"].map((item) => unit(item, ["OTHER"], "probe.append", { list: "ran", item })),
);
await Promise.all([...numbers.map((number) => `order-${number}`), "other"].map(api.settled));

await inBrowser(async (context) => {
  const page = await open(context, systems[0].link);
  const dialog = page.getByRole("dialog");
  await navigate(page, "Inbound");
  await sees(page, "50 queues on this page");
  await choose(page, "Next");
  await sees(page, "11 queues on this page");
  await choose(page, "Previous");
  await row(page, "ORDER_10").waitFor();
  await choose(page, "Depth");
  await sees(page.locator("tbody tr").first(), "OTHER");

  await page.getByLabel("Name starts with").fill("ORDER_1");
  await page.keyboard.press("Enter");
  await sees(page, /^10 queues$/);
  await page.getByText("All matching").click();
  await press(page, "Lock all");
  await sees(dialog, "Lock 10 queues?");
  assert.equal((await api.ask("GET locks")).items.length, 0);
  await answer(page, "Lock", { Reason: "stocktaking" });
  assert.equal((await api.ask("GET locks")).items.length, 10);
  await sees(row(page, "ORDER_19"), /^Locked$/);
  await page.getByLabel("Select all").check();
  await press(page.getByRole("toolbar"), "Unlock");
  await sees(page, "Unlocked 10 queues.");

  // The group of one error is retried, and the other error's is not.
  await api.ask("POST call/probe.put", { table: "flags", key: "stock", value: "true" });
  await navigate(page, "Overview");
  await press(page.locator("li", { hasText: "flag stock is not set" }), "Retry all");
  await sees(dialog, "Retry 60 units?");
  await answer(page, "Retry");
  assert.equal((await api.settled("order-69")).status, "done");
  assert.equal((await api.settled("other")).attempt_count, 1);

  // Discarding asks, needs a reason, and lets none of the ticked units run meanwhile.
  await visit(page, "#/queues/inbound/OTHER");
  for (const tid of ["other", "a", "b"]) await page.getByLabel(`Select ${tid}`, { exact: true }).check();
  await press(page.getByRole("toolbar"), "Discard");
  await press(dialog, "Discard");
  await sees(dialog, "Discard 3 units?");
  await answer(page, "Cancel");
  assert.equal(await api.status("other"), "failed");
  await press(page.getByRole("toolbar"), "Discard");
  await answer(page, "Discard", { Reason: "sent by mistake" });
  await sees(page, "This queue is empty");
  assert.deepEqual(await api.ask("GET tables/lists/ran"), ["c"]);
  await visit(page, "#/log?audit=true&tid=b");
  await sees(page, "sent by mistake");
});
