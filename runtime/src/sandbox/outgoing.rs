//! A guest's own HTTP requests. One leaves only for a granted host, from a run that is not spoiled, and once all
//! that the run can have read is durable.

use std::sync::{Arc, Weak};

use http_body_util::BodyExt;
use hyper::{Request, Response};
use wasmtime_wasi_http::{Error, RequestOptions, WasiBody, WasiHttpHooks};

use super::{
    Tenancy,
    guest::{BYTES_PER_HTTP_HANDLE, with_engine},
    log::Shared,
    vetted::Vetted,
};
use crate::{
    engine::RunId,
    model::Code,
    net::{self, Reach},
};

/// Each holds a socket and its buffers.
const MOST_CONNECTIONS: usize = 16;

type Driver = Box<dyn Future<Output = Result<(), Error>> + Send>;

pub struct Outgoing {
    pub unit: Option<(Weak<dyn Tenancy>, RunId)>,
    shared: Arc<Shared>,
    connections: Arc<tokio::sync::Semaphore>,
}

impl Outgoing {
    pub fn new(shared: Arc<Shared>) -> Self {
        Self { unit: None, shared, connections: Arc::new(tokio::sync::Semaphore::new(MOST_CONNECTIONS)) }
    }
}

async fn may_leave(tenancy: Arc<dyn Tenancy>, run: RunId) -> Result<(), Error> {
    with_engine(&*tenancy, |engine| engine.check_run(run)).map_err(|_| Error::HttpRequestDenied)?;
    tenancy.durable().await.map_err(|_| Error::HttpRequestDenied)
}

impl WasiHttpHooks for Outgoing {
    fn send_request(
        &mut self,
        mut request: Request<WasiBody>,
        options: Option<RequestOptions>,
        _: Driver,
    ) -> Box<dyn Future<Output = Result<(Response<WasiBody>, Driver), Error>> + Send> {
        let (unit, shared, connections) = (self.unit.clone(), self.shared.clone(), self.connections.clone());
        Box::new(async move {
            let permit = connections.try_acquire_owned().map_err(|_| Error::ConnectionLimitReached)?;
            let (tenancy, run) =
                unit.and_then(|(tenancy, run)| Some((tenancy.upgrade()?, run))).ok_or(Error::HttpRequestDenied)?;
            let terms = tenancy.terms();
            let reach = Reach::Granted(&terms.hosts, Some(request.method().as_str()));
            may_leave(tenancy.clone(), run).await?;
            let uri = request.uri().clone();
            let (mut sender, connection) = net::connect(&uri, reach, None).await.map_err(|error| {
                shared.log.lock().add(&format!("HTTP: {error}"));
                if error.code == Code::HostNotGranted { Error::HttpRequestDenied } else { Error::ConnectionRefused }
            })?;
            net::to_origin_form(&mut request);
            let request = request.map(|body| Vetted::new(body, move || Box::pin(may_leave(tenancy.clone(), run))));
            // Dropping the handle ends the task, so no connection outlives its instance.
            let connection = wasmtime_wasi::runtime::spawn(async move { (connection.await, permit).0 });
            let patience = options.and_then(|options| options.first_byte_timeout).unwrap_or(std::time::Duration::MAX);
            let response = tokio::time::timeout(patience, sender.send_request(request))
                .await
                .map_err(|_| Error::ConnectionReadTimeout)??;
            let driver: Driver = Box::new(async move { Ok(connection.await?) });
            Ok((response.map(|body| body.map_err(Error::from).boxed_unsync()), driver))
        })
    }

    fn p2_outgoing_body_chunk_size(&mut self) -> usize {
        BYTES_PER_HTTP_HANDLE
    }
}
