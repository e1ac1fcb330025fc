//! Metrics for Prometheus, gathered when it asks. Labels name tenants, destinations and fixed words, and never a queue,
//! function or unit, of which there can be any number.

use std::{fmt, sync::Arc};

use futures_util::{StreamExt, stream};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, text},
    metrics::MetricType::{self, Counter, Gauge, Histogram},
    registry::Registry,
};
use rustix::time::{ClockId, clock_gettime};

use crate::{
    api::{reply::Reply, request::Request},
    engine::{
        Engine,
        overview::{DURATIONS, Figures},
    },
    model::{Code, Name, Result, Span, Time, access::Role, unit::Status},
    node::{Node, Tenant},
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Busy tenants then share the fsync that their figures wait for.
const TENANTS_AT_ONCE: usize = 64;

/// A value, with the label that it has besides `tenant`.
type Sample = (Option<(&'static str, String)>, f64);

struct Metric<Of: 'static, Gives: 'static> {
    name: &'static str,
    kind: MetricType,
    help: &'static str,
    read: fn(&Of) -> Gives,
}

fn one(value: u64) -> Vec<Sample> {
    vec![(None, value as f64)]
}

fn by(label: &'static str, values: impl IntoIterator<Item = (impl ToString, u64)>) -> Vec<Sample> {
    values.into_iter().map(|(name, value)| (Some((label, name.to_string())), value as f64)).collect()
}

fn seconds(span: Span) -> f64 {
    span.0 as f64 / 1000.0
}

const OF_TENANTS: &[Metric<Figures, Vec<Sample>>] = &[
    Metric {
        name: "tidegate_units_submitted",
        kind: Counter,
        help: "Units stored, once for each destination",
        read: |figures| one(figures.counts.submitted),
    },
    Metric {
        name: "tidegate_units_finished",
        kind: Counter,
        help: "Units finished, once for each destination",
        read: |figures| by("status", Status::FINISHED.iter().zip(figures.counts.finished)),
    },
    Metric {
        name: "tidegate_attempts_backed_out",
        kind: Counter,
        help: "Attempts that ended in an error",
        read: |figures| one(figures.counts.backed_out),
    },
    Metric {
        name: "tidegate_units",
        kind: Gauge,
        help: "Units that are not finished, once for each destination",
        read: |figures| by("status", figures.usage.by_status.clone()),
    },
    Metric {
        name: "tidegate_units_running",
        kind: Gauge,
        help: "Units in the sandbox now",
        read: |figures| one(figures.usage.running),
    },
    Metric {
        name: "tidegate_oldest_waiting_seconds",
        kind: Gauge,
        help: "How long the oldest queued, retrying or failed unit has been due",
        read: |figures| vec![(None, seconds(figures.oldest_age))],
    },
    Metric {
        name: "tidegate_stored_bytes",
        kind: Gauge,
        help: "What the tenant stores",
        read: |figures| one(figures.usage.bytes),
    },
    Metric {
        name: "tidegate_quota_used",
        kind: Gauge,
        help: "How much of a quota is used",
        read: |figures| by("quota", figures.quotas.iter().map(|quota| (quota.name, quota.used))),
    },
    Metric {
        name: "tidegate_quota_limit",
        kind: Gauge,
        help: "How much a quota allows",
        read: |figures| by("quota", figures.quotas.iter().map(|quota| (quota.name, quota.limit))),
    },
    Metric {
        name: "tidegate_destination_up",
        kind: Gauge,
        help: "0 if the destination could not be reached, or waits to be accepted",
        read: |figures| by("destination", figures.destinations.iter().map(|it| (&it.name, it.is_reachable.into()))),
    },
    Metric {
        name: "tidegate_destination_backlog",
        kind: Gauge,
        help: "Units that wait for the destination",
        read: |figures| by("destination", figures.destinations.iter().map(|it| (&it.name, it.backlog))),
    },
];

struct Process {
    node: Arc<Node>,
    started_at: Time,
}

/// `None` where the operating system does not tell.
const OF_PROCESS: &[Metric<Process, Option<f64>>] = &[
    Metric {
        name: "tidegate_store_up",
        kind: Gauge,
        help: "0 while the store is being reopened after a failure",
        read: |process| Some(process.node.health().is_ok().into()),
    },
    Metric {
        name: "tidegate_disk_low",
        kind: Gauge,
        help: "1 while new work is refused for lack of disk space",
        read: |process| Some(process.node.services.check_space().is_err().into()),
    },
    Metric {
        name: "tidegate_checkpoints",
        kind: Counter,
        help: "Checkpoints finished",
        read: |process| Some(process.node.checkpoints_finished() as f64),
    },
    Metric {
        name: "process_start_time_seconds",
        kind: Gauge,
        help: "When the server started, since 1970",
        read: |process| Some(seconds(process.started_at.since(Time(0)))),
    },
    Metric {
        name: "process_cpu_seconds",
        kind: Counter,
        help: "Processor time used",
        read: |_| Some(std::time::Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).ok()?.as_secs_f64()),
    },
    Metric { name: "process_resident_memory_bytes", kind: Gauge, help: "Memory in use", read: |_| resident_bytes() },
];

fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
    Some(kib.trim_end_matches("kB").trim().parse::<f64>().ok()? * 1024.0)
}

struct Snapshot {
    tenants: Vec<(Name, Figures)>,
    process: Option<Process>,
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Snapshot")
    }
}

fn write_value(mut encoder: MetricEncoder, kind: MetricType, value: f64) -> fmt::Result {
    match kind {
        Counter => encoder.encode_counter::<NoLabelSet, _, f64>(&value, None),
        _ => encoder.encode_gauge(&value),
    }
}

impl Snapshot {
    fn write_durations(&self, encoder: &mut DescriptorEncoder) -> fmt::Result {
        let help = "How long attempts took, here or at a destination";
        let mut family = encoder.encode_descriptor("tidegate_attempt_duration_seconds", help, None, Histogram)?;
        for (tenant, Figures { counts, .. }) in &self.tenants {
            let ends = DURATIONS.into_iter().map(seconds).chain([f64::MAX]);
            let buckets: Vec<_> = ends.zip(counts.attempts_by_duration).collect();
            let (sum, count) = (seconds(Span(counts.attempt_milliseconds)), counts.attempts_by_duration.iter().sum());
            family
                .encode_family(&[("tenant", &**tenant)])?
                .encode_histogram::<NoLabelSet>(sum, count, &buckets, None)?;
        }
        Ok(())
    }
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for Metric { name, kind, help, read } in OF_TENANTS {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (tenant, figures) in &self.tenants {
                for (label, value) in read(figures) {
                    let labels: Vec<_> = [("tenant", tenant.to_string())].into_iter().chain(label).collect();
                    write_value(family.encode_family(&labels)?, *kind, value)?;
                }
            }
        }
        for Metric { name, kind, help, read } in OF_PROCESS {
            if let Some(value) = self.process.as_ref().and_then(read) {
                write_value(encoder.encode_descriptor(name, help, None, *kind)?, *kind, value)?;
            }
        }
        self.write_durations(&mut encoder)
    }
}

/// `None` if the tenant is not open on this node.
async fn figures_of(tenant: Arc<Tenant>) -> Option<(Name, Figures)> {
    Some((tenant.name.clone(), tenant.execute(Engine::figures).await.ok()?))
}

pub async fn scrape(request: Request, started_at: Time) -> Result<Reply> {
    let Request { node, tenant, token, .. } = request;
    let is_admin = token.rights.role == Role::Admin;
    let tenants = if is_admin { node.tenants() } else { vec![tenant] };
    let tenants: Vec<_> = stream::iter(tenants).map(figures_of).buffered(TENANTS_AT_ONCE).collect().await;
    let (tenants, process) =
        (tenants.into_iter().flatten().collect(), is_admin.then_some(Process { node, started_at }));
    let (mut registry, mut body) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Snapshot { tenants, process }));
    tokio::task::block_in_place(|| text::encode(&mut body, &registry))
        .map_err(|_| Code::Unavailable.because("the metrics could not be written"))?;
    Ok(Reply::bytes(body.into()).with_content_type(OPEN_METRICS))
}
