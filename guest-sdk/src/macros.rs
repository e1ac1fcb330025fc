//! The macros that a module calls: `module!` for its bindings, and `log!`.
//! `__generate!`, which knows where `host.wit` is, comes from the build script.

include!(concat!(env!("OUT_DIR"), "/generate.rs"));

/// Makes this crate a module that exports the named world, as in `module!("sample:flights/flights")`.
///
/// The world is read from the crate's `wit` folder, and must `include tidegate:host/host@0.1.0;`.
/// The macro defines a Rust type for each WIT type, a trait `Guest` with the exported functions,
/// and a struct `Module` to implement it on. An exported interface has its own `Guest` under `exports`.
#[macro_export]
macro_rules! module {
    ($world:tt) => {
        /// The types and traits of the WIT world.
        #[allow(clippy::all, reason = "generated code")]
        pub mod bindings {
            $crate::__generate! {
                world: $world,
                runtime_path: "::tidegate_guest::__private::wit_bindgen::rt",
                bitflags_path: "::tidegate_guest::__private::wit_bindgen::rt::bitflags",
                with: { "tidegate:host/unit@0.1.0": ::tidegate_guest::__private },
                generate_all,
            }

            #[cfg(target_arch = "wasm32")]
            const _: () = {
                use super::Module;
                export!(Module);
            };
        }
        use bindings::*;

        /// Implements the exported functions.
        pub struct Module;

        // The bindings run `.init_array` once, before the first exported function.
        #[cfg(target_arch = "wasm32")]
        #[used]
        #[unsafe(link_section = ".init_array")]
        static INSTALL_PANIC_HOOK: extern "C" fn() = $crate::__private::install_hook;
    };
}

/// Adds a formatted line to the unit's log, which is kept even if the unit backs out.
#[macro_export]
macro_rules! log {
    ($($format:tt)+) => {
        $crate::log(&::std::format!($($format)+))
    };
}
