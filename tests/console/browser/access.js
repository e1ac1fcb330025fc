// Signing in and out, what each role is offered, tenants, and a page of another origin in the same browser.

import assert from "node:assert/strict";
import { apiOf, inBrowser, navigate, open, press, sees, siteAnswering, systems, unit, visit } from "./kit.js";

/** @import { BrowserContext, Page } from "playwright-core" */

const [system] = systems;
const api = apiOf(system);
await api.submit(unit("stuck", ["Q"], "probe.fail", { message: "out of stock" }));
await api.settled("stuck");
await api.ask("PUT pipelines/loud", { toml: '[[step]]\nname = "shout"\nfunction = "probe.shout"' });
await api.ask("PUT timers/sweep", { at: "2100-01-01T00:00:00Z", sweep: { queue: "*" } });
await api.ask("POST queues/inbound/OTHER/lock");
await api.ask("PUT destinations/SCANNERS", { kind: "pull" });
await api.ask("POST tenants", { name: "acme" });
const viewer = await api.ask("POST tokens", { principal: "vera", role: "viewer" });
const caller = await api.ask("POST tokens", { principal: "shop", role: "caller" });

/** @param {Page} page @param {string} token */
async function signIn(page, token) {
  await page.getByLabel("Token", { exact: true }).fill(token);
  await press(page, "Sign in");
}

/** @param {BrowserContext} context */
async function tryFromAnotherOrigin(context) {
  const page = await context.newPage();
  await page.goto(await siteAnswering(200, "<!doctype html><body>Another site"));
  const park = `${system.url}/v1/units/stuck/park`;

  const withToken = page.evaluate(
    ([park, token]) => fetch(park, { method: "POST", headers: { authorization: `Bearer ${token}` } }),
    [park, system.token],
  );
  await assert.rejects(withToken, /Failed to fetch/);
  await page.evaluate(
    (park) => fetch(park, { method: "POST", mode: "no-cors", credentials: "include" }).then(String, String),
    park,
  );
  const refusal = page.waitForEvent("console", (message) => message.text().includes("frame-ancestors"));
  await page.evaluate(
    (src) => document.body.append(Object.assign(document.createElement("iframe"), { src })),
    system.url,
  );
  await refusal;
  const posted = page.waitForResponse(
    (response) => response.request().isNavigationRequest() && response.url() === park,
  );
  await page.evaluate(
    (action) =>
      document.body.appendChild(Object.assign(document.createElement("form"), { action, method: "post" })).submit(),
    park,
  );
  assert.equal((await posted).status(), 401);
  await sees(page, "unauthorized");
  assert.equal(await api.status("stuck"), "failed");
}

await inBrowser(async (context) => {
  const page = await open(context, system.link);
  assert.equal(page.url(), `${system.url}/#/`);
  assert(!(await page.content()).includes(system.token));
  assert.deepEqual(await context.storageState(), { cookies: [], origins: [] });
  await tryFromAnotherOrigin(context);

  // A link names its tenant, and opens in a new tab without signing in again.
  await page.getByLabel("Tenant", { exact: true }).selectOption("acme");
  await sees(page, "Nothing runs here yet");
  await navigate(page, "Inbound");
  assert.equal(page.url(), `${system.url}/#/queues/inbound?tenant=acme`);
  await api.ask("PATCH tenants/acme", { suspended: true });
  const second = await open(context, page.url());
  await sees(second, "The tenant acme is suspended");
  await press(page, "Sign out");
  await sees(second, "Sign in to Tidegate");
  await second.close();

  await signIn(page, "wrong");
  await sees(page, "This token is unknown");
  await signIn(page, viewer.token);
  await sees(page, "out of stock");
  for (const hash of [
    "#/units/stuck",
    "#/",
    "#/units?status=failed",
    "#/queues/inbound",
    "#/queues/inbound/Q",
    "#/locks",
    "#/registrations",
    "#/destinations",
    "#/modules/probe",
    "#/pipelines/loud",
    "#/timers",
    "#/settings",
  ]) {
    await visit(page, hash);
    await page.locator("main h1").waitFor();
    assert.deepEqual(await page.locator("main :is(button.button, summary, [type=checkbox])").allInnerTexts(), [], hash);
  }
  await visit(page, "#/tokens");
  await sees(page, "The role viewer may not see this page");
  const sent = await page.evaluate(
    `import("./console/lib/api.js").then((api) => api.post("/units/stuck/park")).catch((error) => error.code)`,
  );
  assert.equal(sent, "forbidden");
  assert.equal(await api.status("stuck"), "failed");

  await api.ask(`DELETE tokens/${viewer.id}`);
  await page.goto(`${system.url}/#/`);
  await signIn(page, caller.token);
  await sees(page, "No units yet");
  assert.deepEqual(await page.getByRole("navigation", { name: "Pages" }).getByRole("link").allInnerTexts(), ["Units"]);
}, /status of 40[13]|CORS|frame-ancestors|net::ERR_/);
