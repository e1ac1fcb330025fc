//! The HTTP API. [`routes`] lists every request with what it needs, and [`gate`] checks that before any handler runs.

mod connections;
mod gate;
mod log;
mod modules;
mod queues;
mod reply;
mod request;
mod routes;
mod schedulers;
mod server;
mod tenants;
mod units;

pub use routes::{Route, routes};
pub use server::Server;
