//! What a restore changes in a tenant.
