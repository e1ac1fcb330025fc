//! The server's settings: the configuration file, over which the command line's flags go.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use serde::Deserialize;

use crate::model::{Name, Span, limits::Limits};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub data: PathBuf,
    pub listen: String,
    pub name: Name,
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
        let mut config: Self = toml::from_str(&text).with_context(|| format!("{} has a mistake", path.display()))?;
        for relative in
            [Some(&mut config.data), config.tls_cert.as_mut(), config.tls_key.as_mut()].into_iter().flatten()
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
        Ok(())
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
