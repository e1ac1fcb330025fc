//! The threads that run guests. Each takes the tenant that has had the least time for its weight, and gives one of
//! its units a slice. A guest that waits for something holds no thread.

use std::{
    cell::Cell,
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Instant,
};

use async_task::Runnable;
use parking_lot::{Condvar, Mutex};

use super::{Services, Tenant, tenant::Flush, without_panic};
use crate::engine::Run;

thread_local! {
    /// This thread is a worker that is about to look for work, so what it offers needs no other woken.
    static LOOKS_NEXT: Cell<bool> = const { Cell::new(false) };
}

#[derive(Default)]
pub struct Workers {
    line: Mutex<Line>,
    wake: Condvar,
}

#[derive(Default)]
struct Line {
    claims: Vec<Claim>,
    /// The time used by the tenant that was last served. One that was idle starts here, not from what it has saved.
    floor: u64,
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
        self.claim(tenant, |claim| claim.may_start = true);
    }

    fn claim(&self, tenant: &Tenant, change: impl FnOnce(&mut Claim)) {
        let mut line = self.line.lock();
        let index = line.claims.iter().position(|claim| claim.tenant.id == tenant.id).unwrap_or_else(|| {
            tenant.cpu_used.fetch_max(line.floor, Relaxed);
            line.claims.push(Claim {
                tenant: tenant.shared(),
                may_start: false,
                woken: VecDeque::new(),
                starts_next: true,
            });
            line.claims.len() - 1
        });
        change(&mut line.claims[index]);
        drop(line);
        if !LOOKS_NEXT.get() {
            self.wake.notify_one();
        }
    }

    /// A unit to resume, or else to start.
    fn next(&self) -> (Arc<Tenant>, Option<Runnable>) {
        let mut line = self.line.lock();
        loop {
            let used = line.claims.iter().map(|claim| claim.tenant.cpu_used.load(Relaxed));
            let Some((index, least)) = used.enumerate().min_by_key(|(_, used)| *used) else {
                self.wake.wait(&mut line);
                continue;
            };
            line.floor = line.floor.max(least);
            let claim = &mut line.claims[index];
            let runnable = if claim.may_start && claim.starts_next { None } else { claim.woken.pop_front() };
            claim.starts_next = runnable.is_some();
            claim.may_start &= runnable.is_some();
            let tenant = if claim.may_start || !claim.woken.is_empty() {
                claim.tenant.clone()
            } else {
                line.claims.swap_remove(index).tenant
            };
            if !line.claims.is_empty() {
                self.wake.notify_one();
            }
            return (tenant, runnable);
        }
    }
}

pub fn start(services: &Arc<Services>) -> std::io::Result<()> {
    for _ in 0..services.config.workers {
        let (services, runtime) = (services.clone(), tokio::runtime::Handle::current());
        std::thread::Builder::new().name("worker".into()).spawn(move || {
            let _for_timers = runtime.enter();
            loop {
                let (tenant, runnable) = services.workers.next();
                let began = Instant::now();
                LOOKS_NEXT.set(false);
                if let Err(error) = without_panic(|| Ok(runnable.or_else(|| start_run(&tenant)).map(Runnable::run))) {
                    // The engine would wait for the lost run for ever.
                    services.fail(&error);
                }
                tenant
                    .cpu_used
                    .fetch_add(began.elapsed().as_nanos() as u64 / u64::from(tenant.terms().weight), Relaxed);
            }
        })?;
    }
    Ok(())
}

fn start_run(tenant: &Arc<Tenant>) -> Option<Runnable> {
    if tenant.is_closing() {
        return None;
    }
    let run = tenant.with(Flush::Later, |state| state.engine.start_run()).ok()??;
    let resume = {
        let tenant = tenant.clone();
        move |runnable| tenant.services.workers.claim(&tenant, |claim| claim.woken.push_back(runnable))
    };
    let (runnable, task) = async_task::spawn(run_unit(tenant.clone(), run), resume);
    task.detach();
    Some(runnable)
}

async fn run_unit(tenant: Arc<Tenant>, run: Run) {
    let id = run.id;
    tenant.room_to_write().await;
    let (report, kept) = tenant.services.sandbox.run(Arc::new(run), tenant.clone()).await;
    LOOKS_NEXT.set(true);
    tenant
        .with(Flush::Now, |state| {
            // Before the lock is let go, so that the next unit of the queue finds the instance.
            Ok(state.engine.finish_run(id, report)?.then(|| kept.keep()))
        })
        .ok();
}
