//! The server's settings: the configuration file, over which the command line's flags go.

use std::{
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use hyper::Uri;
use serde::Deserialize;

use crate::{
    model::{Code, Name, Result, Span, limits::Limits},
    store::{LONGEST_KEY, StoreUrl},
};

/// What a key of the store holds beside two names, or a name and a table's key.
const REST_OF_KEY: usize = 300;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub data: PathBuf,
    pub listen: String,
    pub name: Name,
    /// PostgreSQL, which several nodes can share. Without it the store is in the data folder.
    pub store: Option<StoreUrl>,
    /// The URL at which other nodes reach this one.
    pub advertise: Option<String>,
    /// Certificates to trust for other nodes, instead of the system's.
    pub cluster_ca: Option<PathBuf>,
    /// How long the tenants of a dead node wait. A node that cannot reach PostgreSQL for so long gives them up.
    pub lease: Span,
    /// How long a node that is told to stop still takes requests, for a load balancer to notice.
    pub drain_time: Span,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    /// A proxy in front provides TLS.
    pub behind_proxy: bool,
    /// Threads that run guests.
    pub workers: usize,
    pub max_connections: usize,
    /// For a new connection to send a request with a token, and for a body to start arriving.
    pub request_timeout: Span,
    /// For all running guests together.
    pub guest_memory: ByteSize,
    /// For all requests under way together.
    pub request_memory: ByteSize,
    pub store_cache: ByteSize,
    /// Changes that gather in memory before a checkpoint. More makes random TIDs cheaper and recovery slower.
    pub checkpoint_after: ByteSize,
    pub log_format: LogFormat,
    /// The OTLP/HTTP collector that gets the spans of traced units.
    pub otlp_endpoint: Option<String>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Text,
    Json,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            data: Self::DEFAULT_DATA.into(),
            listen: "127.0.0.1:7420".into(),
            name: Name::DEFAULT_SYSTEM,
            store: None,
            advertise: None,
            cluster_ca: None,
            lease: Span::seconds(5),
            drain_time: Span::seconds(3),
            tls_cert: None,
            tls_key: None,
            behind_proxy: false,
            workers: std::thread::available_parallelism().map_or(1, usize::from),
            max_connections: 10_000,
            request_timeout: Span::seconds(10),
            guest_memory: ByteSize::gib(2),
            request_memory: ByteSize::gib(1),
            store_cache: ByteSize::mib(96),
            checkpoint_after: ByteSize::mib(64),
            log_format: LogFormat::Text,
            otlp_endpoint: None,
            limits: Limits::default(),
        }
    }
}

impl Config {
    pub const DEFAULT_DATA: &str = "tidegate-data";

    /// Relative paths in the file start at its folder.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut config: Self = toml::from_str(&text)
            .map_err(|error| anyhow::anyhow!(without_urls(&error.to_string())))
            .with_context(|| format!("{} has a mistake", path.display()))?;
        for relative in
            [Some(&mut config.data), config.tls_cert.as_mut(), config.tls_key.as_mut(), config.cluster_ca.as_mut()]
                .into_iter()
                .flatten()
        {
            *relative = path.with_file_name("").join(&relative);
        }
        Ok(config)
    }

    pub fn check(&self) -> anyhow::Result<()> {
        self.limits.check()?;
        let largest_body = self.limits.module.0.max(2 * self.limits.request_body.0);
        ensure!((1..=1024).contains(&self.workers), "`workers` must be between 1 and 1024");
        ensure!(self.max_connections >= 8, "`max_connections` must be at least 8");
        ensure!(
            self.guest_memory.0 >= (2 * self.limits.unit_memory.0).max(32 << 20),
            "`guest_memory` must be at least twice `limits.unit_memory`, and 32 MiB"
        );
        ensure!(
            self.request_memory.0 >= 4 * largest_body,
            "`request_memory` must be at least {}",
            ByteSize(4 * largest_body)
        );
        ensure!(self.tls_cert.is_some() == self.tls_key.is_some(), "TLS needs both a certificate and a key");
        ensure!((Span::seconds(1)..=Span::seconds(3600)).contains(&self.lease), "`lease` must be between 1s and 1h");
        ensure!(self.drain_time <= Span::seconds(3600), "`drain_time` can be at most 1h");
        let Limits { name_length, table_key, .. } = self.limits;
        ensure!(
            self.store.is_none() || name_length.saturating_add(table_key) <= LONGEST_KEY - REST_OF_KEY,
            "on PostgreSQL, the limits `name_length` and `table_key` can add up to {}",
            LONGEST_KEY - REST_OF_KEY
        );
        if let Some(ca) = self.read_cluster_ca()? {
            crate::net::tls_client(Some(&ca)).context("`cluster_ca`")?;
        }
        Ok(())
    }

    pub fn read_cluster_ca(&self) -> Result<Option<String>> {
        let read = |path: &PathBuf| {
            let unreadable = |error| Code::Unavailable.because(format!("cannot read {}: {error}", path.display()));
            std::fs::read_to_string(path).map_err(unreadable)
        };
        self.cluster_ca.as_ref().map(read).transpose()
    }

    /// For this node's URL and for those that it passes requests to, with their callers' tokens.
    pub fn check_node_url(&self, url: &str) -> anyhow::Result<Uri> {
        let is_plain = |uri: &Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.path() == "/";
        let uri = url.parse().ok().filter(is_plain);
        let uri = uri.with_context(|| format!("`advertise` takes a URL such as https://node1:7420, and not {url}"))?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let address = host.parse::<IpAddr>().ok();
        ensure!(
            !address.is_some_and(|address| address.is_unspecified()),
            "other nodes cannot reach this one at {url}: give --advertise with its own name or address"
        );
        let is_near = host == "localhost" || address.is_some_and(|address| address.is_loopback());
        ensure!(
            is_near || uri.scheme_str() == Some("https") || self.behind_proxy,
            "{url} is beyond loopback, so tokens would travel between nodes in the clear: use TLS, or --behind-proxy \
             if the network between the nodes is private"
        );
        Ok(uri)
    }

    /// Tokens must not cross a network in the clear.
    pub fn check_address(&self, address: SocketAddr) -> anyhow::Result<()> {
        ensure!(
            address.ip().is_loopback() || self.tls_cert.is_some() || self.behind_proxy,
            "{address} is beyond loopback, which needs TLS: give --tls-cert and --tls-key, or --behind-proxy if a proxy provides it"
        );
        Ok(())
    }
}

/// The parser quotes the line of a mistake, and a store's URL may hold a password.
fn without_urls(message: &str) -> String {
    let hide = |line: &str| match line.find("postgres://").or_else(|| line.find("postgresql://")) {
        Some(start) => format!("{}postgres://…", &line[..start]),
        None => line.into(),
    };
    message.lines().map(hide).collect::<Vec<_>>().join("\n")
}
