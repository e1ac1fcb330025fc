//! What an owner or operator sets: registrations, locks and the tenant's own settings.
//! They are stored as JSON, so a later version can add fields.

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Name, Principal, Result, Span, Time, error::refuse};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Registration {
    pub registered: bool,
    pub max_parallel: Option<u32>,
    pub time_slice: Span,
    pub attempts: u32,
    pub pause: Span,
    pub max_pause: Span,
    pub run_as: Option<Principal>,
    pub alert: Option<AlertTarget>,
    pub alert_after: Option<Span>,
}

impl Default for Registration {
    fn default() -> Self {
        Self {
            registered: true,
            max_parallel: None,
            time_slice: Span::seconds(60),
            attempts: 30,
            pause: Span::seconds(1),
            max_pause: Span::seconds(300),
            run_as: None,
            alert: None,
            alert_after: None,
        }
    }
}

/// The settings that registrations and destinations share.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub slots: Option<u32>,
    pub time_slice: Span,
    pub attempts: u32,
    pub pause: Span,
    pub max_pause: Span,
}

impl Pace {
    pub const MOST_CONNECTIONS: u32 = 100;

    /// The pause after so many failures in a row. `jitter`, from 0 to 1, takes off up to a fifth.
    pub fn pause_after(&self, failures: u32, jitter: f64) -> Span {
        let doubled = self.pause.0.saturating_mul(1 << failures.saturating_sub(1).min(40));
        let capped = doubled.min(self.max_pause.0.max(self.pause.0));
        Span(capped - (capped as f64 * jitter / 5.0) as u64)
    }

    pub fn check(&self) -> Result<()> {
        if self.attempts == 0 || self.pause.0 == 0 {
            refuse!(BadRequest, "`attempts` must be at least 1, and `pause` at least 1ms");
        }
        Ok(())
    }
}

impl Registration {
    pub fn pace(&self) -> Pace {
        let Self { max_parallel, time_slice, attempts, pause, max_pause, .. } = *self;
        Pace { slots: max_parallel, time_slice, attempts, pause, max_pause }
    }

    pub fn check(&self) -> Result<()> {
        if self.max_parallel == Some(0) {
            refuse!(BadRequest, "`max_parallel` must be at least 1; to stop the queues, deregister them");
        }
        self.pace().check()
    }
}

/// Who is told about trouble: a function here, or one at a destination.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AlertTarget {
    #[schemars(with = "String")]
    pub function: CompactString,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub destination: Option<Name>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TenantSettings {
    /// How long finished units and log entries are kept.
    pub history: Span,
    pub alert: Option<AlertTarget>,
    pub alert_after: Span,
}

impl Default for TenantSettings {
    fn default() -> Self {
        Self { history: Span::seconds(7 * 86_400), alert: None, alert_after: Span::seconds(300) }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lock {
    /// Units with a counter up to this still run.
    pub drain_through: u64,
    pub locked_at: Time,
    pub locked_by: Principal,
    pub reason: Option<String>,
}

/// `current` with the fields of the JSON object `change` replaced.
pub fn patched<T: Serialize + for<'a> Deserialize<'a>>(current: &T, change: &[u8]) -> Result<T> {
    use serde_json::{Map, Value};
    let mut fields = if let Ok(Value::Object(fields)) = serde_json::to_value(current) { fields } else { Map::new() };
    fields.extend(super::text::from_json::<Map<String, Value>>(change)?);
    serde_path_to_error::deserialize(Value::Object(fields))
        .map_err(|error| super::Code::BadRequest.because(super::text::shorten(&error.to_string(), 1000)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_from_one_second_to_five_minutes() {
        let pace = Registration::default().pace();
        let seconds = [1, 2, 3, 9, 10, 1000].map(|failures| pace.pause_after(failures, 0.0).0 / 1000);
        assert_eq!(seconds, [1, 2, 4, 256, 300, 300]);
        assert_eq!(pace.pause_after(1, 1.0), Span(800));
    }
}
