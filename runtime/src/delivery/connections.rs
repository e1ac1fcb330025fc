//! HTTP round trips to a destination, over connections that are kept for a while.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, Response, client::conn::http1::SendRequest};
use parking_lot::Mutex;

use super::{Courier, Way};
use crate::{
    model::{destination::Destination, tenant::Terms, text::with_causes},
    net,
};

/// Shorter than servers and proxies keep an idle connection.
const KEEP_IDLE: Duration = Duration::from_secs(4);

pub type Idle = Mutex<Vec<Kept>>;

/// Good only under the very settings and grants that it was made with.
pub struct Kept {
    sender: SendRequest<Full<Bytes>>,
    settings: Arc<Destination>,
    terms: Arc<Terms>,
    since: Instant,
}

/// Why there is no answer.
pub enum Broken {
    /// No byte of the request has left.
    NotSent(String),
    Cut(String),
    Late,
}

impl Courier {
    pub fn close_idle(&self) {
        self.idle.lock().retain(|kept| kept.since.elapsed() < KEEP_IDLE && !kept.sender.is_closed());
    }

    /// A server may have closed it after its last answer.
    async fn take_idle(&self, way: Way<'_>) -> Option<SendRequest<Full<Bytes>>> {
        self.close_idle();
        let mut sender = {
            let mut idle = self.idle.lock();
            let fits = |kept: &Kept| Arc::ptr_eq(&kept.settings, way.settings) && Arc::ptr_eq(&kept.terms, way.terms);
            let index = idle.iter().rposition(fits)?;
            idle.remove(index).sender
        };
        sender.ready().await.ok().map(|()| sender)
    }

    /// The answer has no body if that broke off or was over `longest`.
    pub(super) async fn round_trip(
        &self,
        way: Way<'_>,
        mut request: Request<Full<Bytes>>,
        patience: Duration,
        longest: usize,
    ) -> Result<Response<Option<Bytes>>, Broken> {
        let mut sender = match self.take_idle(way).await {
            Some(sender) => sender,
            None => {
                let connected = net::connect(request.uri(), way.reach(), way.settings.ca.as_deref()).await;
                let (sender, connection) = connected.map_err(|error| Broken::NotSent(error.message))?;
                tokio::spawn(connection);
                sender
            }
        };
        net::to_origin_form(&mut request);
        let round_trip = async {
            sender.ready().await.map_err(|error| Broken::NotSent(with_causes(&error)))?;
            let answer = sender.send_request(request).await.map_err(|error| Broken::Cut(with_causes(&error)))?;
            let (head, body) = answer.into_parts();
            let body = Limited::new(body, longest).collect().await.ok().map(|body| body.to_bytes());
            Ok(Response::from_parts(head, body))
        };
        let answer = tokio::time::timeout(patience, round_trip).await.map_err(|_| Broken::Late)??;
        if answer.body().is_some() {
            let (settings, terms) = (way.settings.clone(), way.terms.clone());
            self.idle.lock().push(Kept { sender, settings, terms, since: Instant::now() });
        }
        Ok(answer)
    }
}
