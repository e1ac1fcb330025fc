//! Tenants and tokens, in a partition of their own. They change rarely, so each change is its own commit.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Node, Tenant, now, without_panic};
use crate::{
    model::{
        Code, Name, Principal, Result, Time,
        access::{Rights, Role, Token},
        error::refuse,
        settings::patched,
        tenant::Terms,
    },
    store::{Key, Partition, PartitionId, Position, Store, damaged},
};

pub(super) const CATALOGUE: PartitionId = 0;

/// Key spaces.
pub(super) const TENANT: u8 = 0;
pub const TOKEN: u8 = 1;
/// A deleted tenant's partition, until it has surely been erased.
pub(super) const DELETED: u8 = 2;
pub(super) const LAST_ID: u8 = 3;

pub type TokenHash = [u8; 32];

#[derive(Default)]
pub struct Catalogue {
    tenants: BTreeMap<Name, (Arc<Tenant>, Time)>,
    pub tokens: HashMap<TokenHash, Arc<Token>>,
    last_id: PartitionId,
    /// In a cluster, the partitions that are still to be erased.
    deleted: Vec<PartitionId>,
    /// Of the last change that it shows, once it has been read from the store that is open now.
    pub position: Option<Position>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Stored {
    pub id: PartitionId,
    pub name: Name,
    pub created_at: Time,
    pub terms: Terms,
}

#[derive(Serialize, JsonSchema)]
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

pub(super) fn read_all<T: DeserializeOwned>(db: &Partition, space: u8) -> Result<Vec<(Key, T)>> {
    let decode = |(key, value): (Key, bytes::Bytes)| Ok((key, serde_json::from_slice(&value).map_err(damaged)?));
    db.rows(&[space], &[], usize::MAX)?.into_iter().map(decode).collect()
}

pub(super) fn commit(store: &Arc<dyn Store>, changes: Vec<Change>) -> Result<Position> {
    let mut db = Partition::recover(store.clone(), CATALOGUE)?;
    for (key, value) in changes {
        match value {
            Some(value) => db.put(key, value.into())?,
            None => db.delete(key)?,
        }
    }
    let Some(fold) = db.begin_fold() else { return Ok(db.position()) };
    store.append(&db.take_groups())?;
    let position = fold.position;
    store.fold(&[fold])?;
    store.trim(CATALOGUE, position).map(|()| position)
}

impl Node {
    pub(super) fn load_catalogue(&self, store: &Arc<dyn Store>) -> Result<()> {
        let db = Partition::recover(store.clone(), CATALOGUE)?;
        let last_id = read_all(&db, LAST_ID)?.pop().map_or(0, |(_, id)| id);
        let mut loaded = Catalogue { last_id, position: Some(db.position()), ..Catalogue::default() };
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
        if self.is_in_cluster() {
            loaded.deleted = read_all(&db, DELETED)?.into_iter().map(|(_, id)| id).collect();
            self.replace_catalogue(loaded);
            return Ok(());
        }
        for (key, id) in read_all(&db, DELETED)?.into_iter().filter(|_| !self.services.disk.is_full()) {
            store.erase(id)?;
            self.services.sandbox.forget_tenant(id);
            commit(store, vec![(key, None)])?;
        }
        *self.catalogue.write() = loaded;
        self.tenants().iter().try_for_each(|tenant| match tenant.open(store) {
            // A damaged row keeps only its own tenant closed. Damage to the journal concerns the whole store.
            Err(error) if error.code == Code::Damaged && Partition::recover(store.clone(), tenant.id).is_ok() => {
                tenant.report(&error);
                Ok(())
            }
            outcome => outcome,
        })
    }

    /// Closes the tenants that another node has deleted.
    fn replace_catalogue(&self, loaded: Catalogue) {
        let before = std::mem::replace(&mut *self.catalogue.write(), loaded);
        for (name, (tenant, _)) in before.tenants {
            if !self.tenant(&name).is_ok_and(|now| now.id == tenant.id) {
                tenant.abandon();
                self.services.sandbox.forget_tenant(tenant.id);
            }
        }
    }

    /// Puts a closed one in the place of a tenant that has been abandoned. The caller holds this node's turn.
    pub(super) fn renew_tenant(&self, old: &Tenant) {
        if let Some((tenant, _)) = self.catalogue.write().tenants.get_mut(&old.name).filter(|(now, _)| now.id == old.id)
        {
            *tenant = Tenant::new(self.services.clone(), old.id, old.name.clone(), (*tenant.terms()).clone());
        }
    }

    pub(super) fn deleted_tenants(&self) -> Vec<PartitionId> {
        self.catalogue.read().deleted.clone()
    }

    pub(super) async fn forget_deleted_tenant(&self, id: PartitionId) -> Result<()> {
        let _turn = self.catalogue_turn().await?;
        self.commit(vec![(key(DELETED, &id.to_be_bytes()), None)])?;
        self.catalogue.write().deleted.retain(|deleted| *deleted != id);
        Ok(())
    }

    /// The caller holds the catalogue's turn, and changes what is in memory afterwards without awaiting anything.
    pub(super) fn commit(&self, changes: Vec<Change>) -> Result<()> {
        let position = self.on_store(|store| commit(store, changes))?;
        self.catalogue.write().position = Some(position);
        Ok(())
    }

    pub(super) fn on_store<T>(&self, work: impl FnOnce(&Arc<dyn Store>) -> Result<T>) -> Result<T> {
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
    pub async fn create_tenant(self: &Arc<Self>, name: &Name, terms: Terms) -> Result<Option<String>> {
        terms.check()?;
        let token = self.catalogue_turn().await.and_then(|_turn| self.add_tenant(name, terms))?;
        self.settle().await;
        Ok(token)
    }

    /// The caller holds the catalogue's turn.
    pub(super) fn add_tenant(&self, name: &Name, terms: Terms) -> Result<Option<String>> {
        if self.tenant(name).is_ok() {
            refuse!(AlreadyExists, "the tenant `{name}` exists");
        }
        let stored = Stored { id: self.catalogue.read().last_id + 1, name: name.clone(), created_at: now(), terms };
        let owner = (*name != Name::DEFAULT_TENANT)
            .then(|| super::tokens::Minted::new(name, Rights::new(Principal::OWNER, Role::Owner)));
        let changes = [put(TENANT, name.as_bytes(), &stored), put(LAST_ID, &[], &stored.id)];
        self.commit(changes.into_iter().chain(owner.iter().map(|owner| owner.change())).collect())?;
        let tenant = Tenant::new(self.services.clone(), stored.id, stored.name, stored.terms);
        if tenant.is_here() {
            self.on_store(|store| tenant.open(store))?;
        }
        let mut catalogue = self.catalogue.write();
        catalogue.last_id = stored.id;
        catalogue.tenants.insert(name.clone(), (tenant, stored.created_at));
        Ok(owner.map(|owner| owner.enter(&mut catalogue)))
    }

    pub async fn change_tenant(&self, name: &Name, json: &[u8]) -> Result<Arc<Tenant>> {
        let _turn = self.catalogue_turn().await?;
        let tenant = self.tenant(name)?;
        let TenantView { name, created_at, terms } = self.tenant_view(&tenant);
        let mut stored = Stored { id: tenant.id, name, created_at, terms: patched(&terms, json)? };
        stored.terms.suspended_because.take_if(|_| !stored.terms.suspended);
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
        let turns = (self.catalogue_turn().await?, self.services.checkpoints.turn.lock().await);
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
            catalogue.deleted.extend(self.is_in_cluster().then_some(tenant.id));
        }
        tenant.abandon();
        drop(turns);
        self.services.sandbox.forget_tenant(tenant.id);
        if self.is_in_cluster() {
            // The node that has it erases it.
            return Ok(());
        }
        // A group that was on its way to the journal may still land, so the next start erases it once more.
        self.on_store(|store| store.erase(tenant.id))
    }
}
