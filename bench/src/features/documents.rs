//! Features for documents: a pipeline, stylesheets and a watched folder, on the files of the ready inbound pipeline.

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::stage::{Stage, check};
use crate::http::JSON;
use crate::server::{self, Until};
use crate::tools;

const STYLESHEET: &str = "runtime/bundled/pipelines/inbound/to-idoc.xsl";
const DEFINITION: &str = "runtime/bundled/pipelines/ZORDER01.xsd";

const FOUR_STEPS: &str = r#"
order_by = "xml:/Order/Customer"
idoc_definitions = ["ZORDER01.xsd"]
vars = { client = "100", sender = "TIDEGATE", receiver = "ERP", port = "SAPERP" }
step = [
  { name = "map", xslt = "to-idoc.xsl" },
  { name = "flatten", function = "idoc.to-flat" },
  { name = "to-json", function = "idoc.to-json" },
  { name = "measure", function = "probe.length" },
]
"#;

fn order(number: usize, lines: usize) -> String {
    let line = |line| format!(r#"<Item material="M{line}" quantity="200">Mutter für M8</Item>"#);
    let (customer, lines) = (number % 50, (0..lines).map(line).collect::<String>());
    format!(r#"<Order number="{number}" currency="EUR"><Customer>C{customer}</Customer>{lines}</Order>"#)
}

pub fn pipeline(stage: &mut Stage) -> Result<()> {
    let (admin, path) = (&stage.server.admin, format!("/v1/pipelines/{}", stage.name));
    let files = json!({ "to-idoc.xsl": tools::read(STYLESHEET)?, "ZORDER01.xsd": tools::read(DEFINITION)? });
    admin.send_json("PUT", &path, &json!({ "toml": FOUR_STEPS, "files": files }))?;
    let send = |number| admin.send("POST", &format!("{path}/documents"), Some("text/xml"), order(number, 5).as_bytes());
    stage.time("HTTP: one by one, through four steps", || {
        (0..stage.size).try_for_each(|number| send(number).map(drop))?;
        stage.server.wait_until_drained()
    })?;
    check("the number past the last step", admin.get(&path)?["steps"][3]["passed"].take(), stage.size)
}

/// Defines the stylesheet, and returns the arguments that apply it to an order.
fn transformation(stage: &Stage, lines: usize) -> Result<String> {
    let files = json!([{ "name": "main.xsl", "text": tools::read(STYLESHEET)? }]);
    stage.call("xslt.define", &json!({ "name": "to-idoc", "stylesheet": "main.xsl", "files": files }))?;
    Ok(json!({ "document": order(1, lines), "stylesheet": "to-idoc", "parameters": [] }).to_string())
}

fn items_in(idoc: &Value) -> Result<usize> {
    Ok(idoc.as_str().context("the stylesheet returned no text")?.matches("</Z1ITEM>").count())
}

pub fn small_stylesheet(stage: &mut Stage) -> Result<()> {
    let args = transformation(stage, 5)?;
    let answer = stage.time("HTTP: one commit of orders of five lines", || {
        stage.server.commit(0..stage.size, Until::Done, |_| server::unit("xslt.transform", &args, "Q"))
    })?;
    let answer: Value = serde_json::from_slice(&answer)?;
    let items = answer["units"].as_array().into_iter().flatten().map(|unit| items_in(&unit["results"][0]));
    check("the number of items", items.sum::<Result<usize>>()?, 5 * stage.size)
}

pub fn large_stylesheet(stage: &mut Stage) -> Result<()> {
    let args = transformation(stage, stage.size)?;
    let idoc = stage.timed_call("HTTP: one order, 60 bytes a line", "xslt.transform", JSON, &args)?;
    check("the number of items", items_in(&idoc)?, stage.size)
}

pub fn watch(stage: &mut Stage) -> Result<()> {
    let (admin, path, folder) = (&stage.server.admin, format!("/v1/pipelines/{}", stage.name), stage.folder("in")?);
    for number in 0..stage.size {
        fs::write(folder.join(format!("{number}.xml")), order(number, 5))?;
    }
    let watch = format!("watch = {{ path = {}, settle = '100ms' }}", json!(folder));
    let toml = format!("{watch}\nstep = [{{ name = 'measure', function = 'probe.length' }}]");
    stage.time("Folder: from saving the pipeline to the last step", || {
        admin.send_json("PUT", &path, &json!({ "toml": toml }))?;
        server::wait_for("the files to pass", || Ok(admin.get(&path)?["steps"][0]["passed"] == stage.size))
    })?;
    admin.send("DELETE", &path, None, &[]).map(drop)
}
