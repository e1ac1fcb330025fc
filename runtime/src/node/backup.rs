//! Backups, restores and checks. They work on snapshots and partitions, never on a running tenant, so they take no
//! tenant's lock and are the same for every kind of store.

mod check;
mod file;
mod restore;

use std::{collections::BTreeMap, io::Write, ops::ControlFlow, sync::Arc};

use anyhow::Context;

use self::file::{Part, Writer};
pub use self::{
    check::{Inspection, Report, check},
    file::{BrokeOff, Header, Summary, is_backup, verify},
    restore::{Plan, restore},
};
use super::{
    Node,
    catalogue::{CATALOGUE, Stored, TENANT, TOKEN, read_all},
    now,
};
use crate::{
    model::{Code, Name, access::Token},
    store::{KEY_SPACES, Partition, Store},
};

/// The catalogue's tenants, each with its tokens by their hashes in hex.
fn parts(store: &Arc<dyn Store>) -> crate::model::Result<BTreeMap<Name, Part>> {
    let db = Partition::recover(store.clone(), CATALOGUE)?;
    let part = |(_, tenant): (_, Stored)| (tenant.name.clone(), Part { tenant, tokens: BTreeMap::new() });
    let mut parts: BTreeMap<_, _> = read_all(&db, TENANT)?.into_iter().map(part).collect();
    for (key, token) in read_all::<Token>(&db, TOKEN)? {
        parts.get_mut(&token.tenant).map(|part| part.tokens.insert(hex::encode(&key[1..]), token));
    }
    Ok(parts)
}

/// Writes the tenants of a snapshot, or `only` one. If the store fails it, the file ends with the reason.
pub fn write(snapshot: &Arc<dyn Store>, header: &Header, only: Option<&Name>, out: impl Write) -> anyhow::Result<()> {
    let mut file = Writer::start(out, header)?;
    match write_tenants(snapshot, only, &mut file) {
        Ok(()) => Ok(file.end()?),
        Err(error) => {
            file.fail(&format!("{error:#}")).ok();
            Err(error)
        }
    }
}

fn write_tenants(snapshot: &Arc<dyn Store>, only: Option<&Name>, file: &mut Writer<impl Write>) -> anyhow::Result<()> {
    let mut parts = parts(snapshot)?;
    if let Some(only) = only {
        let missing = || Code::NotFound.because(format!("there is no tenant `{only}`"));
        parts = [parts.remove_entry(only).ok_or_else(missing)?].into();
    }
    parts.iter().try_for_each(|(name, part)| write_tenant(snapshot, part, file).context(format!("the tenant `{name}`")))
}

fn write_tenant(snapshot: &Arc<dyn Store>, part: &Part, file: &mut Writer<impl Write>) -> anyhow::Result<()> {
    let db = Partition::recover(snapshot.clone(), part.tenant.id)?;
    file.tenant(part)?;
    for space in 0..KEY_SPACES as u8 {
        let mut written = Ok(());
        db.scan(&[space], &[], |key, value| {
            written = file.row(key, value);
            if written.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        written?;
    }
    Ok(())
}

impl Node {
    /// All that was acknowledged before the call. It blocks.
    pub fn snapshot(&self) -> crate::model::Result<(Header, Arc<dyn Store>)> {
        Ok((Header::new(Some(self.services.config.name.clone()), now()), self.services.store()?.snapshot()?))
    }
}
