// From the front page to a drained queue, and edits that lose neither a digit nor a line ending.

import assert from "node:assert/strict";
import {
  answer,
  apiOf,
  choose,
  fill,
  inBrowser,
  navigate,
  open,
  press,
  row,
  sees,
  systems,
  unit,
  visit,
} from "./kit.js";

const api = apiOf(systems[0]);
await api.submit(
  unit("create", ["FLIGHT"], "flights.create-flight", { carrier: { id: "XX" } }),
  unit("rename", ["FLIGHT"], "flights.update-flight", { carrier: { id: "XY", name: "XX AIR" } }),
  unit("behind", ["FLIGHT", "OTHER"], "flights.create-flight", { carrier: { id: "ZZ" } }),
);
await api.settled("rename");

await inBrowser(async (context) => {
  const page = await open(context, systems[0].link);
  const dialog = page.getByRole("dialog");
  const changes = async () => [
    await dialog.locator("del").allInnerTexts(),
    await dialog.locator("ins").allInnerTexts(),
  ];
  /** @param {string} label @param {string} before @param {string} after */
  const replace = async (label, before, after) =>
    fill(page, { [label]: (await dialog.getByLabel(label).inputValue()).replace(before, after) });

  // The error is on the front page, and one click on a queue that only waits leads to the editor.
  await sees(page.getByRole("region", { name: "Failures by error" }), "carrier XY does not exist");
  await choose(page, "OTHER");
  await sees(page.getByRole("region", { name: "What it waits on" }), "carrier XY does not exist");
  await press(page, "Edit");
  await replace("Arguments", '"id"', '"code"');
  await press(dialog, "Save");
  await sees(dialog.getByRole("alert"), "args.carrier");
  await replace("Arguments", '"code": "XY"', '"id": "XX"');
  assert.deepEqual(await changes(), [['    "id": "XY",'], ['    "id": "XX",']]);
  await dialog.getByLabel("Retry it after saving").uncheck();
  await answer(page, "Save", { Reason: "typo in the id" });
  assert.equal(await api.status("rename"), "failed");
  await press(page, "Retry");
  await sees(page, "This queue is empty");
  assert.deepEqual(await api.ask("GET tables/carriers/XX"), { id: "XX", name: "XX AIR" });
  await navigate(page, "Overview");
  await sees(page, "Nothing needs attention");

  await page.getByLabel("Find a unit by TID").fill("rename");
  await page.keyboard.press("Enter");
  for (const text of ["Attempt 1 backed out", "typo in the id", '"id": "XY"', "Attempt 2 succeeded"]) {
    await sees(page.getByRole("region", { name: "History" }), text);
  }

  // Through the call form, the result, the editor and the table, no digit is lost.
  /** @param {string} tid @param {string} amount */
  async function post(tid, amount) {
    await navigate(page, "Modules");
    await choose(page, "ledger");
    await press(row(page, "post"), "Call");
    await answer(page, "Submit", { Arguments: `{"account": "full", "amount": ${amount}}`, TID: tid });
  }
  await post("fill", "9223372036854775807");
  await sees(page.locator(".divider + pre"), "9223372036854775807");
  await post("overflow", "9007199254740993");
  await sees(page, "the balance of full overflows");
  await press(page, "Edit");
  await replace("Arguments", "full", "spare");
  await answer(page, "Save");
  await api.settled("overflow");
  assert.match(await api.text("GET tables/accounts/spare"), /"balance":9007199254740993\b/);
  await visit(page, "#/tables/accounts");
  await sees(page, '"balance":9007199254740993');

  const body = Buffer.from("één\r\ntwo\r\n").toString("base64");
  await api.submit({ tid: "raw", hold: true, calls: [{ function: "probe.shout", body }] });
  await visit(page, "#/units/raw");
  await press(page, "Edit");
  await replace("Body", "two", "three");
  await answer(page, "Save");
  await press(page, "Release");
  assert.deepEqual((await api.settled("raw")).results, ["ÉÉN\r\nTHREE\r\n"]);
}, /status of 400/);
