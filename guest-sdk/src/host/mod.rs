//! The functions of `host.wit`: the server's inside Wasm, and an in-memory
//! stand-in everywhere else, so that a module's tests run with plain `cargo test`.

#[cfg(not(target_arch = "wasm32"))]
pub(crate) mod memory;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use memory::imports::*;

#[cfg(target_arch = "wasm32")]
mod server {
    wit_bindgen::generate!({ world: "host", type_section_suffix: "-sdk" });
}
#[cfg(target_arch = "wasm32")]
pub(crate) use server::tidegate::host::{tables::*, unit::*};
