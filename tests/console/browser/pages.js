// Every page, with a little of everything in the system.

import assert from "node:assert/strict";
import { apiOf, inBrowser, open, sees, systems, unit, visit } from "./kit.js";
import { PAGES, fillWithWork } from "./landscape.js";

await fillWithWork(systems[0]);
const [api, long] = [apiOf(systems[0]), "W".repeat(128)];
await api.submit(unit(long, [long], "probe.fail", { message: long.repeat(10) }));
await api.settled(long);

await inBrowser(async (context) => {
  const page = await open(context, systems[0].link);
  const links = await page.getByRole("navigation", { name: "Pages" }).getByRole("link").all();
  for (const link of links)
    assert(((await link.getAttribute("href")) ?? "") in PAGES, `${await link.innerText()} is not visited`);
  await page.setViewportSize({ width: 375, height: 740 });
  for (const [hash, text] of Object.entries(PAGES)) {
    await visit(page, hash);
    await sees(page.locator("main"), text);
    assert.equal(await page.getByRole("alert").count(), 0, hash);
    assert.doesNotMatch(await page.locator("main").innerText(), /undefined|NaN|\[object|Invalid Date/, hash);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, hash);
  }

  const canvas = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await canvas();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await canvas(), light);
  await page.getByLabel("Switch between light and dark").click();
  assert.equal(await canvas(), light);
  await page.getByLabel("Menu").click();
  await page.getByRole("link", { name: "Locks" }).click();
  await sees(page, "Month-end close");
});
