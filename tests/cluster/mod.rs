//! Several nodes on PostgreSQL. Each test here starts a database server of its own.

mod database;
mod faults;
#[path = "../../xtask/src/postgres/instance.rs"]
pub mod instance;
pub mod kit;
mod load;
mod nodes;
pub mod proxy;
mod store;
