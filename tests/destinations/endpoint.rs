//! Python's web server or aiosmtpd on loopback, as `servers/endpoint.py` sets them up.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::Value;
use tokio::net::TcpSocket;

use crate::support::{eventually, repository};

/// What `cargo xtask test` has installed for these tests.
pub fn tool(path: &str) -> PathBuf {
    let tool = repository().join(".tools/recipes").join(path);
    assert!(tool.exists(), "{} is missing: run `cargo xtask test`", tool.display());
    tool
}

/// A process that gets `kill -9` when this is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub struct Endpoint {
    pub url: String,
    scheme: &'static str,
    /// Never listens. It keeps the port from anyone else while the server is down.
    port: TcpSocket,
    folder: tempfile::TempDir,
    process: Option<Running>,
}

pub fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::new([]).unwrap();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "the endpoint's CA");
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

impl Endpoint {
    pub fn down(scheme: &'static str) -> Self {
        let port = TcpSocket::new_v4().unwrap();
        port.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        port.set_reuseport(true).unwrap();
        let url = format!("{scheme}://{}", port.local_addr().unwrap());
        Self { url, scheme, port, folder: tempfile::tempdir().unwrap(), process: None }
    }

    pub fn up(scheme: &'static str) -> Self {
        let mut endpoint = Self::down(scheme);
        endpoint.start();
        endpoint
    }

    /// With the certificate to trust. The scheme `smtp` then demands STARTTLS and a password.
    pub fn with_tls(scheme: &'static str) -> (Self, String) {
        let (mut endpoint, ca, key) = (Self::down(scheme), authority(), KeyPair::generate().unwrap());
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ca).unwrap();
        fs::write(endpoint.folder.path().join("server.pem"), certificate.pem() + &key.serialize_pem()).unwrap();
        endpoint.start();
        (endpoint, ca.pem())
    }

    pub fn address(&self) -> String {
        self.port.local_addr().unwrap().to_string()
    }

    pub fn start(&mut self) {
        let mut python = Command::new(tool("bin/python"));
        python.arg(repository().join("tests/destinations/servers/endpoint.py")).current_dir(&self.folder);
        python.args([self.scheme, &self.port.local_addr().unwrap().port().to_string()]);
        let log = self.folder.path().join("log");
        let mut process =
            Running(python.stdout(Stdio::piped()).stderr(fs::File::create(&log).unwrap()).spawn().unwrap());
        let greeting = BufReader::new(process.0.stdout.take().unwrap()).lines().next();
        assert!(greeting.is_some(), "{}", fs::read_to_string(log).unwrap());
        self.process = Some(process);
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn arrivals(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.folder.path().join("arrivals")).unwrap_or_default();
        let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The `Idempotency-Key` or `Message-ID` of each arrival.
    pub fn keys(&self) -> Vec<String> {
        self.arrivals().iter().map(|arrival| arrival["key"].as_str().unwrap().into()).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Value> {
        eventually(&format!("{count} have arrived"), || Some(self.arrivals()).filter(|all| all.len() >= count))
    }

    #[track_caller]
    pub fn last(&self) -> Value {
        self.arrivals().pop().expect("an arrival")
    }
}
