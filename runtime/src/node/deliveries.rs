//! Between a tenant's engine and its courier: deliveries, connection tests, and questions to another system.

use std::time::Instant;

use schemars::JsonSchema;
use serde::Serialize;

use super::{Tenant, tenant::Flush};
use crate::{
    delivery::Way,
    engine::{Departure, Trouble},
    model::{Code, Error, Name, Result, Tid, call::Json, destination::Kind, exchange::Peer},
};

#[derive(Serialize, JsonSchema)]
pub struct Contact {
    ok: bool,
    /// What answered.
    detail: String,
    #[serde(flatten)]
    peer: Option<Peer>,
    round_trip_ms: f64,
}

fn unreachable(trouble: Trouble) -> Error {
    Code::DestinationUnreachable.because(trouble.into_message())
}

impl Tenant {
    pub(super) async fn deliver(&self, departure: Departure) -> Result<()> {
        match departure {
            Departure::Exchange(dispatch) => {
                let (answer, request) = (self.courier.exchange(&dispatch, self.terms()).await, &dispatch.request);
                self.with(Flush::Now, |state| state.engine.land(&request.destination, request.number, answer))
            }
            Departure::Consignment(unit) => {
                let landing = self.courier.deliver(&unit, &self.terms()).await;
                self.with(Flush::Now, |state| state.engine.land_consignment(&unit.destination, unit.number, landing))
            }
        }
    }

    /// Shows that the destination answers and takes our credentials. It works on a deregistered one too.
    pub async fn test_destination(&self, name: &Name) -> Result<Contact> {
        let probe = self.query(|engine| engine.probe(name)).await?;
        let began = Instant::now();
        let (detail, peer) = if probe.settings.kind == Kind::Tidegate {
            let peer = self.courier.exchange(&probe, self.terms()).await.map_err(unreachable)?.receiver;
            (format!("the tenant {} of the system {} answered", peer.tenant, peer.system), Some(peer))
        } else {
            let way = Way { settings: &probe.settings, trusted: probe.trusted, terms: &self.terms() };
            (self.courier.test(way).await.map_err(|why| Code::DestinationUnreachable.because(why))?, None)
        };
        let round_trip_ms = began.elapsed().as_micros() as f64 / 1000.0;
        self.tell(|engine| engine.contact_now(name));
        Ok(Contact { ok: true, detail, peer, round_trip_ms })
    }

    /// Asks the destination what became of a unit.
    pub async fn trace(&self, tid: &Tid, destination: Option<&Name>) -> Result<Json> {
        let (dispatch, remote_tid) = self.query(|engine| engine.trace(tid, destination)).await?;
        self.courier.fetch_unit(&dispatch, self.terms(), &remote_tid).await.map_err(unreachable)
    }
}
