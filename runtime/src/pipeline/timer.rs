//! A timer's settings, and when its ticks are.

use croner::parser::{CronParser, FixedTimeRule};
use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Code, Name, Pattern, Result, Span, Time, call::Json, error::refuse, is_default, text::shorten};

const SHORTEST_INTERVAL: Span = Span(100);
const LONGEST_CRON: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Timer {
    #[serde(default, skip_serializing_if = "is_default")]
    pub cron: Option<String>,
    /// Of `cron`. UTC unless it is named.
    #[serde(default, skip_serializing_if = "is_default")]
    pub time_zone: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub every: Option<Span>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub at: Option<Time>,
    /// A unit, or a document for a pipeline.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unit: Option<Json>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sweep: Option<Sweep>,
}

/// Which failed units are retried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Sweep {
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue: Option<Pattern>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub function: Option<Pattern>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination: Option<Name>,
    /// Leaves those that have failed more often.
    #[serde(default, skip_serializing_if = "is_default")]
    pub max_failures: Option<u32>,
}

impl Timer {
    pub fn check(&self, now: Time) -> Result<()> {
        if [self.cron.is_some(), self.every.is_some(), self.at.is_some()].iter().filter(|&&is_set| is_set).count() != 1
        {
            refuse!(BadRequest, "a timer needs exactly one of `cron`, `every` and `at`");
        }
        if self.unit.is_some() == self.sweep.is_some() {
            refuse!(BadRequest, "a timer needs either a `unit` to submit or a `sweep`");
        }
        if self.time_zone.is_some() && self.cron.is_none() {
            refuse!(BadRequest, "`time_zone` goes with `cron`");
        }
        if self.every.is_some_and(|every| every < SHORTEST_INTERVAL) {
            refuse!(BadRequest, "`every` must be at least {SHORTEST_INTERVAL}");
        }
        if self.sweep.as_ref().is_some_and(|sweep| sweep.max_failures == Some(0)) {
            refuse!(BadRequest, "`max_failures` must be at least 1, since a failed unit has failed once");
        }
        if let Some(cron) = &self.cron
            && self.cron_after(cron, now)?.is_none()
        {
            refuse!(BadRequest, "the `cron` expression {cron:?} names no time that is still to come");
        }
        Ok(())
    }

    pub fn has_ticks_of(&self, other: &Self) -> bool {
        (&self.cron, &self.time_zone, self.every, self.at) == (&other.cron, &other.time_zone, other.every, other.at)
    }

    /// An instant that has passed is a missed tick, and fires at once.
    pub fn first_tick(&self, now: Time) -> Option<Time> {
        self.at.or_else(|| self.tick_after(now, now))
    }

    /// The first tick after `now`, given the one before. Those between the two are left out.
    pub fn tick_after(&self, last: Time, now: Time) -> Option<Time> {
        match (&self.cron, self.every) {
            (Some(cron), _) => self.cron_after(cron, now.max(last)).ok()?,
            (_, Some(every)) => Some(last + Span((now.since(last).0 / every.0 + 1) * every.0)),
            _ => None,
        }
    }

    fn cron_after(&self, expression: &str, time: Time) -> Result<Option<Time>> {
        if expression.len() > LONGEST_CRON || !expression.is_ascii() {
            refuse!(BadRequest, "`cron` must be at most {LONGEST_CRON} ASCII characters");
        }
        // A time of day that is written out fires once on each day, also when the clocks skip or repeat it.
        let parser = CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build();
        let cron = parser.parse(expression).map_err(|error| {
            Code::BadRequest
                .because(format!("cron: {expression:?} is no expression such as \"30 2 * * MON-FRI\": {error}"))
        })?;
        let name = self.time_zone.as_deref().unwrap_or("UTC");
        let zone = TimeZone::get(name).map_err(|_| {
            Code::BadRequest.because(format!("time_zone: {:?} is no zone such as Europe/Berlin", shorten(name, 80)))
        })?;
        let Ok(second) = Timestamp::from_second((time.0 / 1000) as i64) else { return Ok(None) };
        let next = cron.find_next_occurrence(&jiff::ZonedDateTime::new(second, zone), false).ok();
        Ok(next.map(|next| Time(next.timestamp().as_millisecond() as u64)).filter(|next| *next > time))
    }
}
