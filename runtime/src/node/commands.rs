//! The ways in which a request reaches a tenant's engine. None returns what is not durable yet.

use tokio::sync::oneshot;

use super::{Tenant, tenant::Flush};
use crate::{
    engine::{Engine, Signal, WaitId, Watched, prefetch},
    model::{Code, Result, Span, draft::Checked, error::keep_refusal},
};

/// Ends a wait whose request has gone away.
struct EndWait<'a>(&'a Tenant, WaitId);

impl Drop for EndWait<'_> {
    fn drop(&mut self) {
        self.0.with(Flush::Now, |state| state.engine.end_wait(self.1)).ok();
    }
}

impl Tenant {
    pub(super) async fn durable(&self, receiver: oneshot::Receiver<()>) -> Result<()> {
        receiver.await.map_err(|_| self.services.unavailable())
    }

    /// Comes before a submit, so that it does not wait for PostgreSQL while it has the engine.
    pub async fn prefetch(&self, units: &[Checked]) {
        let Some(Ok(store)) = self.services.config.store.is_some().then(|| self.services.store()) else { return };
        if let Some(postgres) = store.shared() {
            postgres.prefetch(self.id, &postgres.uncached(self.id, prefetch::for_submit(units))).await;
        }
    }

    /// Runs a command. Its outcome, even a refusal, is returned once the state that it saw is durable.
    pub async fn execute<T>(&self, command: impl FnOnce(&mut Engine) -> Result<T>) -> Result<T> {
        let (outcome, receiver) =
            self.with(Flush::Now, |state| Ok((run(&mut state.engine, command)?, state.when_durable())))?;
        self.durable(receiver).await.and(outcome)
    }

    pub async fn query<T>(&self, look: impl FnOnce(&Engine) -> Result<T>) -> Result<T> {
        self.execute(|engine| look(engine)).await
    }

    /// A look whose outcome must not be passed on before a later `query` or `execute` has returned.
    pub fn peek<T>(&self, look: impl FnOnce(&Engine) -> Result<T>) -> Result<T> {
        self.with(Flush::Later, |state| Ok(look(&state.engine)))?
    }

    /// Runs a command that may start a wait, which lasts at most `patience`.
    pub async fn wait<T>(&self, patience: Span, command: impl FnOnce(&mut Engine) -> Result<Watched<T>>) -> Result<T>
    where
        Signal: TryInto<T>,
    {
        enum Started<T> {
            Ended(Result<T>, oneshot::Receiver<()>),
            Waiting(WaitId, oneshot::Receiver<Signal>),
        }
        let started = self.with(Flush::Later, |state| {
            Ok(match run(&mut state.engine, command)? {
                Ok(Watched::Now(value)) => Started::Ended(Ok(value), state.when_durable()),
                Err(refusal) => Started::Ended(Err(refusal), state.when_durable()),
                Ok(Watched::Later(id)) => {
                    let (sender, receiver) = oneshot::channel();
                    state.waits.insert(id, sender);
                    Started::Waiting(id, receiver)
                }
            })
        })?;
        let (id, mut receiver) = match started {
            Started::Ended(outcome, receiver) => return self.durable(receiver).await.and(outcome),
            Started::Waiting(id, receiver) => (id, receiver),
        };
        let end_wait = EndWait(self, id);
        let patience = if self.is_closing() { Span(0) } else { patience };
        let signal = match tokio::time::timeout(patience.into(), &mut receiver).await {
            Ok(signal) => {
                std::mem::forget(end_wait);
                signal
            }
            Err(_) => {
                drop(end_wait);
                receiver.await
            }
        };
        signal.ok().and_then(|signal| signal.try_into().ok()).ok_or_else(|| self.services.unavailable())
    }

    pub(super) fn end_waits(&self) {
        self.with(Flush::Now, |state| state.waits.keys().try_for_each(|id| state.engine.end_wait(*id))).ok();
        self.log_grew.notify_waiters();
    }
}

/// A damaged record that a command meets before it has written anything fails that request alone.
fn run<T>(engine: &mut Engine, command: impl FnOnce(&mut Engine) -> Result<T>) -> Result<Result<T>> {
    let before = engine.unfolded_bytes();
    match command(engine) {
        Err(error) if error.code == Code::Damaged && engine.unfolded_bytes() == before => Ok(Err(error)),
        outcome => keep_refusal(outcome),
    }
}
