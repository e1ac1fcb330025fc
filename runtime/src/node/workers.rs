//! The threads that run guests. Each takes the tenant that has had the least time for its weight, and gives one of
//! its units a slice. A guest that waits for something holds no thread.
//!
//! Waking a thread costs more than running a small unit. So one worker takes all that a network thread has gathered
//! in a round, and another is woken only when that one does not get through.

use std::{
    cell::Cell,
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use async_task::Runnable;
use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use super::{Services, Tenant, tenant::Flush, without_panic};
use crate::engine::Run;

/// A worker that has been busy this long wakes another for what is still waiting.
const RECRUIT_AFTER: Duration = Duration::from_millis(2);
/// If no worker has come for more in this time, they are all in long slices.
const LONG_SLICE: Duration = Duration::from_micros(200);

thread_local! {
    /// A worker comes back itself for what it offers.
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub struct Workers {
    line: Mutex<Line>,
    wake: Condvar,
    /// For the task that wakes a worker at the end of a network thread's round.
    wanted: Notify,
}

#[derive(Default)]
struct Line {
    claims: Vec<Claim>,
    /// The time used by the tenant that was last served. One that was idle starts here, not from what it has saved.
    floor: u64,
    /// When a slice last began, unless a worker has found nothing to do since.
    last_taken: Option<Instant>,
    is_waking: bool,
}

/// A tenant that wants a worker.
struct Claim {
    tenant: Arc<Tenant>,
    may_start: bool,
    woken: VecDeque<Runnable>,
    /// Starting and resuming take turns, so that neither waits for the other.
    starts_next: bool,
}

impl Workers {
    /// The tenant may have a unit to start.
    pub fn offer(&self, tenant: &Tenant) {
        let mut line = self.line.lock();
        line.claim(tenant).may_start = true;
        let is_unattended = || line.last_taken.is_none_or(|taken| taken.elapsed() > LONG_SLICE);
        if !IS_WORKER.get() && !line.is_waking && is_unattended() {
            line.is_waking = true;
            self.wanted.notify_one();
        }
    }

    fn resume(&self, tenant: &Tenant, runnable: Runnable) {
        self.line.lock().claim(tenant).woken.push_back(runnable);
        self.wake.notify_one();
    }

    /// A unit to resume, or else to start, and when its slice begins.
    fn next(
        &self,
        services: &Services,
        busy_since: &mut Instant,
        mut now: Instant,
    ) -> (Arc<Tenant>, Option<Runnable>, Instant) {
        let mut line = self.line.lock();
        loop {
            let used = line.claims.iter().map(|claim| claim.tenant.cpu_used.load(Relaxed));
            let Some((index, least)) = used.enumerate().min_by_key(|(_, used)| *used) else {
                line.last_taken = None;
                services.journal.hurry();
                self.wake.wait(&mut line);
                now = Instant::now();
                *busy_since = now;
                continue;
            };
            (line.floor, line.last_taken) = (line.floor.max(least), Some(now));
            let claim = &mut line.claims[index];
            let runnable = if claim.may_start && claim.starts_next { None } else { claim.woken.pop_front() };
            claim.starts_next = runnable.is_some();
            claim.may_start &= runnable.is_some();
            let stays = claim.may_start || !claim.woken.is_empty();
            let tenant = if stays { claim.tenant.clone() } else { line.claims.swap_remove(index).tenant };
            return (tenant, runnable, now);
        }
    }

    fn recruit(&self) {
        if !self.line.lock().claims.is_empty() {
            self.wake.notify_one();
        }
    }
}

impl Line {
    fn claim(&mut self, tenant: &Tenant) -> &mut Claim {
        let index = self.claims.iter().position(|claim| claim.tenant.id == tenant.id).unwrap_or_else(|| {
            tenant.cpu_used.fetch_max(self.floor, Relaxed);
            self.claims.push(Claim {
                tenant: tenant.shared(),
                may_start: false,
                woken: VecDeque::new(),
                starts_next: true,
            });
            self.claims.len() - 1
        });
        &mut self.claims[index]
    }
}

pub fn start(services: &Arc<Services>) -> std::io::Result<()> {
    for _ in 0..services.config.workers {
        let (services, runtime) = (services.clone(), tokio::runtime::Handle::current());
        std::thread::Builder::new().name("worker".into()).spawn(move || {
            let _for_timers = runtime.enter();
            IS_WORKER.set(true);
            work(&services);
        })?;
    }
    let services = services.clone();
    tokio::spawn(async move {
        let workers = &services.workers;
        loop {
            workers.wanted.notified().await;
            // To the back of the round, behind the requests that have arrived with this one.
            tokio::task::yield_now().await;
            workers.line.lock().is_waking = false;
            workers.recruit();
        }
    });
    Ok(())
}

fn work(services: &Services) {
    let (mut busy_since, mut now) = (Instant::now(), Instant::now());
    loop {
        let (tenant, resumed, began) = services.workers.next(services, &mut busy_since, now);
        let slice = || {
            let runnable = resumed.or_else(|| start_run(&tenant));
            if began - busy_since > RECRUIT_AFTER {
                busy_since = began;
                services.workers.recruit();
            }
            Ok(runnable.map(Runnable::run))
        };
        if let Err(error) = without_panic(slice) {
            // The engine would wait for the lost run for ever.
            services.fail(&error);
        }
        now = Instant::now();
        tenant.cpu_used.fetch_add((now - began).as_nanos() as u64 / u64::from(tenant.terms().weight), Relaxed);
    }
}

fn start_run(tenant: &Arc<Tenant>) -> Option<Runnable> {
    if tenant.is_closing() {
        return None;
    }
    let run = tenant.with(Flush::Later, |state| state.engine.start_run()).ok()??;
    let resume = {
        let tenant = tenant.clone();
        move |runnable| tenant.services.workers.resume(&tenant, runnable)
    };
    let (runnable, task) = async_task::spawn(run_unit(tenant.clone(), run), resume);
    task.detach();
    Some(runnable)
}

async fn run_unit(tenant: Arc<Tenant>, run: Run) {
    let id = run.id;
    tenant.room_to_write().await;
    let (report, kept) = tenant.services.sandbox.run(Arc::new(run), tenant.clone()).await;
    // The instance is put back before the lock is let go, so that the next unit of the queue finds it.
    let finish = |state: &mut super::tenant::State| Ok(state.engine.finish_run(id, report)?.then(|| kept.keep()));
    tenant.with(Flush::Soon, finish).ok();
}
