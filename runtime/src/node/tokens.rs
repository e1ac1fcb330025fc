//! Bearer tokens: 256 random bits each, of which only a hash is stored.

use std::{fs, io::Write, sync::Arc};

use anyhow::{Context, ensure};
use sha2::{Digest, Sha256};

use super::{
    Node, Tenant,
    catalogue::{Catalogue, Change, TOKEN, TokenHash, key, put},
    now, random,
};
use crate::model::{
    Name, Principal, Result,
    access::{Rights, Role, Token},
    error::refuse,
    tenant::Terms,
};

pub const ADMIN_TOKEN_FILE: &str = "admin.token";
/// The id of the token that the first start makes, or that the environment gives.
pub(super) const FIRST_ADMIN: &str = "admin";
const MOST_TOKENS: usize = 10_000;
const LONGEST_RIGHTS: usize = 16 << 10;

fn hash(secret: &str) -> TokenHash {
    Sha256::digest(secret).into()
}

/// A token whose secret is still known.
pub struct Minted {
    secret: String,
    token: Arc<Token>,
}

impl Minted {
    pub fn new(tenant: &Name, rights: Rights) -> Self {
        let token = Token { id: hex::encode(random::<8>()), tenant: tenant.clone(), rights, created_at: now() };
        Self { secret: format!("tg_{}", hex::encode(random::<32>())), token: Arc::new(token) }
    }

    pub fn change(&self) -> Change {
        put(TOKEN, &hash(&self.secret), &self.token)
    }

    /// Makes it valid, and returns its secret.
    pub fn enter(self, catalogue: &mut Catalogue) -> String {
        catalogue.tokens.insert(hash(&self.secret), self.token);
        self.secret
    }
}

impl Node {
    /// Makes the tenant `default` and the admin's token. A token that is `given` replaces the one there was.
    /// In a cluster only the first node makes one, and only it has the file.
    pub(super) async fn bootstrap(&self, given: Option<String>) -> anyhow::Result<()> {
        let _turn = self.catalogue_turn().await?;
        if self.tenant(&Name::DEFAULT_TENANT).is_err() {
            self.add_tenant(&Name::DEFAULT_TENANT, Terms::unlimited())?;
        }
        let old = self.find_token(&Name::DEFAULT_TENANT, FIRST_ADMIN).map(|(hash, _)| hash);
        if old.is_some() && given.as_deref().is_none_or(|given| Some(hash(given)) == old) {
            return Ok(());
        }
        let mut admin = Minted::new(&Name::DEFAULT_TENANT, Rights::new(Principal::ADMIN, Role::Admin));
        Arc::make_mut(&mut admin.token).id = FIRST_ADMIN.into();
        let data = &self.services.config.data;
        let path = data.join(ADMIN_TOKEN_FILE);
        if let Some(given) = given {
            ensure!(
                !given.is_empty() && given.bytes().all(|byte| byte.is_ascii_graphic()),
                "TIDEGATE_ADMIN_TOKEN must be printable ASCII without spaces"
            );
            admin.secret = given;
            fs::remove_file(path).ok();
        } else {
            // Durable before the store knows the token, so that no crash leaves one that nobody has.
            let write = || -> std::io::Result<()> {
                let mut file = tempfile::NamedTempFile::new_in(data)?;
                writeln!(file, "{}", admin.secret)?;
                file.persist(&path)?.sync_all()?;
                fs::File::open(data)?.sync_all()
            };
            write().with_context(|| format!("cannot write {}", path.display()))?;
        }
        self.commit(old.iter().map(|old| (key(TOKEN, old), None)).chain([admin.change()]).collect())?;
        let mut catalogue = self.catalogue.write();
        catalogue.tokens.retain(|hash, _| Some(*hash) != old);
        admin.enter(&mut catalogue);
        Ok(())
    }

    pub fn authenticate(&self, secret: &str) -> Option<Arc<Token>> {
        self.catalogue.read().tokens.get(&hash(secret)).cloned()
    }

    pub fn find_token(&self, tenant: &Name, id: &str) -> Option<(TokenHash, Arc<Token>)> {
        let catalogue = self.catalogue.read();
        catalogue
            .tokens
            .iter()
            .find(|(_, token)| token.tenant == *tenant && token.id == id)
            .map(|(hash, token)| (*hash, token.clone()))
    }

    pub fn tokens(&self, tenant: &Name) -> Vec<Arc<Token>> {
        let mut tokens: Vec<_> =
            self.catalogue.read().tokens.values().filter(|token| token.tenant == *tenant).cloned().collect();
        tokens.sort_by(|one, other| (one.created_at, &one.id).cmp(&(other.created_at, &other.id)));
        tokens
    }

    /// Returns the token and its secret.
    pub async fn create_token(&self, owner: &Arc<Tenant>, rights: Rights, by: Role) -> Result<(Arc<Token>, String)> {
        let tenant = &owner.name;
        match rights.role {
            Role::Admin if by != Role::Admin => refuse!(Forbidden, "only an admin can make an admin's token"),
            Role::Admin if *tenant != Name::DEFAULT_TENANT => {
                refuse!(BadRequest, "an admin's token belongs to the tenant `default`")
            }
            role if role != Role::Caller && rights.is_limited() => {
                refuse!(BadRequest, "only a caller's token can be limited")
            }
            _ => {}
        }
        let _turn = self.catalogue_turn().await?;
        if self.tenant(tenant)?.id != owner.id {
            refuse!(NotFound, "the tenant `{tenant}` has been deleted");
        }
        let minted = Minted::new(tenant, rights);
        let change = minted.change();
        if self.tokens(tenant).len() >= MOST_TOKENS
            || change.1.as_ref().is_some_and(|record| record.len() > LONGEST_RIGHTS)
        {
            refuse!(TooLarge, "a tenant can have {MOST_TOKENS} tokens, each with {LONGEST_RIGHTS} bytes of patterns");
        }
        self.commit(vec![change])?;
        Ok((minted.token.clone(), minted.enter(&mut self.catalogue.write())))
    }

    pub async fn revoke_token(&self, tenant: &Name, id: &str, by: Role) -> Result<Arc<Token>> {
        let _turn = self.catalogue_turn().await?;
        let Some((hash, token)) = self.find_token(tenant, id) else {
            refuse!(NotFound, "there is no token with the id `{id}`")
        };
        match token.rights.role {
            Role::Admin if by != Role::Admin => refuse!(Forbidden, "only an admin can revoke an admin's token"),
            Role::Admin if self.tokens(tenant).iter().filter(|other| other.rights.role == Role::Admin).count() == 1 => {
                refuse!(WrongState, "this is the last admin's token: make another first")
            }
            _ => {}
        }
        self.commit(vec![(key(TOKEN, &hash), None)])?;
        self.catalogue.write().tokens.remove(&hash);
        Ok(token)
    }
}
