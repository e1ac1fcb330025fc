//! A tenant's modules, and how a name such as `flights.create-flight` finds its function.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Code, Name, Principal, Result, Time, arguments,
    call::Call,
    error::refuse,
    limits::Limits,
    names::{find_name, same_letters},
    signature::{Function, Signature},
    text::shorten,
};

pub type Digest = [u8; 32];

/// One upload. It never changes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Version {
    pub number: u32,
    /// SHA-256 of the uploaded bytes.
    pub digest: Digest,
    pub size: u64,
    pub uploaded_at: Time,
    pub uploaded_by: Principal,
    pub functions: Vec<Function>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ModuleSettings {
    pub active_version: u32,
    pub latest_version: u32,
    pub reuse_instances: bool,
    pub env: BTreeMap<String, Variable>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variable {
    pub value: String,
    pub secret: bool,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModuleChange {
    pub active_version: Option<u32>,
    pub reuse_instances: Option<bool>,
    /// `null` removes a variable; those not named stay.
    #[serde(default)]
    pub env: BTreeMap<String, Option<String>>,
    /// Like `env`, but never shown again.
    #[serde(default)]
    pub secrets: BTreeMap<String, Option<String>>,
}

/// A module with its active version.
#[derive(Clone, Debug)]
pub struct Module {
    pub name: Name,
    pub settings: ModuleSettings,
    pub version: Arc<Version>,
}

/// Never changed in place, so that calls are checked and run against it without a lock.
#[derive(Clone, Debug, Default)]
pub struct Modules(pub BTreeMap<Name, Arc<Module>>);

pub struct Target<'a> {
    pub module: &'a Arc<Module>,
    /// Among the version's functions.
    pub index: usize,
    pub signature: &'a Signature,
}

impl Target<'_> {
    pub fn function(&self) -> &Function {
        &self.module.version.functions[self.index]
    }
}

impl Modules {
    pub fn find(&self, name: &str) -> Option<&Arc<Module>> {
        self.0.get(name).or_else(|| self.0.values().find(|module| same_letters(&module.name, name)))
    }

    pub fn resolve(&self, function: &str) -> Result<Target<'_>> {
        let Some((module_name, path)) = function.split_once('.') else {
            refuse!(UnknownFunction, "`{function}` names no function: write module.function");
        };
        let Some(module) = self.find(module_name) else {
            refuse!(UnknownFunction, "there is no module `{module_name}` for `{function}`: upload it first");
        };
        let index = module.find(path)?;
        match &module.version.functions[index].signature {
            Ok(signature) => Ok(Target { module, index, signature }),
            Err(reason) => refuse!(NotCallable, "`{function}` is not callable: {reason}"),
        }
    }

    pub fn check(&self, call: &Call, limits: &Limits) -> Result<()> {
        let target = self.resolve(&call.function)?;
        arguments::decode(target.signature, call, limits).map(drop).map_err(|error| error.at(&call.function))
    }

    /// With `module` in the place of the one called `name`.
    pub fn with(&self, name: &Name, module: Option<Module>) -> Self {
        let mut changed = self.clone();
        match module {
            Some(module) => changed.0.insert(name.clone(), Arc::new(module)),
            None => changed.0.remove(name),
        };
        changed
    }
}

impl Module {
    fn find(&self, path: &str) -> Result<usize> {
        let functions = &self.version.functions;
        let (interface, name) = path.split_once('.').map_or((None, path), |(interface, name)| (Some(interface), name));
        let among = |belongs: &dyn Fn(&Function) -> bool| {
            let members = || functions.iter().enumerate().filter(|(_, function)| belongs(function));
            let (index, found) = members().nth(find_name(members().map(|(_, function)| &*function.name), name)?)?;
            Some((index, members().filter(|(_, function)| function.name == found.name).count()))
        };
        let found = match interface {
            Some(given) => among(&|function| function.interface().is_some_and(|own| same_letters(own, given))),
            None => among(&|function| function.export.is_none()).or_else(|| among(&|_| true)),
        };
        let list = |wanted: &dyn Fn(&&Function) -> bool| {
            let paths: Vec<_> = functions.iter().filter(wanted).map(Function::path).collect();
            shorten(&paths.join(", "), 500).into_owned()
        };
        let module = &self.name;
        Err(Code::UnknownFunction.because(match found {
            Some((index, 1)) => return Ok(index),
            Some(_) => {
                format!(
                    "`{module}.{path}` is ambiguous; name one of: {}",
                    list(&|other| same_letters(&other.name, name))
                )
            }
            None => format!("the module `{module}` has no function `{path}`; it has: {}", list(&|_| true)),
        }))
    }
}
