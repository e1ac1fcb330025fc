//! Several nodes on PostgreSQL. Each test here starts a database server of its own.

mod database;
mod faults;
#[path = "../../xtask/src/postgres/instance.rs"]
mod instance;
mod kit;
mod load;
mod nodes;
mod proxy;
mod store;
