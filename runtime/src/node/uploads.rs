//! Changes to a tenant's modules, which take the sandbox to compile and the engine to check the waiting units.

use bytes::Bytes;

use super::Tenant;
use crate::{
    engine::{Engine, Misfits, ModuleView},
    model::{Name, Result, log::Actor, module::ModuleChange},
    sandbox::Tenancy,
};

impl Tenant {
    pub async fn upload_module(&self, name: &Name, wasm: Bytes, force: bool, actor: &Actor) -> Result<ModuleView> {
        let _turn = self.module_turn.lock().await;
        self.services.check_space()?;
        self.execute(|engine| engine.check_upload(name, wasm.len() as u64)).await?;
        let (digest, functions) = self.services.sandbox.admit(self.room(), &wasm).await?;
        self.room_to_write().await;
        self.change_modules(force, |engine, misfits| engine.upload(name, &wasm, digest, &functions, misfits, actor))
            .await?;
        self.query(|engine| engine.module_view(name)).await
    }

    pub async fn change_module(
        &self,
        name: &Name,
        change: &ModuleChange,
        force: bool,
        actor: &Actor,
    ) -> Result<ModuleView> {
        let _turn = self.module_turn.lock().await;
        self.change_modules(force, |engine, misfits| engine.change_module(name, change, misfits, actor)).await?;
        self.query(|engine| engine.module_view(name)).await
    }

    pub async fn remove_module(&self, name: &Name, force: bool, actor: &Actor) -> Result<()> {
        let _turn = self.module_turn.lock().await;
        self.change_modules(force, |engine, misfits| engine.remove_module(name, misfits, actor)).await
    }

    /// Repeats `step` until it is through, and leaves on disk the native code of the active versions only.
    async fn change_modules(
        &self,
        force: bool,
        step: impl Fn(&mut Engine, Option<&mut Misfits>) -> Result<bool>,
    ) -> Result<()> {
        let mut misfits = (!force).then(Misfits::default);
        let outcome = loop {
            match self.execute(|engine| step(engine, misfits.as_mut())).await {
                Ok(false) => tokio::task::yield_now().await,
                outcome => break outcome.map(drop),
            }
        };
        let active: Vec<_> = self.modules().0.values().map(|module| module.version.digest).collect();
        self.services.sandbox.prune(self.id, &active);
        outcome
    }
}
