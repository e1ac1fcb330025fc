//! Listening, TLS, and shutting down without cutting off an answer.

use std::{convert::Infallible, path::Path, sync::Arc, time::Duration};

use anyhow::Context;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::watch,
};
use tokio_rustls::TlsAcceptor;

use super::{
    connections::{Connection, Connections},
    gate::Gate,
};
use crate::{
    model::text::without_bom,
    net::{self, Stream},
    node::{Config, Node},
};

/// For requests under way to be answered.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(5);
/// A request that has been passed to another node goes on waiting there.
const CLUSTER_GRACE: Duration = Duration::from_secs(30);
/// Also bounds a request's line and headers.
const BUFFER_BYTES: usize = 64 << 10;

pub struct Server {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
}

fn acceptor(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_bom(&read(certificate)?)).collect();
    let chain = chain
        .ok()
        .filter(|chain| !chain.is_empty())
        .with_context(|| format!("{} holds no PEM certificate", certificate.display()))?;
    let key = PrivateKeyDer::from_pem_slice(without_bom(&read(key)?))
        .with_context(|| format!("{} holds no PEM private key", key.display()))?;
    let builder = rustls::ServerConfig::builder_with_provider(net::crypto()).with_safe_default_protocol_versions()?;
    let config =
        builder.with_no_client_auth().with_single_cert(chain, key).context("the certificate and the key do not fit")?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

impl Server {
    pub async fn bind(config: &Config) -> anyhow::Result<Self> {
        let addresses = tokio::net::lookup_host(&config.listen).await.ok();
        let address = addresses
            .into_iter()
            .flatten()
            .next()
            .with_context(|| format!("`{}` is no address such as 127.0.0.1:7420", config.listen))?;
        config.check_address(address)?;
        let tls = config
            .tls_cert
            .as_ref()
            .zip(config.tls_key.as_ref())
            .map(|(certificate, key)| acceptor(certificate, key))
            .transpose()?;
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(4096)
        };
        Ok(Self { listener: listen().with_context(|| format!("cannot listen on {address}"))?, tls })
    }

    pub fn url(&self) -> std::io::Result<String> {
        Ok(format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.listener.local_addr()?))
    }

    pub async fn serve(self, node: Arc<Node>, until: impl Future<Output = ()>) {
        let config = &node.services.config;
        let (gate, connections) = (
            Arc::new(Gate::new(node.clone())),
            Connections::new(config.max_connections, config.request_timeout.into()),
        );
        let (close, closing) = watch::channel(());
        let (mut until, mut tidy) = (std::pin::pin!(until), tokio::time::interval(Duration::from_millis(500)));
        loop {
            let accepted = tokio::select! {
                accepted = self.listener.accept() => accepted,
                _ = tidy.tick() => {
                    connections.close_expired();
                    continue;
                }
                () = &mut until => break,
            };
            let Ok((tcp, _)) = accepted.inspect_err(|error| tracing::warn!("cannot accept a connection: {error}"))
            else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            tcp.set_nodelay(true).ok();
            let (gate, tls, closing) = (gate.clone(), self.tls.clone(), closing.clone());
            connections.spawn(|connection| async move {
                match tls {
                    None => converse(tcp, &gate, &connection, closing).await,
                    Some(tls) => {
                        if let Ok(stream) = tls.accept(tcp).await {
                            Box::pin(converse(stream, &gate, &connection, closing)).await;
                        }
                    }
                }
            });
        }
        drop((self.listener, closing));
        node.begin_closing();
        close.send_replace(());
        let grace = if node.is_in_cluster() { CLUSTER_GRACE } else { SHUTDOWN_GRACE };
        tokio::time::timeout(grace, close.closed()).await.ok();
    }
}

async fn converse(
    stream: impl Stream + 'static,
    gate: &Gate,
    connection: &Arc<Connection>,
    mut closing: watch::Receiver<()>,
) {
    let service = service_fn(|request| async { Ok::<_, Infallible>(gate.answer(request, connection).await) });
    let mut conversation = std::pin::pin!(
        http1::Builder::new().max_buf_size(BUFFER_BYTES).serve_connection(TokioIo::new(stream), service)
    );
    tokio::select! {
        biased;
        _ = conversation.as_mut() => return,
        _ = closing.changed() => conversation.as_mut().graceful_shutdown(),
    }
    conversation.await.ok();
}
