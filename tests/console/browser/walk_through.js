// The story of `tidegate demo`, with nothing but the two consoles.

import assert from "node:assert/strict";
import { answer, choose, fill, inBrowser, navigate, open, press, row, sees, systems, unit } from "./kit.js";

await inBrowser(async (context) => {
  const [source, target] = [await open(context, systems[0].link), await open(context, systems[1].link)];

  // The function lives on the target.
  await choose(target, "Go to modules");
  await press(target, "Upload a module");
  await target.getByLabel("Wasm file").setInputFiles("runtime/bundled/flights.wasm");
  await answer(target, "Upload");
  await sees(row(target, "update-flight"), "carrier");
  await navigate(target, "Tokens");
  await press(target, "New token");
  await answer(target, "Create", { Principal: "link" });
  const token = await target.locator(".secret code").innerText();
  await answer(target, "Close");

  // 1. The source gets a destination, and both schedulers are stopped.
  await navigate(source, "Destinations");
  await press(source, "New destination");
  await answer(source, "Save", { Name: "SRC_TO_TGT", Address: systems[1].url, Token: token });
  await source.getByRole("heading", { name: "SRC_TO_TGT" }).waitFor();
  await press(source, "Test");
  await sees(source, "target/default answered in");
  await press(source, "Deregister");
  await answer(source, "Deregister");
  await navigate(target, "Registrations");
  await press(target, "Deregister");
  await answer(target, "Deregister");

  // 2. One commit of two units.
  const way = { destinations: ["SRC_TO_TGT"], inbound_queues: ["INN_FLIGHT"] };
  const units = [
    unit("create", ["OUT_FLIGHT"], "flights.create-flight", { carrier: { id: "XX" } }, way),
    unit("update", ["OUT_FLIGHT"], "flights.update-flight", { carrier: { id: "XX", name: "XX AIRLINES" } }, way),
  ];
  await navigate(source, "Units");
  await press(source, "Submit a commit");
  await fill(source, { Units: "[{" });
  await press(source, "Submit");
  await sees(source.getByRole("alert"), "Units: ");
  await answer(source, "Submit", { Units: JSON.stringify(units) });

  // 3. Both wait at the source.
  await navigate(source, "Outbound");
  await sees(row(source, "OUT_FLIGHT"), "Unregistered");
  assert.equal(await row(source, "OUT_FLIGHT").locator("[data-title=Depth]").innerText(), "2");
  await navigate(target, "Inbound");
  await sees(target, "No inbound queues");

  // 4. Registering sends them.
  await choose(source, "SRC_TO_TGT");
  await press(source, "Register");
  await answer(source, "Register");
  await sees(source, "No queue waits");
  await choose(target, "INN_FLIGHT");
  await sees(row(target, "flights.update-flight"), "source/default");

  // 5. One step runs the first alone, and registering runs the rest.
  await press(target, "Step");
  await row(target, "flights.create-flight").waitFor({ state: "detached" });
  await navigate(target, "Tables");
  await choose(target, "carriers");
  await sees(target, '{"id":"XX","name":null}');
  await navigate(target, "Registrations");
  await press(target, "Register");
  await answer(target, "Register");
  await navigate(target, "Tables");
  await choose(target, "carriers");
  await sees(target, '{"id":"XX","name":"XX AIRLINES"}');
  await navigate(target, "Inbound");
  await sees(target, "No inbound queues");

  await navigate(source, "Units");
  await choose(source, "update");
  await press(source, "Look there");
  await sees(source.getByRole("dialog"), /^Done$/);
});
