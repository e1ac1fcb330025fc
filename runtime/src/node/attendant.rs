//! One task for each tenant, which keeps its engine's time, sends what is to leave, and has its folders watched.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::task::JoinHandle;

use super::{Tenant, now, tenant::Flush};
use crate::model::Time;

/// The clock may be set while the attendant sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub async fn attend(tenant: Weak<Tenant>) {
    let mut watcher: Option<JoinHandle<()>> = None;
    while let Some(tenant) = tenant.upgrade().filter(|tenant| !tenant.is_closing()) {
        let wants_watcher = watcher.as_ref().is_none_or(JoinHandle::is_finished);
        let round = tenant.with(Flush::Now, |state| {
            state.engine.tick()?;
            let departure = state.engine.depart()?.map(|departure| (departure, state.when_durable()));
            state.planned_tick = if state.engine.wants_courier() { Time(0) } else { state.engine.next_tick() };
            Ok((departure, state.planned_tick, wants_watcher && state.engine.watching_pipelines().next().is_some()))
        });
        let (departure, next, starts_watcher) = round.unwrap_or((None, Time::NEVER, false));
        if let Some((departure, durable)) = departure {
            let tenant = tenant.clone();
            tokio::spawn(async move {
                tenant.durable(durable).await?;
                tenant.deliver(departure).await
            });
        }
        if starts_watcher {
            watcher = Some(tokio::spawn(super::folders::watch(Arc::downgrade(&tenant))));
        }
        match Duration::from(next.since(now())) {
            Duration::ZERO => tokio::task::yield_now().await,
            pause => drop(tokio::time::timeout(pause.min(LONGEST_SLEEP), tenant.attention.notified()).await),
        }
    }
}
