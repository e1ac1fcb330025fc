// The forms of registrations, destinations, timers, modules and tenants, checked against what the API then holds.

import assert from "node:assert/strict";
import { answer, apiOf, choose, inBrowser, navigate, open, press, row, sees, siteAnswering, systems } from "./kit.js";

const api = apiOf(systems[0]);
await api.ask("PATCH modules/ledger", { env: { OLD: "1" }, secrets: { KEPT: "a", GONE: "b" } });

/** @param {string} route @param {Record<string, unknown>} expected */
async function holds(route, expected) {
  const stored = await api.ask(`GET ${route}`);
  assert.deepEqual(Object.fromEntries(Object.keys(expected).map((name) => [name, stored[name]])), expected);
}

await inBrowser(async (context) => {
  const page = await open(context, systems[0].link);
  const dialog = page.getByRole("dialog");

  await navigate(page, "Registrations");
  await press(page, "New registration");
  await answer(page, "Save", { "Name or pattern": "ORDER_*", "Most units at once": "4", Attempts: "5" });
  await press(row(page, "ORDER_*"), "Settings");
  await answer(page, "Save", { "Most units at once": "", "Time slice": "10s" });
  await holds("registrations/ORDER_*", { max_parallel: null, attempts: 5, time_slice: "10s" });

  await navigate(page, "Destinations");
  await press(page, "New destination");
  await dialog.getByLabel("Kind").selectOption("http");
  await answer(page, "Save", { Name: "CRM", Address: await siteAnswering(200, ""), "Bearer token": "secret" });
  await press(page, "Settings");
  await dialog.getByText("More settings").click();
  await answer(page, "Save", { Method: "PUT", "Statuses that commit besides 2xx": "[402]" });
  await holds("destinations/CRM", { kind: "http", method: "PUT", commit_on: [402], has_token: true });
  await press(page, "Delete");
  await answer(page, "Delete");
  await sees(page, "No destinations");

  await navigate(page, "Timers");
  await press(page, "New timer");
  await dialog.getByLabel("When").selectOption("cron");
  const unit = '{"calls": [{"function": "ledger.post", "args": {"account": "interest", "amount": 4242}}]}';
  await answer(page, "Save", {
    Name: "daily",
    "Cron expression": "0 6 1 1 *",
    "Time zone": "Europe/Berlin",
    Unit: unit,
  });
  await press(page, "Stop");
  await sees(row(page, "daily"), "Stopped");
  await press(page, "Fire now");
  await choose(page, "Show the unit");
  await sees(page.locator(".divider + pre"), "4242");
  await navigate(page, "Timers");
  await press(page, "Settings");
  await dialog.getByLabel("When").selectOption("every");
  await answer(page, "Save", { Interval: "2h" });
  await holds("timers/daily", { every: "2h", cron: undefined, stopped: true });

  await navigate(page, "Modules");
  await choose(page, "ledger");
  await press(row(page, "v1"), "Activate");
  await answer(page, "Activate");
  await press(page, "Settings");
  await answer(page, "Save", { "Environment variables": '{"CURRENCY": "EUR"}', Secrets: '{"KEPT": true}' });
  await holds("modules/ledger", { active_version: 1, env: { CURRENCY: "EUR" }, secrets: ["KEPT"] });

  await navigate(page, "Settings");
  await press(page.getByRole("region", { name: "History and alerts" }), "Change");
  await answer(page, "Save", { "Alert after": "10m" });
  await holds("settings", { alert_after: "10m" });

  await press(page, "Confirm old TIDs");
  await answer(page, "Confirm", { "All older than": "30d", Reason: "housekeeping" });
  assert.equal((await api.ask("GET log?action=confirm")).items[0].reason, "housekeeping");

  await navigate(page, "Tenants");
  await press(page, "New tenant");
  await answer(page, "Create", { Name: "acme" });
  await answer(page, "Close");
  await press(row(page, "acme"), "Quotas");
  await answer(page, "Save", { "Most bytes stored": "1GiB", "Hosts that it may reach": "api.example.com\n" });
  await holds("tenants/acme", { max_bytes: 2 ** 30, max_running: 32, hosts: ["api.example.com"] });
  await press(row(page, "acme"), "Delete");
  await answer(page, "Delete", { "Type its name to confirm": "acme" });
  await row(page, "acme").waitFor({ state: "detached" });
});
