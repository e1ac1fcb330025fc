//! Who runs guests. Each free worker takes the tenant that has had the least time for its weight, and gives one of
//! its units a slice. A guest that waits for something holds no thread.
//!
//! Moving a small unit to another core costs more than running it. So a network thread runs the small units that
//! its round of requests has brought, and wakes a worker for all else.

use std::{
    cell::Cell,
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use async_task::Runnable;
use parking_lot::{Condvar, Mutex};
use rustix::time::{ClockId, clock_gettime};
use tokio::{sync::Notify, task::yield_now};

use super::{
    Services, Tenant, now,
    tenant::{Flush, State},
    without_panic,
};
use crate::{
    engine::Run,
    model::{Span, call::payload_bytes},
};

const SMALL_UNIT: Duration = Duration::from_micros(100);
const SMALL_PAYLOAD: usize = 64 << 10;
/// If no worker has come for more in this time, they are all in long slices.
const LONG_SLICE: Duration = Duration::from_micros(200);
const LOOK_FOR_HELP_EVERY: Duration = Duration::from_millis(1);
/// The longest that a network thread runs units before it sees to its connections: enough for a few hundred.
const TURN: Duration = Duration::from_millis(4);
/// What is left after so many turns is a backlog, which is the workers' job.
const MOST_TURNS: usize = 3;
/// A tenant whose unit overruns a turn stays off the network threads for so many times the excess.
const BAN_FACTOR: u32 = 500;

thread_local! {
    /// This thread comes back itself for what it offers.
    static IS_WORKING: Cell<bool> = const { Cell::new(false) };
}

/// How a tenant has used the workers.
pub struct Share {
    /// Nanoseconds, divided by its weight.
    used: AtomicU64,
    /// A moving average, in nanoseconds.
    usual_slice: AtomicU64,
    banned_until: AtomicU64,
}

impl Default for Share {
    fn default() -> Self {
        Self { used: 0.into(), usual_slice: (LONG_SLICE.as_nanos() as u64).into(), banned_until: 0.into() }
    }
}

impl Share {
    fn has_small_units(&self) -> bool {
        Duration::from_nanos(self.usual_slice.load(Relaxed)) < SMALL_UNIT
    }

    fn charge(&self, slice: Duration, weight: u32) {
        let (slice, usual) = (slice.as_nanos() as u64, self.usual_slice.load(Relaxed));
        self.used.fetch_add(slice / u64::from(weight), Relaxed);
        // The cap keeps one pause by the operating system from looking like a long unit.
        self.usual_slice.store((usual * 7 + slice.min(usual * 4 + SMALL_UNIT.as_nanos() as u64)) / 8, Relaxed);
    }
}

#[derive(Default)]
pub struct Workers {
    line: Mutex<Line>,
    wake: Condvar,
    /// For the task that sees to new units at the end of a network thread's round.
    wanted: Notify,
}

#[derive(Default)]
struct Line {
    claims: Vec<Claim>,
    /// The time used by the tenant that was last served. One that was idle starts here, not from what it has saved.
    floor: u64,
    /// Which worker last began a slice and when, unless one has found nothing to do since.
    last_taken: Option<(usize, Instant)>,
}

/// A tenant that wants a worker.
struct Claim {
    tenant: Arc<Tenant>,
    may_start: bool,
    woken: VecDeque<Runnable>,
    /// Starting and resuming take turns, so that neither waits for the other.
    starts_next: bool,
}

/// A unit to resume, or else one to start.
struct Slice(Arc<Tenant>, Option<Runnable>);

impl Line {
    fn claim(&mut self, tenant: &Tenant) -> &mut Claim {
        let index = self.claims.iter().position(|claim| std::ptr::eq(&*claim.tenant, tenant)).unwrap_or_else(|| {
            tenant.share.used.fetch_max(self.floor, Relaxed);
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

    /// The slice that is next, if its claim `suits`.
    fn take(&mut self, suits: impl FnOnce(&Claim) -> bool) -> Option<Slice> {
        let used = self.claims.iter().map(|claim| claim.tenant.share.used.load(Relaxed));
        let (index, least) =
            used.enumerate().min_by_key(|(_, used)| *used).filter(|(index, _)| suits(&self.claims[*index]))?;
        self.floor = self.floor.max(least);
        let claim = &mut self.claims[index];
        let runnable = if claim.may_start && claim.starts_next { None } else { claim.woken.pop_front() };
        claim.starts_next = runnable.is_some();
        claim.may_start &= runnable.is_some();
        let stays = claim.may_start || !claim.woken.is_empty();
        Some(Slice(if stays { claim.tenant.clone() } else { self.claims.swap_remove(index).tenant }, runnable))
    }

    /// One tenant's small units spend much of their time under its lock, where a second worker only gets in the way.
    fn has_work_for_two(&self) -> bool {
        match &self.claims[..] {
            [claim] => !claim.tenant.share.has_small_units() || !claim.woken.is_empty(),
            claims => !claims.is_empty(),
        }
    }
}

impl Workers {
    /// The tenant may have a unit to start.
    pub fn offer(&self, tenant: &Tenant) {
        let mut line = self.line.lock();
        line.claim(tenant).may_start = true;
        if !IS_WORKING.get() && line.last_taken.is_none_or(|(_, at)| at.elapsed() > LONG_SLICE) {
            self.wanted.notify_one();
        }
    }

    fn resume(&self, tenant: &Tenant, runnable: Runnable) {
        self.line.lock().claim(tenant).woken.push_back(runnable);
        self.wake.notify_one();
    }

    fn wake_one_if(&self, is_wanted: impl FnOnce(&Line) -> bool) {
        if is_wanted(&self.line.lock()) {
            self.wake.notify_one();
        }
    }
}

pub fn start(services: &Arc<Services>) -> std::io::Result<()> {
    for number in 0..services.config.workers {
        let (services, runtime) = (services.clone(), tokio::runtime::Handle::current());
        std::thread::Builder::new().name("worker".into()).spawn(move || {
            let _for_timers = runtime.enter();
            IS_WORKING.set(true);
            work(&services, number);
        })?;
    }
    let services = services.clone();
    tokio::spawn(async move {
        loop {
            services.workers.wanted.notified().await;
            for _ in 0..MOST_TURNS {
                // To the back of the round, behind the requests that have arrived.
                yield_now().await;
                if !take_turn(&services) {
                    break;
                }
            }
            services.workers.wake_one_if(|line| !line.claims.is_empty());
        }
    });
    Ok(())
}

fn work(services: &Services, me: usize) {
    let workers = &services.workers;
    let (mut now, mut looked_for_help) = (Instant::now(), Instant::now());
    loop {
        let mut line = workers.line.lock();
        let has_company = line.last_taken.is_some_and(|(by, at)| by != me && now - at < LONG_SLICE);
        let is_needed = !has_company || line.has_work_for_two();
        let Some(slice) = line.take(|_| is_needed) else {
            if line.claims.is_empty() {
                line.last_taken = None;
                services.journal.hurry();
            }
            workers.wake.wait(&mut line);
            now = Instant::now();
            continue;
        };
        line.last_taken = Some((me, now));
        drop(line);
        let looks_for_help = now - looked_for_help > LOOK_FOR_HELP_EVERY || !slice.0.share.has_small_units();
        if looks_for_help {
            looked_for_help = now;
        }
        now = slice.run(now, looks_for_help);
    }
}

/// Runs small units on this network thread, and says whether more of them may be waiting.
fn take_turn(services: &Services) -> bool {
    let processor_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let (began, used_before, clock) = (Instant::now(), processor_time(), now());
    let suits = |Claim { tenant, woken, .. }: &Claim| {
        woken.is_empty() && tenant.share.has_small_units() && tenant.share.banned_until.load(Relaxed) < clock.0
    };
    let mut time = began;
    IS_WORKING.set(true);
    let has_more = loop {
        let Some(slice) = services.workers.line.lock().take(suits) else { break false };
        let tenant = slice.0.clone();
        time = slice.run(time, false);
        if time - began > TURN {
            let ban = (processor_time() - used_before).saturating_sub(TURN + TURN / 2) * BAN_FACTOR;
            tenant.share.banned_until.store((clock + Span(ban.as_millis() as u64)).0 - 1, Relaxed);
            break true;
        }
    };
    IS_WORKING.set(false);
    services.journal.hurry();
    has_more
}

impl Slice {
    /// Returns when it ended.
    fn run(self, began: Instant, looks_for_help: bool) -> Instant {
        let Self(tenant, resumed) = self;
        let slice = || {
            let runnable = resumed.or_else(|| start_run(&tenant));
            if looks_for_help {
                tenant.services.workers.wake_one_if(Line::has_work_for_two);
            }
            Ok(runnable.map(Runnable::run))
        };
        if let Err(error) = without_panic(slice) {
            // The engine would wait for the lost run for ever.
            tenant.close();
            tenant.report(&error);
        }
        let ended = Instant::now();
        tenant.share.charge(ended - began, tenant.terms().weight);
        ended
    }
}

fn start_run(tenant: &Arc<Tenant>) -> Option<Runnable> {
    if tenant.is_closing() {
        return None;
    }
    let Some(started) = tenant.try_with(Flush::Later, |state| state.engine.start_run()) else {
        tenant.services.workers.offer(tenant);
        return None;
    };
    let run = started.ok()??;
    let resume = {
        let tenant = tenant.clone();
        move |runnable| tenant.services.workers.resume(&tenant, runnable)
    };
    let (runnable, task) = async_task::spawn(run_unit(tenant.clone(), Arc::new(run)), resume);
    task.detach();
    Some(runnable)
}

async fn run_unit(tenant: Arc<Tenant>, run: Arc<Run>) {
    let id = run.id;
    if payload_bytes(&run.calls) > SMALL_PAYLOAD {
        // Only workers resume, so no network thread decodes it.
        yield_now().await;
    }
    tenant.room_to_write().await;
    let (report, kept) = tenant.services.sandbox.run(run, tenant.clone()).await;
    // The instance is put back before the lock is let go, so that the next unit of the queue finds it.
    let finish = |state: &mut State| Ok(state.engine.finish_run(id, report)?.then(|| kept.keep()));
    tenant.with(Flush::Soon, finish).ok();
}
