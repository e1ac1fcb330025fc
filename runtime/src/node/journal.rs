//! Group commit. One thread appends whatever the tenants have gathered during its last fsync; there is no timer.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::{Services, Tenant, tenant::Flush};

#[derive(Default)]
pub struct Journal {
    waiting: Mutex<Vec<Arc<Tenant>>>,
    wake: Condvar,
}

impl Journal {
    pub fn request(&self, tenant: Arc<Tenant>) {
        self.waiting.lock().push(tenant);
        self.wake.notify_one();
    }
}

pub fn start(services: &Arc<Services>) -> std::io::Result<()> {
    let services = services.clone();
    std::thread::Builder::new().name("journal".into()).spawn(move || {
        loop {
            let mut waiting = services.journal.waiting.lock();
            services.journal.wake.wait_while(&mut waiting, |waiting| waiting.is_empty());
            let tenants = std::mem::take(&mut *waiting);
            drop(waiting);
            append(&services, &tenants);
        }
    })?;
    Ok(())
}

fn append(services: &Services, tenants: &[Arc<Tenant>]) {
    let Ok(store) = services.store() else { return };
    let (mut groups, mut ends) = (Vec::new(), Vec::new());
    for tenant in tenants {
        let taken = tenant.with(Flush::Later, |state| {
            state.awaits_journal = false;
            state.engine.take_groups()
        });
        let taken = taken.unwrap_or_default();
        ends.extend(taken.last().map(|group| (tenant, group.position)));
        groups.extend(taken);
    }
    if groups.is_empty() {
        return;
    }
    match super::without_panic(|| store.append(&groups)) {
        Ok(()) => ends.into_iter().for_each(|(tenant, position)| tenant.mark_durable(position)),
        Err(error) => services.fail(&error),
    }
}
