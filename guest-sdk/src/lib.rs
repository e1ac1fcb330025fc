//! Write Tidegate modules in Rust. A module is a WIT world in the crate's `wit` folder,
//! one call of [`module!`], and a function for each export.
//!
//! ```
//! use tidegate_guest::{Result, Table, Unit, json, log, testing::Host};
//!
//! const STOCK: Table<u32> = Table::new("stock");
//!
//! fn take(item: &str) -> Result<u32> {
//!     let left = STOCK.get(item)?.unwrap_or(0).checked_sub(1).ok_or("out of stock")?;
//!     STOCK.put(item, &left)?;
//!     if left == 0 {
//!         log!("that was the last {item}");
//!         Unit::call("purchasing.reorder", json!({ "item": item })).queue("REORDERS").enqueue()?;
//!     }
//!     Ok(left)
//! }
//!
//! let mut host = Host::new();
//! host.put(&STOCK, "bolt", &1);
//! assert_eq!(host.run(|| take("bolt")), Ok(0));
//! assert_eq!(host.take_enqueued().len(), 1);
//! ```

#![warn(missing_docs)]

#[cfg(target_arch = "wasm32")]
mod allocator;
mod document;
mod failure;
mod host;
mod macros;
mod panic;
pub mod raw;
mod running;
mod table;
#[cfg(not(target_arch = "wasm32"))]
pub mod testing;
mod unit;

pub use document::Document;
pub use failure::{Failure, OrRetry, Result};
pub use running::{attempt, log, origin, principal, tid};
pub use serde_json::{Value, json};
pub use table::{Rows, Table};
pub use unit::{OnFailure, Unit};

/// What the macros expand to. Not part of the API.
#[doc(hidden)]
pub mod __private {
    pub use crate::{Failure, panic::install_hook};
    pub use wit_bindgen;
}
