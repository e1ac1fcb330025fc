//! Tenants and tokens, in a partition of their own. They change rarely, so each change is its own commit.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Node, Tenant, now, without_panic};
use crate::{
    model::{
        Name, Principal, Result, Time,
        access::{Rights, Role, Token},
        error::refuse,
        settings::patched,
        tenant::Terms,
    },
    store::{Key, Partition, PartitionId, Store, damaged},
};

const CATALOGUE: PartitionId = 0;

/// Key spaces.
const TENANT: u8 = 0;
pub const TOKEN: u8 = 1;
/// A deleted tenant's partition, until it has surely been erased.
const DELETED: u8 = 2;
const LAST_ID: u8 = 3;

pub type TokenHash = [u8; 32];

#[derive(Default)]
pub struct Catalogue {
    tenants: BTreeMap<Name, (Arc<Tenant>, Time)>,
    pub tokens: HashMap<TokenHash, Arc<Token>>,
    last_id: PartitionId,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    id: PartitionId,
    name: Name,
    created_at: Time,
    terms: Terms,
}

#[derive(Serialize)]
pub struct TenantView {
    name: Name,
    created_at: Time,
    #[serde(flatten)]
    terms: Terms,
}

/// A row to write, or with `None` to delete.
pub type Change = (Key, Option<Vec<u8>>);

pub fn key(space: u8, rest: &[u8]) -> Key {
    [&[space], rest].concat().into()
}

pub fn put(space: u8, rest: &[u8], record: &impl Serialize) -> Change {
    (key(space, rest), Some(serde_json::to_vec(record).expect("every map key is text")))
}

fn read_all<T: DeserializeOwned>(db: &Partition, space: u8) -> Result<Vec<(Key, T)>> {
    let decode = |(key, value): (Key, bytes::Bytes)| Ok((key, serde_json::from_slice(&value).map_err(damaged)?));
    db.rows(&[space], &[], usize::MAX)?.into_iter().map(decode).collect()
}

fn commit(store: &Arc<dyn Store>, changes: Vec<Change>) -> Result<()> {
    let mut db = Partition::recover(store.clone(), CATALOGUE)?;
    for (key, value) in changes {
        match value {
            Some(value) => db.put(key, value.into())?,
            None => db.delete(key)?,
        }
    }
    let Some(fold) = db.begin_fold() else { return Ok(()) };
    store.append(&db.take_groups())?;
    let position = fold.position;
    store.fold(&[fold])?;
    store.trim(CATALOGUE, position)
}

impl Node {
    pub(super) fn load_catalogue(&self, store: &Arc<dyn Store>) -> Result<()> {
        let db = Partition::recover(store.clone(), CATALOGUE)?;
        let mut loaded =
            Catalogue { last_id: read_all(&db, LAST_ID)?.pop().map_or(0, |(_, id)| id), ..Catalogue::default() };
        for (key, token) in read_all(&db, TOKEN)? {
            loaded.tokens.insert(key[1..].try_into().map_err(damaged)?, token);
        }
        for (_, Stored { id, name, created_at, terms }) in read_all(&db, TENANT)? {
            // Requests under way hold the tenant that was there before the store was reopened.
            let known = self
                .tenant(&name)
                .ok()
                .filter(|tenant| tenant.id == id)
                .inspect(|tenant| tenant.set_terms(terms.clone()));
            let tenant = known.unwrap_or_else(|| Tenant::new(self.services.clone(), id, name.clone(), terms));
            loaded.tenants.insert(name, (tenant, created_at));
        }
        for (key, id) in read_all(&db, DELETED)? {
            store.erase(id)?;
            self.services.sandbox.forget_tenant(id);
            commit(store, vec![(key, None)])?;
        }
        *self.catalogue.write() = loaded;
        self.tenants().iter().try_for_each(|tenant| tenant.open(store))
    }

    /// The caller holds the catalogue's turn, and changes what is in memory afterwards without awaiting anything.
    pub(super) fn commit(&self, changes: Vec<Change>) -> Result<()> {
        self.on_store(|store| commit(store, changes))
    }

    fn on_store(&self, work: impl FnOnce(&Arc<dyn Store>) -> Result<()>) -> Result<()> {
        let store = self.services.store()?;
        tokio::task::block_in_place(|| without_panic(|| work(&store))).inspect_err(|error| self.services.fail(error))
    }

    pub fn tenant(&self, name: &str) -> Result<Arc<Tenant>> {
        match self.catalogue.read().tenants.get(name) {
            Some((tenant, _)) => Ok(tenant.clone()),
            None => refuse!(NotFound, "there is no tenant `{name}`"),
        }
    }

    pub fn tenants(&self) -> Vec<Arc<Tenant>> {
        self.catalogue.read().tenants.values().map(|(tenant, _)| tenant.clone()).collect()
    }

    pub fn tenant_view(&self, tenant: &Tenant) -> TenantView {
        let created_at = self.catalogue.read().tenants.get(&tenant.name).map_or(Time(0), |(_, created_at)| *created_at);
        TenantView { name: tenant.name.clone(), created_at, terms: (*tenant.terms()).clone() }
    }

    /// Returns an owner's token, but for the tenant `default`, which starts with the admin's alone.
    pub async fn create_tenant(&self, name: &Name, terms: Terms) -> Result<Option<String>> {
        terms.check()?;
        let _turn = self.catalogue_turn.lock().await;
        if self.tenant(name).is_ok() {
            refuse!(AlreadyExists, "the tenant `{name}` exists");
        }
        let stored = Stored { id: self.catalogue.read().last_id + 1, name: name.clone(), created_at: now(), terms };
        let owner = (*name != Name::DEFAULT_TENANT)
            .then(|| super::tokens::Minted::new(name, Rights::new(Principal::OWNER, Role::Owner)));
        let changes = [put(TENANT, name.as_bytes(), &stored), put(LAST_ID, &[], &stored.id)];
        self.commit(changes.into_iter().chain(owner.iter().map(|owner| owner.change())).collect())?;
        let tenant = Tenant::new(self.services.clone(), stored.id, stored.name, stored.terms);
        self.on_store(|store| tenant.open(store))?;
        let mut catalogue = self.catalogue.write();
        catalogue.last_id = stored.id;
        catalogue.tenants.insert(name.clone(), (tenant, stored.created_at));
        Ok(owner.map(|owner| owner.enter(&mut catalogue)))
    }

    pub async fn change_tenant(&self, name: &Name, json: &[u8]) -> Result<Arc<Tenant>> {
        let _turn = self.catalogue_turn.lock().await;
        let tenant = self.tenant(name)?;
        let TenantView { name, created_at, terms } = self.tenant_view(&tenant);
        let stored = Stored { id: tenant.id, name, created_at, terms: patched(&terms, json)? };
        stored.terms.check()?;
        self.commit(vec![put(TENANT, stored.name.as_bytes(), &stored)])?;
        tenant.set_terms(stored.terms);
        Ok(tenant)
    }

    /// With its tokens and all its data.
    pub async fn delete_tenant(&self, name: &Name) -> Result<()> {
        if *name == Name::DEFAULT_TENANT {
            refuse!(WrongState, "the tenant `default` is the admin's and cannot be deleted");
        }
        let turns = (self.catalogue_turn.lock().await, self.services.checkpoints.turn.lock().await);
        let tenant = self.tenant(name)?;
        let tokens: Vec<_> = self
            .catalogue
            .read()
            .tokens
            .iter()
            .filter(|(_, token)| token.tenant == *name)
            .map(|(hash, _)| *hash)
            .collect();
        let changes = [(key(TENANT, name.as_bytes()), None), put(DELETED, &tenant.id.to_be_bytes(), &tenant.id)];
        self.commit(changes.into_iter().chain(tokens.iter().map(|hash| (key(TOKEN, hash), None))).collect())?;
        {
            let mut catalogue = self.catalogue.write();
            catalogue.tenants.remove(name);
            catalogue.tokens.retain(|_, token| token.tenant != *name);
        }
        tenant.close();
        drop(turns);
        self.services.sandbox.forget_tenant(tenant.id);
        // A group that was on its way to the journal may still land, so the next start erases it once more.
        self.on_store(|store| store.erase(tenant.id))
    }
}
