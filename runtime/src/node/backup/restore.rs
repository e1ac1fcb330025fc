//! Loading a backup into a store that no node serves. The rows go into new partitions that the catalogue lists as
//! deleted, and one last commit makes tenants of them all: a restore that stops halfway leaves nothing to serve, and
//! the next start erases what it wrote.

use std::{collections::BTreeMap, io::Read, sync::Arc};

use anyhow::{Context, ensure};
use bytes::Bytes;
use serde::Serialize;

use super::{
    file::{Header, Item, Part, Reader, Summary},
    parts,
};
use crate::{
    engine::{self, Engine, restore::check},
    model::{Name, Result, access::Role, tenant::Terms},
    node::{
        catalogue::{CATALOGUE, Change, DELETED, LAST_ID, Stored, TENANT, TOKEN, commit, key, put, read_all},
        now, random,
        tokens::FIRST_ADMIN,
    },
    store::{Fold, Group, Partition, PartitionId, Store},
};

const BYTES_IN_COMMIT: usize = 16 << 20;
/// Each mends thousands of rows.
const MOST_ROUNDS_OF_MENDING: usize = 1000;
const MOST_LOSSES_TOLD: usize = 1000;

/// Which of a verified backup's tenants to restore.
pub struct Plan {
    names: Vec<Name>,
    replace: bool,
}

impl Plan {
    pub fn new(backup: &Summary, only: Option<Name>, replace: bool) -> anyhow::Result<Self> {
        let names: Vec<_> = backup.tenants.iter().map(|tenant| tenant.name.clone()).collect();
        if let Some(only) = &only {
            ensure!(names.contains(only), "the backup has no tenant `{only}`, but {}", listed(&names));
        }
        Ok(Self { names: only.map_or(names, |only| vec![only]), replace })
    }
}

fn listed<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

#[derive(Serialize)]
pub struct Restored {
    pub name: Name,
    pub suspended_because: String,
    /// Of a tenant that was salvaged.
    pub losses: Vec<String>,
}

pub fn restore(store: &Arc<dyn Store>, plan: &Plan, input: impl Read) -> anyhow::Result<Vec<Restored>> {
    let mut present = parts(store)?;
    let taken: Vec<_> = plan.names.iter().filter(|name| present.contains_key(*name)).collect();
    ensure!(
        plan.replace || taken.is_empty(),
        "the store has the tenant {} already: restore into an empty one, or give --replace to lose what it holds now",
        listed(taken)
    );
    let ids = reserve_partitions(store, &plan.names)?;
    let (file, header) = Reader::start(input)?;
    let loaded = load(store, &ids, file)?;
    ensure!(loaded.len() == ids.len(), "the backup has changed since it was verified");

    let (mut changes, mut replaced, mut restored) = (Vec::new(), Vec::new(), Vec::new());
    for mut part in loaded {
        let name = part.tenant.name.clone();
        part.tenant.id = ids[&name];
        restored.push(prepare(store, &mut part.tenant, &header).with_context(|| format!("the tenant `{name}`"))?);
        let old = present.remove(&name);
        changes.extend(token_changes(&part, old.as_ref())?);
        changes.extend([put(TENANT, name.as_bytes(), &part.tenant), (deleted(part.tenant.id).0, None)]);
        replaced.extend(old.map(|old| old.tenant.id));
    }
    commit(store, changes.into_iter().chain(replaced.into_iter().map(deleted)).collect())?;
    Ok(restored)
}

fn deleted(id: PartitionId) -> Change {
    put(DELETED, &id.to_be_bytes(), &id)
}

fn reserve_partitions(store: &Arc<dyn Store>, names: &[Name]) -> Result<BTreeMap<Name, PartitionId>> {
    let last: PartitionId =
        read_all(&Partition::recover(store.clone(), CATALOGUE)?, LAST_ID)?.pop().map_or(0, |id| id.1);
    let ids: BTreeMap<_, _> = names.iter().cloned().zip(last + 1..).collect();
    let changes = ids.values().copied().map(deleted).chain([put(LAST_ID, &[], &(last + ids.len() as u64))]);
    commit(store, changes.collect())?;
    Ok(ids)
}

fn persist(store: &Arc<dyn Store>, fold: Option<Fold>, groups: &[Group]) -> Result<()> {
    let Some(fold) = fold else { return Ok(()) };
    let (partition, position) = (fold.partition, fold.position);
    store.append(groups)?;
    store.fold(&[fold])?;
    store.trim(partition, position)
}

fn save(store: &Arc<dyn Store>, db: &mut Partition) -> Result<()> {
    persist(store, db.begin_fold(), &db.take_groups())?;
    db.end_fold();
    Ok(())
}

fn load(
    store: &Arc<dyn Store>,
    ids: &BTreeMap<Name, PartitionId>,
    file: Reader<impl Read>,
) -> anyhow::Result<Vec<Part>> {
    let (mut loaded, mut open) = (Vec::new(), None::<Partition>);
    file.read(|item| {
        match (item, &mut open) {
            (Item::Tenant(part), open) => {
                open.iter_mut().try_for_each(|db| save(store, db))?;
                *open = ids.get(&part.tenant.name).map(|id| Partition::recover(store.clone(), *id)).transpose()?;
                loaded.extend(open.is_some().then_some(*part));
            }
            (Item::Row(key, value), Some(db)) => {
                anyhow::ensure!(
                    store.shared().is_none() || key.len() <= crate::store::LONGEST_KEY,
                    "a row's key of {} bytes is too long for PostgreSQL",
                    key.len()
                );
                db.insert(key.into(), Bytes::copy_from_slice(value))?;
                if db.unfolded_bytes() >= BYTES_IN_COMMIT {
                    save(store, db)?;
                }
            }
            (Item::Row(..), None) => {}
        }
        Ok(())
    })?;
    open.iter_mut().try_for_each(|db| save(store, db))?;
    Ok(loaded)
}

/// Returns what is lost for good.
fn mend(store: &Arc<dyn Store>, db: &mut Partition) -> Result<Vec<String>> {
    let (mut losses, mut before) = (Vec::new(), Vec::new());
    for _ in 0..MOST_ROUNDS_OF_MENDING {
        let findings = check(db)?;
        if findings.listed == before {
            break;
        }
        findings.mend(db)?;
        save(store, db)?;
        for finding in findings.listed.iter().filter(|finding| finding.is_loss) {
            if losses.len() < MOST_LOSSES_TOLD && !losses.contains(&finding.text) {
                losses.push(finding.text.clone());
            }
        }
        before = findings.listed;
    }
    Ok(losses)
}

/// Gives a loaded tenant its new incarnation and suspends it. Opening its engine also shows that it can be served.
fn prepare(store: &Arc<dyn Store>, tenant: &mut Stored, header: &Header) -> Result<Restored> {
    let mut db = Partition::recover(store.clone(), tenant.id)?;
    let (origin, losses) = match &header.system {
        Some(system) => (format!("restored from a backup of `{system}` taken at {}", header.taken_at), Vec::new()),
        None => (format!("salvaged from a damaged store at {}", header.taken_at), mend(store, &mut db)?),
    };
    let why = format!("it was {origin}; look at what it would run and send, then `tidegate tenant resume` it");
    tenant.terms = Terms { suspended: true, suspended_because: Some(why.clone()), ..tenant.terms.clone() };
    let config = engine::Config {
        system: Name::DEFAULT_SYSTEM,
        tenant: tenant.name.clone(),
        limits: Arc::default(),
        terms: Arc::new(tenant.terms.clone()),
    };
    let notes = [&losses[..], &[format!("the tenant is suspended: {why}")]].concat();
    let mut engine = Engine::open_restored(db, config, now(), u128::from_le_bytes(random()), &notes)?;
    persist(store, engine.begin_fold()?, &engine.take_groups()?)?;
    Ok(Restored { name: tenant.name.clone(), suspended_because: why, losses })
}

/// A tenant that is put back over itself keeps the tokens that it has now, so that no revoked one returns. Any other
/// gets the backup's, and whoever was an admin here stays one.
fn token_changes(new: &Part, old: Option<&Part>) -> anyhow::Result<Vec<Change>> {
    if old.is_some_and(|old| old.tenant.created_at == new.tenant.created_at) {
        return Ok(Vec::new());
    }
    let mut changes = BTreeMap::new();
    for (hash, token) in &new.tokens {
        let mut token = token.clone();
        // That name is for the token in this system's own data folder or environment.
        if token.id == FIRST_ADMIN {
            token.id = hex::encode(random::<8>());
        }
        changes.extend([put(TOKEN, &hex::decode(hash)?, &token)]);
    }
    for (hash, token) in old.iter().flat_map(|old| &old.tokens) {
        let key = key(TOKEN, &hex::decode(hash)?);
        if token.rights.role == Role::Admin {
            changes.remove(&key);
        } else {
            changes.entry(key).or_insert(None);
        }
    }
    Ok(changes.into_iter().collect())
}
