//! The headline rates beside the peers', as an SVG bar chart. Each workload has a scale of its own, from zero.
//! It brings its own background, so it is legible on any page, and follows the reader's light or dark theme.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::postings::{RATE, Row};
use crate::report::{figure, highest, median};
use crate::systems::System;
use crate::workload::Workload::{self, Batched, BatchedReuse, ManyQueues, OneQueue};

const GROUPS: [(&str, &[Workload]); 3] = [
    ("One call a request, 1,000 queues", &[ManyQueues]),
    ("One call a request, one queue", &[OneQueue]),
    ("100 units a request", &[Batched, BatchedReuse]),
];

const WIDTH: f64 = 760.0;
const MARGIN: f64 = 24.0;
const BARS_FROM: f64 = 235.0;
const LONGEST_BAR: f64 = 435.0;
const LINE: f64 = 26.0;

const STYLE: &str = "
text { font: 14px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 17px } .title, .group { font-weight: 600 }
.page { fill: #ffffff } .ours { fill: #0b7285 } .peer { fill: #9aa4af }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .ours { fill: #3bc9db } .peer { fill: #636e7b }
}
";

pub fn write(rows: &[Row], path: &Path) -> Result<()> {
    let title = "Durable postings a second";
    let (mut body, mut y) = (String::new(), MARGIN + 14.0);
    for (heading, workloads) in GROUPS {
        let mut group: Vec<_> = rows.iter().filter(|row| workloads.contains(&row.workload)).collect();
        if group.is_empty() {
            continue;
        }
        group.sort_by_key(|row| row.system as u8);
        let rates: Vec<_> = group.iter().map(|row| median(&row.values(RATE))).collect();
        y += 1.5 * LINE;
        writeln!(body, r#"<text class="group" x="{MARGIN}" y="{y}">{heading}</text>"#)?;
        for (row, &rate) in group.iter().zip(&rates) {
            y += LINE;
            bar(&mut body, row, rate, LONGEST_BAR * rate / highest(&rates), y)?;
        }
    }
    ensure!(!body.is_empty(), "it needs one of many-queues, one-queue, batched and batched-reuse");
    let (height, top) = (y + MARGIN, MARGIN + 14.0);
    let svg = format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">
<title>{title}</title>
<style>{STYLE}</style>
<rect class="page" width="{WIDTH}" height="{height}" rx="8"/>
<text class="title" x="{MARGIN}" y="{top}">{title}</text>
{body}</svg>
"#
    );
    fs::write(path, svg).with_context(|| format!("writing {}", path.display()))
}

/// `y` is the baseline of its text.
fn bar(out: &mut String, row: &Row, rate: f64, length: f64, y: f64) -> std::fmt::Result {
    let class = if matches!(row.system, System::Tidegate | System::TidegatePostgres) { "ours" } else { "peer" };
    let note = if row.workload == BatchedReuse { ", reused instances" } else { "" };
    writeln!(out, r#"<text x="{MARGIN}" y="{y}">{}{note}</text>"#, row.system)?;
    writeln!(
        out,
        r#"<rect class="{class}" x="{BARS_FROM}" y="{}" width="{length:.1}" height="18" rx="2"/>"#,
        y - 14.0
    )?;
    writeln!(out, r#"<text x="{:.1}" y="{y}">{}</text>"#, BARS_FROM + length + 8.0, figure(rate))
}
