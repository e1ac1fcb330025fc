//! A tenant's modules and their versions, and the check that a change leaves no waiting unit without its function.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use schemars::JsonSchema;
use serde::Serialize;

use super::{
    Engine, ROWS_AT_ONCE,
    journal::{decode, encode},
    keys::{self, Parts, Space},
};
use crate::{
    bundled,
    model::{
        Code, Error, Name, Principal, Result, Tid, Time,
        draft::check_offer,
        error::refuse,
        log::{Actor, Entry},
        module::{Digest, Module, ModuleChange, ModuleSettings, Modules, Variable, Version},
        signature::Function,
        text::count,
        unit::{Status, Unit},
    },
    store::{Key, after, damaged},
};

const MOST_MODULES: usize = 1000;
/// Those of a tenant's active versions stay in memory, where they take some twenty times their stored size.
const SIGNATURE_BYTES: usize = 4 << 20;
const ENV_BYTES: usize = 64 << 10;
const VERSIONS_SHOWN: u32 = 100;

/// The search for waiting units that a change would break.
#[derive(Default)]
pub struct Misfits {
    stage: usize,
    from: Key,
    count: u64,
    first: Option<(Tid, Error)>,
}

#[derive(Serialize, JsonSchema)]
pub struct ModuleView {
    name: Name,
    version: u32,
    active_version: u32,
    digest: String,
    reuse_instances: bool,
    env: BTreeMap<String, String>,
    /// Their names only.
    secrets: Vec<String>,
    functions: Vec<FunctionView>,
    versions: Vec<VersionView>,
}

#[derive(Serialize, JsonSchema)]
struct FunctionView {
    name: String,
    callable: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    signature: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    example: Option<serde_json::Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct VersionView {
    version: u32,
    digest: String,
    size: u64,
    uploaded_at: Time,
    uploaded_by: Principal,
}

fn settings_key(name: &Name) -> Key {
    Space::Module.key().raw(&**name)
}

fn version_key(space: Space, name: &Name, version: u32) -> Key {
    space.key().text(name).number(version.into())
}

/// What a new tenant has.
pub fn bundled() -> Arc<Modules> {
    Arc::new(Modules(
        bundled::ALL.iter().map(|bundled| (bundled.module.name.clone(), bundled.module.clone())).collect(),
    ))
}

impl Engine {
    pub(super) fn load_modules(&mut self) -> Result<()> {
        let mut modules = Modules::default();
        for (key, settings) in self.read_all_json::<ModuleSettings>(Space::Module)? {
            let name: Name = keys::name_at(&key, 0)?;
            let version = self
                .version(&name, settings.active_version)?
                .ok_or_else(|| damaged(format!("`{name}` lacks its active version")))?;
            modules.0.insert(name.clone(), Arc::new(Module { name, settings, version }));
        }
        for (name, module) in &bundled().0 {
            if modules.find(name).is_none() {
                modules.0.insert(name.clone(), module.clone());
            }
        }
        self.modules = Arc::new(modules);
        Ok(())
    }

    pub fn modules(&self) -> &Arc<Modules> {
        &self.modules
    }

    fn module(&self, name: &Name) -> Result<&Module> {
        match self.modules.0.get(name) {
            Some(module) => Ok(module),
            None => refuse!(NotFound, "there is no module `{name}`"),
        }
    }

    fn version(&self, name: &Name, number: u32) -> Result<Option<Arc<Version>>> {
        match bundled::find(name).filter(|_| number == bundled::VERSION) {
            Some(bundled) => Ok(Some(bundled.module.version.clone())),
            None => self.read(&version_key(Space::Version, name, number)),
        }
    }

    pub fn wasm(&self, name: &Name, version: u32) -> Result<Bytes> {
        match self.db.get(&version_key(Space::Wasm, name, version))? {
            Some(wasm) => Ok(wasm),
            None => refuse!(NotFound, "the module `{name}` has been removed"),
        }
    }

    /// What can be refused before the work of compiling.
    pub fn check_upload(&mut self, name: &Name, size: u64) -> Result<()> {
        match self.modules.find(name) {
            Some(other) if other.name != *name => {
                refuse!(AlreadyExists, "calls could not tell `{name}` from the module `{}`", other.name)
            }
            None if self.modules.0.len() >= MOST_MODULES + bundled::ALL.len() => {
                refuse!(TooLarge, "a tenant can have {MOST_MODULES} modules")
            }
            _ => self.check_quotas(0, size),
        }
    }

    /// Adds a version and activates it. Like the two commands below, it looks at the waiting units a stretch at a
    /// time, unless there are no `misfits` to fill: it returns `false` to be called again.
    pub fn upload(
        &mut self,
        name: &Name,
        wasm: &Bytes,
        digest: Digest,
        functions: &[Function],
        misfits: Option<&mut Misfits>,
        actor: &Actor,
    ) -> Result<bool> {
        self.check_upload(name, wasm.len() as u64)?;
        let mut settings = self.modules.0.get(name).map(|module| module.settings.clone()).unwrap_or_default();
        let number = settings.latest_version + 1;
        (settings.latest_version, settings.active_version) = (number, number);
        let (size, uploaded_by) = (wasm.len() as u64, actor.principal.clone());
        let version =
            Arc::new(Version { number, digest, size, uploaded_at: self.now, uploaded_by, functions: functions.into() });
        if !self.install(name, Some(Module { name: name.clone(), settings, version: version.clone() }), misfits)? {
            return Ok(false);
        }
        self.write(version_key(Space::Version, name, number), &version)?;
        self.db.insert(version_key(Space::Wasm, name, number), wasm.clone())?;
        self.audit(actor, "upload", format!("uploaded version {number} of the module {name}"), Entry::default())
            .map(|()| true)
    }

    pub fn change_module(
        &mut self,
        name: &Name,
        change: &ModuleChange,
        misfits: Option<&mut Misfits>,
        actor: &Actor,
    ) -> Result<bool> {
        let mut module = self.module(name)?.clone();
        if let Some(number) = change.active_version {
            let latest = module.settings.latest_version;
            let missing =
                || Code::NotFound.because(format!("`{name}` has no version {number}; its latest is {latest}"));
            (module.version, module.settings.active_version) =
                (self.version(name, number)?.ok_or_else(missing)?, number);
        }
        module.settings.reuse_instances = change.reuse_instances.unwrap_or(module.settings.reuse_instances);
        let env = &mut module.settings.env;
        for (secret, (variable, value)) in
            change.env.iter().map(|entry| (false, entry)).chain(change.secrets.iter().map(|entry| (true, entry)))
        {
            if variable.is_empty() || variable.contains(['=', '\0']) {
                refuse!(BadRequest, "{variable:?} is no name for an environment variable");
            }
            match value.clone() {
                Some(value) => env.insert(variable.clone(), Variable { value, secret }),
                None => env.remove(variable),
            };
        }
        if env.iter().map(|(name, variable)| name.len() + variable.value.len()).sum::<usize>() > ENV_BYTES {
            refuse!(TooLarge, "a module's `env` and `secrets` can hold {ENV_BYTES} bytes");
        }
        let done = match change.active_version {
            Some(number) => format!("activated version {number} of the module {name}"),
            None => format!("changed the settings of the module {name}"),
        };
        Ok(self.install(name, Some(module), misfits)?
            && self.audit(actor, "configure", done, Entry::default()).map(|()| true)?)
    }

    pub fn remove_module(&mut self, name: &Name, misfits: Option<&mut Misfits>, actor: &Actor) -> Result<bool> {
        let latest = self.module(name)?.settings.latest_version;
        let underneath = bundled::find(name).map(|bundled| (*bundled.module).clone());
        if underneath.is_some() && latest == bundled::VERSION {
            refuse!(WrongState, "the module `{name}` is part of Tidegate and cannot be removed");
        }
        if !self.install(name, underneath, misfits)? {
            return Ok(false);
        }
        for number in 1..=latest {
            self.db.delete(version_key(Space::Version, name, number))?;
            self.db.delete(version_key(Space::Wasm, name, number))?;
        }
        self.audit(actor, "delete", format!("removed the module {name}"), Entry::default()).map(|()| true)
    }

    fn install(&mut self, name: &Name, module: Option<Module>, misfits: Option<&mut Misfits>) -> Result<bool> {
        let changed = self.modules.with(name, module);
        if changed.0.values().map(|module| encode(&module.version.functions).len()).sum::<usize>() > SIGNATURE_BYTES {
            refuse!(TooLarge, "the signatures of a tenant's modules can come to {SIGNATURE_BYTES} bytes");
        }
        let functions = |modules: &Modules| modules.0.get(name).map(|module| module.version.clone());
        let may_break = functions(&self.modules)
            .is_some_and(|old| functions(&changed).is_none_or(|new| new.functions != old.functions));
        if let Some(misfits) = misfits.filter(|_| may_break) {
            if !self.find_misfits(name, &changed, misfits)? {
                return Ok(false);
            }
            if let Some((tid, error)) = &misfits.first {
                let units = count(misfits.count, "waiting unit");
                refuse!(
                    InUse,
                    "{units} would no longer fit, such as `{tid}` ({error}): let them finish, or use `force`"
                );
            }
        }
        match changed.0.get(name) {
            Some(module) => self.write_json(settings_key(name), &module.settings)?,
            None => self.db.delete(settings_key(name))?,
        }
        self.modules = Arc::new(changed);
        Ok(true)
    }

    /// Queued units come last, in the order of their commits, so that none slips in before the change.
    fn find_misfits(&self, name: &Name, changed: &Modules, misfits: &mut Misfits) -> Result<bool> {
        while let Some(status) = Status::WAITING.get(misfits.stage) {
            let rows = self.db.rows(&keys::with_status(*status), &misfits.from, ROWS_AT_ONCE)?;
            for (key, _) in &rows {
                let unit = self.unit(keys::number_at(key, 0))?;
                if let Some(error) = self.misfit(&unit, name, changed)? {
                    misfits.count += 1;
                    misfits.first.get_or_insert((unit.tid, error));
                }
            }
            if let Some((last, _)) = rows.get(ROWS_AT_ONCE - 1) {
                misfits.from = after(last);
                return Ok(false);
            }
            (misfits.stage, misfits.from) = (misfits.stage + 1, Key::new());
        }
        Ok(true)
    }

    /// Why a unit that fits the modules now would not fit the `changed` ones.
    fn misfit(&self, unit: &Unit, name: &Name, changed: &Modules) -> Result<Option<Error>> {
        let limits = &self.config.limits;
        let is_touched = |function: &str| {
            self.modules.resolve(function).is_ok_and(|old| {
                old.module.name == *name && changed.resolve(function).map_or(true, |new| new.signature != old.signature)
            })
        };
        for stored in unit.calls.iter().filter(|call| unit.legs[0].route.is_none() && is_touched(&call.function)) {
            for call in self.calls(std::slice::from_ref(stored))? {
                if let (Ok(()), Err(error)) = (self.modules.check(&call, limits), changed.check(&call, limits)) {
                    return Ok(Some(error));
                }
            }
        }
        let reply = unit.reply_to.as_ref().filter(|reply| !unit.replied && is_touched(&reply.function));
        Ok(reply.and_then(|reply| check_offer(&reply.function, &["tid", "results"], changed).err()))
    }

    pub fn module_view(&self, name: &Name) -> Result<ModuleView> {
        let Module { settings, version, .. } = self.module(name)?;
        let function_view = |function: &Function| FunctionView {
            name: function.path(),
            callable: function.signature.is_ok(),
            signature: function.signature.as_ref().ok().map(ToString::to_string),
            example: function.signature.as_ref().ok().map(|signature| signature.example()),
            reason: function.signature.as_ref().err().cloned(),
        };
        let first = version_key(Space::Version, name, settings.latest_version.saturating_sub(VERSIONS_SHOWN - 1));
        let versions =
            self.db.rows(&Space::Version.key().text(name), &first, VERSIONS_SHOWN as usize)?.into_iter().map(
                |(_, version)| {
                    let Version { number, digest, size, uploaded_at, uploaded_by, .. } = decode(&version)?;
                    Ok(VersionView { version: number, digest: hex::encode(digest), size, uploaded_at, uploaded_by })
                },
            );
        let variables = |secret| settings.env.iter().filter(move |(_, variable)| variable.secret == secret);
        Ok(ModuleView {
            name: name.clone(),
            version: version.number,
            active_version: version.number,
            digest: hex::encode(version.digest),
            reuse_instances: settings.reuse_instances,
            env: variables(false).map(|(name, variable)| (name.clone(), variable.value.clone())).collect(),
            secrets: variables(true).map(|(name, _)| name.clone()).collect(),
            functions: version.functions.iter().map(function_view).collect(),
            versions: versions.collect::<Result<_>>()?,
        })
    }

    /// Those that the tenant has uploaded.
    pub fn list_modules(&self) -> Result<Vec<ModuleView>> {
        let uploaded = self.modules.0.values().filter(|module| module.settings.latest_version != bundled::VERSION);
        uploaded.map(|module| self.module_view(&module.name)).collect()
    }
}
