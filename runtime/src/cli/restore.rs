//! `tidegate restore`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::{
    Global,
    backup::{read, verify},
    output::say,
};
use crate::{
    model::text::printable,
    node::{
        Config, Offline,
        backup::{Plan, restore},
    },
    store::StoreUrl,
};

#[derive(Args)]
#[command(after_help = "The store is that of --data or --store, and no server may be using it. \
    With --tenant, only that tenant is restored. The store's other tenants stay as they are.")]
pub struct Restore {
    /// From `tidegate backup` or `tidegate check --salvage`
    file: PathBuf,
    /// Restore into PostgreSQL, such as postgres://user@host/database
    #[arg(long, value_name = "URL", env = "TIDEGATE_STORE", hide_env_values = true)]
    store: Option<StoreUrl>,
    /// Replace tenants of the same name, and lose what they hold now
    #[arg(long)]
    replace: bool,
}

impl Restore {
    pub fn run(self, global: Global) -> anyhow::Result<()> {
        let only = global.tenant.as_ref().map(|name| name.parse()).transpose()?;
        let plan = Plan::new(&verify(&self.file)?, only, self.replace)?;
        global.check_one_store()?;
        let data = global.data.unwrap_or(Config::DEFAULT_DATA.into());
        let offline = Offline::open(&Config { data, store: self.store, ..Config::default() })?;
        let restored = restore(&offline.store, &plan, read(&self.file, "Restoring")?)?;
        if global.json {
            return Ok(say(json!({"tenants": restored}))?);
        }
        for tenant in restored {
            say(format_args!("`{}` is suspended: {}", tenant.name, tenant.suspended_because))?;
            tenant.losses.iter().try_for_each(|loss| say(format_args!("  {}", printable(loss))))?;
        }
        Ok(())
    }
}
