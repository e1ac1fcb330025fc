//! What a server and its descendants use, read from `/proc`. Memory is the proportional set size,
//! which counts a page that several processes share once in all, as PostgreSQL's buffers need.

use std::fs;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

/// A sample walks the server's page tables, which stalls it a little, so samples are rare.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(1);

/// In bytes.
#[derive(Clone, Copy)]
pub struct Memory {
    pub idle: u64,
    pub peak: u64,
}

pub fn memory(roots: &[u32]) -> u64 {
    let pss = |pid: &u32| -> Option<u64> {
        let rollup = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        let kib = rollup.lines().find_map(|line| line.strip_prefix("Pss:"))?.split_whitespace().next()?;
        Some(kib.parse::<u64>().ok()? * 1024)
    };
    with_descendants(roots).iter().filter_map(pss).sum()
}

/// Does `work`, and returns the highest sample of memory taken during it and at its end.
pub fn peak_memory<T>(roots: &[u32], work: impl FnOnce() -> T) -> (T, u64) {
    thread::scope(|scope| {
        let (working, finished) = mpsc::channel::<()>();
        let sampler = scope.spawn(move || {
            let mut peak = 0;
            while finished.recv_timeout(SAMPLE_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(memory(roots));
            }
            peak.max(memory(roots))
        });
        let outcome = work();
        drop(working);
        (outcome, sampler.join().expect("the sampler does not panic"))
    })
}

/// How many cores a process keeps busy over the next `period`.
pub fn busy_cores(pid: u32, period: Duration) -> f64 {
    let (start, before) = (Instant::now(), cpu_time(pid));
    thread::sleep(period);
    cpu_time(pid).saturating_sub(before).div_duration_f64(start.elapsed())
}

/// The CPU time so far of a process and the children that it has waited for. One that has ended has none.
pub fn cpu_time(pid: u32) -> Duration {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are to live values. A call that fails leaves its value as it is.
    unsafe {
        if libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) == 0 {
            libc::clock_gettime(clock, &mut time);
        }
    }
    let children: u64 = [CHILDREN_USER_TIME, CHILDREN_SYSTEM_TIME].iter().filter_map(|&field| stat(pid, field)).sum();
    // `/proc` counts in hundredths of a second.
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32) + Duration::from_millis(10 * children)
}

pub fn with_descendants(roots: &[u32]) -> Vec<u32> {
    let parents: Vec<(u32, u64)> = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .filter_map(|pid| Some((pid, stat(pid, PARENT)?)))
        .collect();
    let mut tree = roots.to_vec();
    let mut next = 0;
    while let Some(&member) = tree.get(next) {
        tree.extend(parents.iter().filter(|&&(_, parent)| parent == u64::from(member)).map(|&(pid, _)| pid));
        next += 1;
    }
    tree
}

// Fields of `/proc/PID/stat`, numbered as in proc(5).
const PARENT: usize = 4;
const CHILDREN_USER_TIME: usize = 16;
const CHILDREN_SYSTEM_TIME: usize = 17;

fn stat(pid: u32, field: usize) -> Option<u64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // Field 2 is a name in brackets, which may hold spaces.
    stat.rsplit_once(')')?.1.split_whitespace().nth(field - 3)?.parse().ok()
}
