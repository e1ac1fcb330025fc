//! A PostgreSQL server on a scratch folder and a free loopback port. The cluster's tests use this file too.

use std::fs::{self, DirBuilder, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{Error, Result};
use std::net::TcpListener;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// The user and group that root runs it as, since it refuses to run as root.
const NOBODY: u32 = 65_534;
const START_TIMEOUT: Duration = Duration::from_secs(120);
const SETTINGS: &str = "listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\nmax_connections = 500\n";

pub struct Instance {
    pub port: u16,
    /// A superuser can run programs, so the machine's other users must not get in.
    pub password: String,
    programs: PathBuf,
    folder: PathBuf,
    is_root: bool,
    server: Option<Child>,
}

fn random() -> String {
    format!("{:016x}", RandomState::new().hash_one(0))
}

impl Instance {
    /// `settings` are lines of `postgresql.conf`.
    pub fn start(programs: &Path, settings: &str) -> Result<Self> {
        let folder = std::env::temp_dir().join(format!("tidegate-postgres-{}", random()));
        DirBuilder::new().mode(0o700).create(&folder)?;
        let (is_root, port) = (folder.metadata()?.uid() == 0, TcpListener::bind("127.0.0.1:0")?.local_addr()?.port());
        let mut instance = Self { port, password: random(), programs: programs.into(), folder, is_root, server: None };
        instance.give_away(&instance.folder)?;
        instance.write("password", &instance.password)?;
        let arguments = ["--username=tests", "--auth=password", "--pwfile=password", "--locale=C", "--no-sync"];
        let initdb = instance.program("initdb").args(arguments).output()?;
        if !initdb.status.success() {
            return Err(Error::other(String::from_utf8_lossy(&initdb.stderr)));
        }
        instance.start_again(settings)?;
        Ok(instance)
    }

    /// `port` is its own, or that of a proxy before it.
    pub fn url_at(&self, port: u16) -> String {
        format!("postgres://tests:{}@127.0.0.1:{port}/postgres", self.password)
    }

    /// A file that only the server can read. Its data is under `data/`.
    pub fn write(&self, name: &str, text: &str) -> Result<()> {
        let path = self.folder.join(name);
        fs::write(&path, text)?;
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600))?;
        self.give_away(&path)
    }

    fn give_away(&self, path: &Path) -> Result<()> {
        if self.is_root { chown(path, Some(NOBODY), Some(NOBODY)) } else { Ok(()) }
    }

    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.programs.join(name));
        command.current_dir(&self.folder).env("PGDATA", self.folder.join("data")).stdin(Stdio::null());
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Without a checkpoint, as in a crash.
    pub fn stop(&mut self) {
        if let Some(mut server) = self.server.take() {
            let stopped = self.program("pg_ctl").args(["stop", "--mode=immediate"]).output();
            if !stopped.is_ok_and(|output| output.status.success()) {
                server.kill().ok();
            }
            server.wait().ok();
        }
    }

    /// Stops it first if it is running.
    pub fn start_again(&mut self, settings: &str) -> Result<()> {
        self.stop();
        self.write("data/postgresql.conf", &format!("{SETTINGS}port = {}\n{settings}\n", self.port))?;
        let (began, log) = (Instant::now(), self.folder.join("log"));
        let (mut postgres, mut is_ready) = (self.program("postgres"), self.program("pg_isready"));
        is_ready
            .args(["--host=127.0.0.1", "--username=tests", "--dbname=postgres"])
            .arg(format!("--port={}", self.port));
        let server = self.server.insert(postgres.stdout(Stdio::null()).stderr(File::create(&log)?).spawn()?);
        while !is_ready.output()?.status.success() {
            if server.try_wait()?.is_some() || began.elapsed() > START_TIMEOUT {
                return Err(Error::other(fs::read_to_string(log)?));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        self.stop();
        fs::remove_dir_all(&self.folder).ok();
    }
}
