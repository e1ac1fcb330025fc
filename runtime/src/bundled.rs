//! The modules that ship inside the binary. Every tenant has each of them as its version 0.

use std::sync::{Arc, LazyLock};

use sha2::{Digest, Sha256};

use crate::model::{
    Principal, Time,
    module::{Module, ModuleSettings, Version},
};

pub const VERSION: u32 = 0;

pub struct Bundled {
    pub module: Arc<Module>,
    pub wasm: &'static [u8],
}

macro_rules! bundled {
    ($name:literal) => {
        Bundled::new(
            $name,
            include_bytes!(concat!("../bundled/", $name, ".wasm")),
            include_bytes!(concat!("../bundled/", $name, ".functions")),
            include_bytes!(concat!("../bundled/", $name, ".stamp")),
        )
    };
}

pub static ALL: LazyLock<[Bundled; 2]> = LazyLock::new(|| [bundled!("idoc"), bundled!("xslt")]);

pub fn find(name: &str) -> Option<&'static Bundled> {
    ALL.iter().find(|bundled| &*bundled.module.name == name)
}

impl Bundled {
    /// The stamp holds a hash of the module, so a server that never calls it never has to page it in.
    fn new(name: &str, wasm: &'static [u8], functions: &[u8], stamp: &[u8]) -> Self {
        let version = Version {
            number: VERSION,
            digest: Sha256::digest(stamp).into(),
            size: wasm.len() as u64,
            uploaded_at: Time(0),
            uploaded_by: Principal::SYSTEM,
            functions: postcard::from_bytes(functions).expect("`cargo xtask modules` has written them"),
        };
        let name = name.parse().expect("it is a valid name");
        Self { module: Arc::new(Module { name, settings: ModuleSettings::default(), version: version.into() }), wasm }
    }
}
