//! The state of a tenant at a glance.

#[derive(Default)]
pub struct Pulse {}
