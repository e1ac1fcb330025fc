//! A `tidegate serve` process on a scratch folder and a free port, which it keeps across restarts.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};

use super::{Api, eventually};

/// The URL of a PostgreSQL database. If it is set, each server gets a schema of its own there for its store.
const ON_POSTGRES: &str = "TIDEGATE_TEST_STORE";

/// Dereferences to the admin's [`Api`].
pub struct Server {
    /// The working folder. The data folder is `tidegate-data` in it, where the CLI looks.
    pub folder: tempfile::TempDir,
    /// The URL of its store, unless that is redb.
    pub store: Option<String>,
    process: Child,
    api: Api,
}

/// The binary, with nothing of this shell's Tidegate settings.
pub fn tidegate() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tidegate"));
    for name in ["ADMIN_TOKEN", "ADVERTISE", "CA", "DATA", "STORE", "TENANT", "TOKEN", "URL"] {
        command.env_remove(format!("TIDEGATE_{name}"));
    }
    command.stdin(Stdio::null());
    command
}

fn beside(folder: &tempfile::TempDir, store: Option<&str>) -> Command {
    let mut command = tidegate();
    command.current_dir(folder).envs(store.map(|url| ("TIDEGATE_STORE", url)));
    command
}

/// `None` if it ended without listening.
fn spawn(folder: &tempfile::TempDir, store: Option<&str>, address: &str) -> Option<(Child, String)> {
    let log = std::fs::File::options().create(true).append(true).open(folder.path().join("server.log")).unwrap();
    let mut command = beside(folder, store);
    command.args(["serve", "--config", "tidegate.toml", "--listen", address]);
    let mut process = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
    let mut greeting = String::new();
    BufReader::new(process.stdout.take().unwrap()).read_line(&mut greeting).unwrap();
    match greeting.split_whitespace().last() {
        Some(url) => Some((process, url.into())),
        None => process.wait().ok().and(None),
    }
}

impl Server {
    pub fn start() -> Self {
        Self::with_config("")
    }

    /// `config` is the text of the configuration file.
    pub fn with_config(config: &str) -> Self {
        let Ok(database) = std::env::var(ON_POSTGRES) else { return Self::on_redb(config) };
        let store = format!("{database}?schema=s{:032x}", fastrand::u128(..));
        // No test but the cluster's is about leases, and a busy machine must not end one.
        Self::on(Some(store), &format!("lease = \"60s\"\n{}", config.trim_start_matches('\u{feff}')), None)
    }

    /// For a test of redb's own files, whichever store the other tests run on.
    pub fn on_redb(config: &str) -> Self {
        Self::on(None, config, None)
    }

    /// A node that joins others needs the admin's `token`, which only the first has made.
    pub fn on(store: Option<String>, config: &str, token: Option<&str>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("tidegate.toml"), config).unwrap();
        let Some((process, url)) = spawn(&folder, store.as_deref(), "127.0.0.1:0") else {
            panic!("{}", std::fs::read_to_string(folder.path().join("server.log")).unwrap())
        };
        let made = || std::fs::read_to_string(folder.path().join("tidegate-data/admin.token")).unwrap();
        let token = token.map_or_else(made, String::from);
        Self { api: Api::new(&url, token.trim()), folder, store, process }
    }

    pub fn data(&self) -> PathBuf {
        self.folder.path().join("tidegate-data")
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("server.log")).unwrap()
    }

    /// The CLI, beside this server.
    pub fn cli(&self) -> Command {
        beside(&self.folder, self.store.as_deref())
    }

    /// `kill -9`.
    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.process.wait().unwrap()
    }

    /// After `kill` or `terminate`. Another test's connection may hold the port for a moment.
    pub fn start_again(&mut self) {
        let address = self.api.url.rsplit('/').next().unwrap();
        self.process = eventually("the server starts again", || spawn(&self.folder, self.store.as_deref(), address)).0;
    }

    pub fn kill_and_restart(&mut self) {
        self.kill();
        self.start_again();
    }
}

impl std::ops::Deref for Server {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        let log = self.log();
        if std::thread::panicking() {
            eprintln!("the log of the server at {}:\n{log}", self.api.url);
        } else {
            assert!(!log.contains("panicked"), "{log}");
        }
    }
}
