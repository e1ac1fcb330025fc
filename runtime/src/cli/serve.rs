//! `tidegate serve`.

use std::path::PathBuf;

use clap::Args;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    api::Server,
    client::URL_FILE,
    model::{Name, Span},
    node::{ADMIN_TOKEN_FILE, Config, LogFormat, Node},
    store::StoreUrl,
};

#[derive(Args)]
pub struct Serve {
    /// [default: 127.0.0.1:7420]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// How other systems see this one [default: tidegate]
    #[arg(long, value_name = "SYSTEM")]
    name: Option<Name>,
    /// Keep all data in PostgreSQL, which several nodes can share: postgres://user:password@host/database
    #[arg(long, value_name = "URL", env = "TIDEGATE_STORE", hide_env_values = true)]
    store: Option<StoreUrl>,
    /// Where other nodes reach this one [default: the address that it listens on]
    #[arg(long, value_name = "URL", env = "TIDEGATE_ADVERTISE")]
    advertise: Option<String>,
    /// How long the tenants of a dead node wait for another [default: 5s]
    #[arg(long, value_name = "TIME")]
    lease: Option<Span>,
    /// A TOML file of settings and limits, over which flags go
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// Its private key, in PEM
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Listen beyond loopback without TLS, since a proxy provides it
    #[arg(long)]
    behind_proxy: bool,
    /// Threads that run guests [default: one for each core]
    #[arg(long, value_name = "COUNT")]
    workers: Option<usize>,
    /// Of the log on standard error [default: text]
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<LogFormat>,
    /// Send spans to this OTLP/HTTP collector, such as http://localhost:4318
    #[arg(long, value_name = "URL", env = "OTEL_EXPORTER_OTLP_ENDPOINT")]
    otlp_endpoint: Option<String>,
}

impl Serve {
    pub fn run(self, data: Option<PathBuf>) -> anyhow::Result<()> {
        let file = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let mut config = Config {
            data: data.unwrap_or(file.data),
            listen: self.listen.unwrap_or(file.listen),
            name: self.name.unwrap_or(file.name),
            store: self.store.or(file.store),
            advertise: self.advertise.or(file.advertise),
            lease: self.lease.unwrap_or(file.lease),
            tls_cert: self.tls_cert.or(file.tls_cert),
            tls_key: self.tls_key.or(file.tls_key),
            behind_proxy: self.behind_proxy || file.behind_proxy,
            workers: self.workers.unwrap_or(file.workers),
            log_format: self.log_format.unwrap_or(file.log_format),
            otlp_endpoint: self.otlp_endpoint.or(file.otlp_endpoint),
            ..file
        };
        super::logging::start(config.log_format);
        // The other half is for the store, modules and outgoing connections.
        config.max_connections = config.max_connections.min(most_open_files() / 2);
        let network_threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(2));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(network_threads).enable_all().build()?;
        let outcome = runtime.block_on(serve(config));
        runtime.shutdown_background();
        outcome
    }
}

fn most_open_files() -> usize {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    getrlimit(Resource::Nofile).current.map_or(usize::MAX, |files| files as usize)
}

async fn serve(mut config: Config) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Unhandled, a file that outgrows the process's limit would end it. Now that is a failed write like any other.
    let _file_too_large = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
    let server = Server::bind(&config).await?;
    let (url, data, name) = (server.url()?, config.data.clone(), config.name.clone());
    config.advertise.get_or_insert_with(|| url.clone());
    let node = Node::start(config, std::env::var("TIDEGATE_ADMIN_TOKEN").ok()).await?;
    if let Err(error) = std::fs::write(data.join(URL_FILE), format!("{url}\n")) {
        tracing::warn!("cannot write to {}: {error}; give the CLI --url", data.display());
    }
    if data.join(ADMIN_TOKEN_FILE).exists() {
        tracing::info!("the admin's token is in {}", data.join(ADMIN_TOKEN_FILE).display());
    }
    super::output::say(format_args!("Tidegate `{name}` is listening on {url}")).ok();
    let stop = async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        // A task of its own, since connections are still accepted meanwhile.
        tokio::spawn(node.clone().drain()).await.ok();
    };
    server.serve(node.clone(), stop).await;
    node.close().await?;
    tracing::info!("stopped");
    Ok(())
}
