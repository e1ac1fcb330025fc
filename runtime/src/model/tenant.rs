//! What the admin decides about a tenant: whether it runs, its quotas, and the hosts and folders that it may reach.

use std::path::PathBuf;

use bytesize::ByteSize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Result, error::refuse, grant::Grant};

/// A quota of `None` is no quota.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Terms {
    pub suspended: bool,
    /// Why, if it was not the admin who suspended it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suspended_because: Option<String>,
    #[serde(serialize_with = "exact_bytes")]
    #[schemars(with = "Option<u64>")]
    pub max_bytes: Option<ByteSize>,
    pub max_backlog: Option<u64>,
    pub max_running: Option<u32>,
    pub max_requests_per_second: Option<u32>,
    pub weight: u32,
    pub hosts: Vec<Grant>,
    /// With all that is below them.
    #[serde(default)]
    pub folders: Vec<PathBuf>,
}

/// A size's usual text is rounded.
fn exact_bytes<S: Serializer>(size: &Option<ByteSize>, serializer: S) -> Result<S::Ok, S::Error> {
    size.map(|size| size.0).serialize(serializer)
}

impl Terms {
    /// Those of the tenant `default`.
    pub fn unlimited() -> Self {
        Self {
            suspended: false,
            suspended_because: None,
            max_bytes: None,
            max_backlog: None,
            max_running: None,
            max_requests_per_second: None,
            weight: 1,
            hosts: Vec::new(),
            folders: Vec::new(),
        }
    }

    pub fn standard() -> Self {
        Self {
            max_bytes: Some(ByteSize::gib(10)),
            max_backlog: Some(1_000_000),
            max_running: Some(32),
            ..Self::unlimited()
        }
    }

    pub fn check(&self) -> Result<()> {
        if !(1..=1000).contains(&self.weight) {
            refuse!(BadRequest, "`weight` must be between 1 and 1000");
        }
        if self.max_running == Some(0) || self.max_requests_per_second == Some(0) {
            refuse!(
                BadRequest,
                "`max_running` and `max_requests_per_second` must be at least 1; to stop a tenant, suspend it"
            );
        }
        self.folders.iter().try_for_each(|folder| super::destination::check_folder("folders", folder))
    }
}
