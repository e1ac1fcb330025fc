//! Printing the API's answers: as tables and outlines in which users' text cannot steer the terminal, or as JSON.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use clap::Args;
use serde_json::{Value, json};

use crate::{
    client::{Client, Request},
    model::text::{printable, shorten},
};

const WIDEST_CELL: usize = 100;

/// Each a heading and the JSON pointer of its value.
pub type Columns = [(&'static str, &'static str)];

pub struct Session {
    pub client: Client,
    pub json: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Limit {
    /// The most to list
    #[arg(long, default_value_t = 100, value_name = "COUNT")]
    pub limit: usize,
}

/// Unlike `println!`, does not panic on a closed pipe.
pub fn say(line: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{line}")
}

/// A value on one line.
pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => printable(text).into(),
        Value::Array(items) if items.iter().all(Value::is_string) => {
            items.iter().map(text).collect::<Vec<_>>().join(", ")
        }
        other => printable(&other.to_string()).into(),
    }
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Leaves out the columns that are empty in every row.
pub fn table(rows: &[Value], columns: &Columns) -> io::Result<()> {
    if rows.is_empty() {
        return say("(none)");
    }
    let cell =
        |row: &Value, pointer| shorten(&row.pointer(pointer).map(text).unwrap_or_default(), WIDEST_CELL).into_owned();
    let used: Vec<_> =
        columns.iter().filter(|(_, pointer)| rows.iter().any(|row| !cell(row, pointer).is_empty())).collect();
    let mut table = comfy_table::Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(used.iter().map(|(heading, _)| heading));
    table.add_rows(rows.iter().map(|row| used.iter().map(|(_, pointer)| cell(row, pointer)).collect::<Vec<_>>()));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    say(table.trim_fmt())
}

/// An object, one field to a line, with lists of objects and logs indented below their names.
pub fn outline(value: &Value, indent: usize) -> io::Result<()> {
    let Some(fields) = value.as_object() else { return say(format_args!("{:indent$}{}", "", text(value))) };
    let fields: Vec<_> = fields.iter().filter(|(_, value)| !text(value).is_empty() && **value != json!({})).collect();
    let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    for (name, value) in fields {
        let is_payload = matches!(name.as_str(), "results" | "args" | "example");
        let nested = match value {
            Value::Array(list) if !is_payload && (name == "log" || list.iter().all(Value::is_object)) => &list[..],
            Value::Object(_) if !is_payload => std::slice::from_ref(value),
            _ => {
                let shown = if is_payload { printable(&value.to_string()).into() } else { text(value) };
                say(format_args!("{:indent$}{:width$}  {shown}", "", printable(name)))?;
                continue;
            }
        };
        say(format_args!("{:indent$}{}", "", printable(name)))?;
        for (index, item) in nested.iter().enumerate() {
            if index > 0 && item.is_object() {
                say("")?;
            }
            outline(item, indent + 4)?;
        }
    }
    Ok(())
}

/// Shows a spinner on a terminal if `work` takes a while.
pub async fn with_progress<T>(what: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(outcome) = tokio::time::timeout(Duration::from_millis(300), &mut work).await {
        return outcome;
    }
    let style = indicatif::ProgressStyle::with_template("{spinner} {msg} {elapsed}").expect("the template is valid");
    let spinner = indicatif::ProgressBar::new_spinner().with_style(style).with_message(printable(what).into_owned());
    spinner.enable_steady_tick(Duration::from_millis(100));
    let outcome = work.await;
    spinner.finish_and_clear();
    outcome
}

impl Session {
    /// Prints `answer` as JSON, or else the way of `for_people`.
    pub fn print(&self, answer: &Value, for_people: impl FnOnce(&Value) -> io::Result<()>) -> anyhow::Result<()> {
        Ok(if self.json { say(answer) } else { for_people(answer) }?)
    }

    pub async fn ask(
        &mut self,
        request: Request,
        for_people: impl FnOnce(&Value) -> io::Result<()>,
    ) -> anyhow::Result<()> {
        let answer = with_progress("Waiting for the server", self.client.json(request)).await?;
        self.print(&answer, for_people)
    }

    pub async fn show(&mut self, request: Request) -> anyhow::Result<()> {
        self.ask(request, |answer| outline(answer, 0)).await
    }

    /// Follows the cursors of a paged listing, and returns its items and the last cursor.
    pub async fn gather(&mut self, request: Request, Limit { limit }: Limit) -> anyhow::Result<(Vec<Value>, Value)> {
        let (mut all, mut next) = (Vec::new(), Value::Null);
        while all.len() < limit {
            let request =
                request.clone().query("limit", [(limit - all.len()).min(10_000)]).query("cursor", next.as_str());
            let mut page = with_progress("Searching", self.client.json(request)).await?;
            all.append(page["items"].as_array_mut().unwrap_or(&mut Vec::new()));
            next = page["next"].take();
            if next.is_null() {
                break;
            }
        }
        Ok((all, next))
    }

    /// For a listing that has no pages, `limit` is `None`.
    pub async fn list(&mut self, request: Request, limit: Option<Limit>, columns: &Columns) -> anyhow::Result<()> {
        match limit {
            Some(limit) => self.list_all([request], limit, columns).await,
            None => self.ask(request, |page| table(items(&page["items"]), columns)).await,
        }
    }

    /// Several listings as one.
    pub async fn list_all(
        &mut self,
        requests: impl IntoIterator<Item = Request>,
        limit: Limit,
        columns: &Columns,
    ) -> anyhow::Result<()> {
        let (mut all, mut next) = (Vec::new(), Value::Null);
        for request in requests {
            let (found, cursor) = self.gather(request, limit).await?;
            all.extend(found);
            next = if next.is_null() { cursor } else { next };
        }
        self.print(&json!({"items": all, "next": next}), |_| {
            table(&all, columns)?;
            if next.is_null() { Ok(()) } else { say("(there are more: raise --limit)") }
        })
    }

    /// Prints what an action in bulk did, and fails if it applied to nothing that matched.
    pub async fn bulk(&mut self, request: Request, noun: &str, action: &str) -> anyhow::Result<()> {
        let tally = with_progress("Working through them", self.client.json(request)).await?;
        self.print(&tally, |tally| {
            let verb = if tally["dry_run"] == true { "would apply" } else { "applied" };
            say(format_args!("{action} {verb} to {} of {} matching {noun}", tally["count"], tally["matched"]))?;
            items(&tally["refusals"]).iter().try_for_each(|refusal| say(format_args!("  not: {}", text(refusal))))
        })?;
        anyhow::ensure!(
            tally["count"] != 0 || tally["matched"] == 0 || tally["dry_run"] == true,
            "`{action}` applies to none of them"
        );
        Ok(())
    }
}
