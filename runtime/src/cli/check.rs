//! `tidegate check`: verifies a store or a backup, and saves what is left of a damaged store.

use std::{
    io::BufWriter,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::ensure;
use clap::Args;
use serde_json::json;

use super::{
    Global,
    backup::{Draft, print_summary, progress, verify},
    output::{items, say, table},
};
use crate::{
    model::{
        Name,
        text::{count, printable},
    },
    node::{
        Config,
        backup::{self, Header, Inspection},
        now,
    },
    store::{Store, StoreUrl},
};

/// `--json` gives more.
const FAULTS_SHOWN: usize = 50;

#[derive(Args)]
#[command(
    after_help = "It changes nothing. The server of a data folder must be stopped; nodes on PostgreSQL may run. \
    With --tenant, only that tenant's records are checked or saved."
)]
pub struct Check {
    /// Verify this backup instead of a store
    #[arg(conflicts_with = "salvage")]
    file: Option<PathBuf>,
    /// Check this PostgreSQL store instead of the data folder's
    #[arg(long, value_name = "URL", env = "TIDEGATE_STORE", hide_env_values = true)]
    store: Option<StoreUrl>,
    /// Also save all that can be read as a backup, which `tidegate restore` mends
    #[arg(long, value_name = "FILE")]
    salvage: Option<PathBuf>,
}

impl Check {
    pub fn run(self, global: Global) -> anyhow::Result<()> {
        if let Some(file) = &self.file {
            let summary = json!(verify(file)?);
            let for_people = || print_summary(&summary).and_then(|()| say("The backup is whole."));
            return Ok(if global.json { say(&summary) } else { for_people() }?);
        }
        // redb panics at some damaged pages, which the report then names.
        std::panic::set_hook(Box::new(|_| {}));
        let only: Option<Name> = global.tenant.as_ref().map(|name| name.parse()).transpose()?;
        global.check_one_store()?;
        let data = global.data.unwrap_or(Config::DEFAULT_DATA.into());
        let spinner = indicatif::ProgressBar::new_spinner().with_finish(indicatif::ProgressFinish::AndClear);
        spinner.set_message("Checking the store");
        spinner.enable_steady_tick(Duration::from_millis(100));
        let inspection = Inspection::open(&Config { data, store: self.store, ..Config::default() })?;
        let begin = |name: &Name| spinner.set_message(format!("Checking `{name}`"));
        let tenants = backup::check(&inspection.store, only.as_ref(), begin)?;
        drop(spinner);
        if let Some(file) = &self.salvage {
            salvage(&inspection.store, only.as_ref(), file)?;
        }
        let of_store = inspection.losses.list();
        let faults = of_store.len() as u64 + tenants.iter().map(|tenant| tenant.fault_count).sum::<u64>();
        let report = json!({"ok": faults == 0, "faults": of_store, "tenants": tenants});
        if global.json {
            say(report)?;
        } else {
            let columns = [("TENANT", "/name"), ("ROWS", "/rows"), ("UNITS", "/units"), ("FAULTS", "/fault_count")];
            table(items(&report["tenants"]), &columns)?;
            let of_tenants =
                tenants.iter().flat_map(|tenant| tenant.faults.iter().map(|fault| format!("{}: {fault}", tenant.name)));
            let shown = of_store.into_iter().take(FAULTS_SHOWN).chain(of_tenants.take(FAULTS_SHOWN));
            shown.into_iter().try_for_each(|fault| say(printable(&fault)))?;
            (faults == 0).then(|| say("The store is sound.")).transpose()?;
        }
        let advice = match &self.salvage {
            Some(file) => format!("what can be read is in {}, for `tidegate restore`", file.display()),
            None => "restore a backup, or save what can be read with --salvage FILE and restore that".into(),
        };
        ensure!(faults == 0, "the store has {}: {advice}", count(faults, "fault"));
        Ok(())
    }
}

fn salvage(store: &Arc<dyn Store>, only: Option<&Name>, file: &Path) -> anyhow::Result<()> {
    let draft = Draft::of(file)?;
    let out = BufWriter::new(progress("Saving", None).wrap_write(draft.file()));
    backup::write(store, &Header::new(None, now()), only, out)?;
    draft.finish().map(drop)
}
