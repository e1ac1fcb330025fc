//! The HTTP API. [`routes`] lists every request with what it needs, and [`gate`] checks that before any handler runs.

mod backups;
mod cluster;
mod connections;
mod forward;
mod gate;
mod log;
mod modules;
mod overview;
mod pipelines;
mod pull;
mod queues;
mod reply;
mod request;
mod routes;
mod schedulers;
mod server;
mod tenants;
mod timers;
mod units;

pub use routes::{Route, routes};
pub use server::Server;
