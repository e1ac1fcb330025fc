//! One task for each tenant, which keeps its engine's time and sends its requests to destinations.

use std::{
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use serde::Serialize;

use super::{Tenant, now, tenant::Flush};
use crate::{
    engine::{Dispatch, Trouble},
    model::{Code, Name, Result, Tid, Time, call::Json, exchange::Peer},
};

/// The clock may be set while the attendant sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(10);

pub async fn attend(tenant: Weak<Tenant>) {
    while let Some(tenant) = tenant.upgrade().filter(|tenant| !tenant.is_closing()) {
        let round = tenant.with(Flush::Now, |state| {
            state.engine.tick()?;
            let dispatch = state.engine.dispatch()?.map(|dispatch| (dispatch, state.when_durable()));
            state.planned_tick = if state.engine.wants_courier() { Time(0) } else { state.engine.next_tick() };
            Ok((dispatch, state.planned_tick))
        });
        let (dispatch, next) = round.unwrap_or((None, Time::NEVER));
        if let Some((dispatch, durable)) = dispatch {
            let tenant = tenant.clone();
            tokio::spawn(async move {
                tenant.durable(durable).await?;
                deliver(&tenant, dispatch).await
            });
        }
        match Duration::from(next.since(now())) {
            Duration::ZERO => tokio::task::yield_now().await,
            pause => drop(tokio::time::timeout(pause.min(LONGEST_SLEEP), tenant.attention.notified()).await),
        }
    }
}

async fn deliver(tenant: &Arc<Tenant>, dispatch: Dispatch) -> Result<()> {
    let answer = tenant.courier.exchange(&dispatch, tenant.terms()).await;
    tenant.with(Flush::Now, |state| state.engine.land(&dispatch.request.destination, dispatch.request.number, answer))
}

#[derive(Serialize)]
pub struct Contact {
    ok: bool,
    #[serde(flatten)]
    peer: Peer,
    round_trip_ms: f64,
}

fn unreachable(trouble: Trouble) -> crate::model::Error {
    Code::DestinationUnreachable.because(trouble.into_message())
}

impl Tenant {
    /// Shows that the destination answers and takes our token. It works on a deregistered one too.
    pub async fn test_destination(&self, name: &Name) -> Result<Contact> {
        let probe = self.query(|engine| engine.probe(name)).await?;
        let began = Instant::now();
        let answer = self.courier.exchange(&probe, self.terms()).await.map_err(unreachable)?;
        let round_trip_ms = began.elapsed().as_micros() as f64 / 1000.0;
        self.with(Flush::Later, |state| {
            state.engine.contact_now(name);
            Ok(())
        })?;
        Ok(Contact { ok: true, peer: answer.receiver, round_trip_ms })
    }

    /// Asks the destination what became of a unit.
    pub async fn trace(&self, tid: &Tid, destination: Option<&Name>) -> Result<Json> {
        let (dispatch, remote_tid) = self.query(|engine| engine.trace(tid, destination)).await?;
        self.courier.fetch_unit(&dispatch, self.terms(), &remote_tid).await.map_err(unreachable)
    }
}
