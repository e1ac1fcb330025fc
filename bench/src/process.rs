//! Child processes that cannot outlive the benchmark. Dropping one ends it; an interrupt becomes an
//! error, so that it is dropped; and if the benchmark is killed, the kernel signals it.

use std::fs::{self, File};
use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use libc::c_int;

use crate::usage;

const START_TIMEOUT: Duration = Duration::from_secs(60);
const STOP_TIMEOUT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(10);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Catches interrupts, and raises the limit on open files for the benchmark and its children.
pub fn prepare() -> Result<()> {
    extern "C" fn note_interrupt(_: c_int) {
        INTERRUPTED.store(true, Ordering::Relaxed);
    }
    for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(signal, note_interrupt as extern "C" fn(c_int) as libc::sighandler_t) };
    }

    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a live `rlimit`.
    check(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) })?;
    limit.rlim_cur = limit.rlim_max;
    // SAFETY: as above.
    check(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }).context("raising the limit on open files")
}

pub fn check_interrupt() -> Result<()> {
    ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

pub fn is_root() -> bool {
    // SAFETY: takes no arguments and cannot fail.
    unsafe { libc::geteuid() == 0 }
}

pub fn sync_disks() {
    // SAFETY: takes no arguments and cannot fail.
    unsafe { libc::sync() }
}

/// Distinct loopback ports that were free a moment ago.
pub fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let mut listeners = Vec::new();
    let mut ports = [0; N];
    for port in &mut ports {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        *port = listener.local_addr()?.port();
        listeners.push(listener);
    }
    Ok(ports)
}

pub struct Process {
    child: Child,
    name: String,
    log: PathBuf,
    stop_signal: c_int,
    was_stopped: bool,
}

impl Process {
    /// Starts `command` with its output in `log`; `stop_signal` is the one that ends it quickly.
    /// Call this on the main thread: the kernel sends that signal when the calling thread ends.
    pub fn spawn(command: &mut Command, log: &Path, stop_signal: c_int) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let output = File::create(log).with_context(|| format!("creating {}", log.display()))?;
        // In a group of its own, Ctrl-C reaches it only through us and is not mistaken for a crash.
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0);
        // SAFETY: the closure makes one system call and allocates nothing, as is required after a fork.
        unsafe { command.pre_exec(move || check(libc::prctl(libc::PR_SET_PDEATHSIG, stop_signal as libc::c_ulong))) };
        let child = command.spawn().with_context(|| format!("starting {name}"))?;
        Ok(Self { child, name, log: log.to_owned(), stop_signal, was_stopped: false })
    }

    /// Runs `command` to its end, which must be a success.
    pub fn run(command: &mut Command, log: &Path) -> Result<()> {
        let mut process = Self::spawn(command, log, libc::SIGTERM)?;
        loop {
            check_interrupt()?;
            match process.child.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => bail!("{} ended with {status}", process.name),
                None => thread::sleep(POLL),
            }
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Repeats `probe` until it succeeds, while the process lives.
    pub fn wait_until<T>(&mut self, probe: impl Fn() -> Result<T>) -> Result<T> {
        let deadline = Instant::now() + START_TIMEOUT;
        loop {
            check_interrupt()?;
            if let Some(status) = self.child.try_wait()? {
                bail!("{} ended with {status}", self.name);
            }
            match probe() {
                Ok(value) => return Ok(value),
                Err(_) if Instant::now() < deadline => thread::sleep(POLL),
                Err(error) => bail!("{} did not get ready: {error:#}\n{}", self.name, self.log_tail()),
            }
        }
    }

    fn log_tail(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(&log[log.len().saturating_sub(4_000)..]).trim_end().to_owned()
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Signals only a child that has not been reaped, since after that its id may be a stranger's.
    pub fn stop(&mut self) {
        self.was_stopped |= self.is_running();
        if self.stop_signal != libc::SIGKILL && self.is_running() {
            kill(self.id(), self.stop_signal);
            let deadline = Instant::now() + STOP_TIMEOUT;
            while self.is_running() && Instant::now() < deadline {
                thread::sleep(POLL);
            }
        }
        if self.is_running() {
            for pid in usage::with_descendants(&[self.id()]) {
                kill(pid, libc::SIGKILL);
            }
            // Reaped here, so that its port and its locks are free when this returns.
            let _ = self.child.wait();
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
        let Ok(status) = self.child.wait() else { return };
        let ended_well = status.success() || (self.was_stopped && status.signal() == Some(self.stop_signal));
        // The log is about to go with its scratch folder, so show it if it explains anything.
        let log = self.log_tail();
        if !ended_well || log.contains("panicked") {
            eprintln!("  {} ended with {status}:\n{log}", self.name);
        }
    }
}

fn kill(pid: u32, signal: c_int) {
    // SAFETY: takes no pointers. It fails only if the process has already ended.
    unsafe { libc::kill(pid as libc::pid_t, signal) };
}

fn check(result: c_int) -> io::Result<()> {
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
