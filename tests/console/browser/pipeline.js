// A pipeline is written, fed, stopped and stepped, and a document is followed along its trail.

import assert from "node:assert/strict";
import { answer, apiOf, choose, fill, inBrowser, navigate, open, press, sees, systems, visit } from "./kit.js";

const api = apiOf(systems[0]);
await api.ask("PUT pipelines/child", { toml: '[[step]]\nname = "measure"\nfunction = "probe.length"' });
const toml = '[[step]]\nname = "shout"\nfunction = "probe.shout"\n\n[[step]]\nname = "nested"\npipeline = "child"';

await inBrowser(async (context) => {
  const page = await open(context, systems[0].link);
  await navigate(page, "Pipelines");
  await press(page, "New pipeline");
  await fill(page, { Name: "letters", Definition: toml.replace("function", "fuction") });
  await press(page, "Save");
  await sees(page.getByRole("alert"), "line 3");
  await fill(page, { Definition: toml });
  const files = page.getByLabel("Stylesheets and other files");
  await files.setInputFiles({ name: "old.xsl", mimeType: "text/xml", buffer: Buffer.from("<é/>", "latin1") });
  await press(page, "Save");
  await sees(page.getByRole("alert"), "old.xsl is not UTF-8");
  await files.setInputFiles([]);
  await answer(page, "Save");

  const shout = page.getByRole("group", { name: "Step shout" });
  const measure = page.getByRole("group", { name: "Step nested" }).getByRole("group", { name: "Step measure" });
  await press(shout, "Stop");
  await sees(shout, "Stopped");
  for (const text of ["one", "two", "three"]) {
    await press(page, "Send a document");
    await answer(page, "Send", { Document: text, TID: text });
  }
  await sees(shout, "3 waiting");
  await press(shout, "Step");
  await sees(measure, "1 passed");
  await sees(shout, "2 waiting");

  await press(measure, "Stop");
  await sees(measure, "Stopped");
  await press(shout, "Start");
  await sees(measure, "2 waiting");
  await visit(page, "#/units/three");
  await choose(page, "child / measure");
  await sees(page.getByRole("region", { name: "Arguments" }), /^THREE$/);
  await visit(page, "#/pipelines/letters");
  await press(measure, "Start");
  await sees(measure, "3 passed");
  assert.equal((await api.ask("GET pipelines/letters/documents/three")).complete, true);
}, /status of 400/);
