//! Group commit. One thread appends whatever the tenants have gathered during its last fsync. A request never waits
//! for a timer: only what a busy worker commits waits, briefly, for the units that it is about to finish too.

use std::{sync::Arc, time::Duration};

use parking_lot::{Condvar, Mutex};

use super::{Services, Tenant, tenant::Flush};

/// A commit costs as much processor time as ten small units.
const GATHER: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Journal {
    waiting: Mutex<Waiting>,
    wake: Condvar,
    /// Held from taking groups until they are durable.
    pub appending: Mutex<()>,
}

#[derive(Default)]
struct Waiting {
    tenants: Vec<Arc<Tenant>>,
    is_urgent: bool,
}

impl Journal {
    /// A tenant may ask twice, the second time urgently.
    pub fn request(&self, tenant: Arc<Tenant>, is_urgent: bool) {
        let mut waiting = self.waiting.lock();
        let is_news = waiting.tenants.is_empty() || (is_urgent && !waiting.is_urgent);
        waiting.tenants.push(tenant);
        waiting.is_urgent |= is_urgent;
        drop(waiting);
        if is_news {
            self.wake.notify_one();
        }
    }

    /// A worker has run out of units, so there is nothing to gather.
    pub fn hurry(&self) {
        let mut waiting = self.waiting.lock();
        if !waiting.tenants.is_empty() && !std::mem::replace(&mut waiting.is_urgent, true) {
            self.wake.notify_one();
        }
    }
}

pub fn start(services: &Arc<Services>) -> std::io::Result<()> {
    let services = services.clone();
    std::thread::Builder::new().name("journal".into()).spawn(move || {
        let Journal { waiting, wake, appending } = &services.journal;
        loop {
            let mut waiting = waiting.lock();
            wake.wait_while(&mut waiting, |waiting| waiting.tenants.is_empty());
            wake.wait_while_for(&mut waiting, |waiting| !waiting.is_urgent, GATHER);
            let Waiting { mut tenants, .. } = std::mem::take(&mut *waiting);
            drop(waiting);
            tenants.sort_unstable_by_key(Arc::as_ptr);
            tenants.dedup_by_key(|tenant| Arc::as_ptr(tenant));
            let _appending = appending.lock();
            append(&services, &tenants);
        }
    })?;
    Ok(())
}

fn append(services: &Services, tenants: &[Arc<Tenant>]) {
    let Ok(store) = services.store() else { return };
    let (mut groups, mut ends) = (Vec::new(), Vec::new());
    for tenant in tenants {
        let taken = tenant.try_with(Flush::Later, |state| {
            state.asked_journal = Flush::Later;
            state.engine.take_groups()
        });
        let Some(taken) = taken.map(Result::unwrap_or_default) else {
            services.journal.request(tenant.clone(), false);
            continue;
        };
        ends.extend(taken.last().map(|group| (tenant, group.position)));
        groups.extend(taken);
    }
    if groups.is_empty() {
        return;
    }
    match super::without_panic(|| store.append(&groups)) {
        Ok(()) => ends.into_iter().for_each(|(tenant, position)| tenant.outbox.release_through(position)),
        Err(error) => services.fail(&error),
    }
}
