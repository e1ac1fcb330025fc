//! The `idoc` workload: flat files of 0.3, 3 and 30 MB through `idoc.to-xml`, with full-width and with trimmed lines.
//! The time is that of the whole request, so it includes storing the document and its result durably.

use std::fmt::Write;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::options::Options;
use crate::report::{Goal, Report, figure, median, megabytes, milliseconds, print_table, spread};
use crate::server::Server;
use crate::tools::{self, Tools};
use crate::usage;
use crate::workload::Workload;

const SIZES: [usize; 3] = [300_000, 3_000_000, 30_000_000];
/// How often an IDoc has the items of the fixture's first.
const COPIES: usize = 10;
const TEXT: Option<&str> = Some("text/plain");

pub fn run(tools: &Tools, options: &Options, report: &mut Report) -> Result<()> {
    let server = Server::start(tools)?;
    let definition = tools::read("tests/fixtures/idoc/ZSHIP01.we60")?;
    server.admin.expect(200, "POST", "/v1/call/idoc.define?wait=50s", TEXT, definition.as_bytes())?;
    let fixture = tools::read("tests/fixtures/idoc/shipments.idoc")?;

    let mut lines = Vec::new();
    for (kind, widths) in [("full-width", (524, 1063)), ("trimmed", (0, 0))] {
        let mut rates_by_size = Vec::new();
        for size in SIZES {
            let (file, idocs) = generate(&fixture, options.scaled(size), widths)?;
            let cpu_before = usage::cpu_time(server.process.id());
            let rates = (0..options.runs.get()).map(|_| convert(&server, &file, idocs)).collect::<Result<Vec<_>>>()?;
            let cpu =
                milliseconds(usage::cpu_time(server.process.id()).saturating_sub(cpu_before)) / rates.len() as f64;
            let size = megabytes(file.len() as u64);
            lines.push(vec![
                kind.into(),
                format!("{} MB", figure(size)),
                figure(median(&rates)),
                spread(&rates),
                figure(cpu / size),
            ]);
            rates_by_size.push(rates);
        }
        let (middle, largest) = (&rates_by_size[1], &rates_by_size[2]);
        report.judge(Workload::Idoc, &format!("rate on the largest {kind} file"), largest, "MB/s", Goal::AtLeast(20.0));
        let growth = median(middle) / median(largest);
        report.judge(Workload::Idoc, "its time for a MB, against a tenth the size", &[growth], "x", Goal::AtMost(1.5));
    }
    print_table("Flat IDoc to XML", &["Lines", "File", "MB/s", "Spread", "CPU ms a MB"], &lines);
    Ok(())
}

/// Returns the rate in MB of the flat file a second.
fn convert(server: &Server, file: &str, idocs: usize) -> Result<f64> {
    let start = Instant::now();
    let answer = server.admin.expect(200, "POST", "/v1/call/idoc.to-xml?wait=50s", TEXT, file.as_bytes())?;
    let seconds = start.elapsed().as_secs_f64();
    // So that the next run does not pay for it.
    server.checkpoint()?;

    let answer: Value = serde_json::from_slice(&answer)?;
    let xml = answer["results"][0].as_str().context("the answer has no result")?;
    let found = (xml.matches("</IDOC>").count(), xml.matches("<SERNR>S2</SERNR>").count());
    ensure!(found == (idocs, idocs * COPIES), "{idocs} IDocs became {found:?} IDocs and serial numbers");
    Ok(megabytes(file.len() as u64) / seconds)
}

/// At least `size` bytes of IDocs, and their count. Control and data records are padded to the two widths.
fn generate(fixture: &str, size: usize, (control_width, data_width): (usize, usize)) -> Result<(String, usize)> {
    let first: Vec<_> = fixture.lines().map(str::trim_end).take(9).collect();
    let [control, head, items @ .., end] = &first[..] else { bail!("the fixture has no IDoc") };
    let mut records = vec![(head, 0)];
    records.extend((0..COPIES).flat_map(|copy| items.iter().map(move |item| (item, copy * items.len()))));
    records.push((end, (COPIES - 1) * items.len()));

    let (mut file, mut number) = (String::new(), 0);
    while file.len() < size {
        number += 1;
        writeln!(file, "{:control_width$}", format!("{}{number:016}{}", &control[..13], &control[29..]))?;
        for &(record, shift) in &records {
            // DOCNUM, SEGNUM and PSGNUM lie side by side. A parent of 0 is the top level.
            let (segment, parent): (usize, usize) = (record[49..55].parse()?, record[55..61].parse()?);
            let (segment, parent) = (segment + shift, if parent == 0 { 0 } else { parent + shift });
            let record = format!("{}{number:016}{segment:06}{parent:06}{}", &record[..33], &record[61..]);
            writeln!(file, "{record:data_width$}")?;
        }
    }
    Ok((file, number))
}
