//! Saving a pipeline, which takes the sandbox to load its files and the engine to check the documents under way.

use std::sync::Arc;

use super::Tenant;
use crate::{
    delivery::granted_folder,
    engine::{Engine, Plan},
    model::{Code, Name, Result, Span, error::refuse, log::Actor, view::Detail},
    pipeline::{Files, MOST_FILES, Pipeline},
};

const FILE_BYTES: usize = 8 << 20;

impl Tenant {
    /// With no `files`, the pipeline keeps those that it has.
    pub async fn put_pipeline(
        &self,
        name: &Name,
        toml: String,
        files: Option<Files>,
        by_admin: bool,
        actor: &Actor,
    ) -> Result<()> {
        let _turn = self.module_turn.lock().await;
        self.services.check_space()?;
        let plan = self.plan_pipeline(name, toml, files, by_admin).await?;
        let saved = async {
            self.execute(|engine| engine.check_pipeline(&plan)).await?;
            self.load_files(&plan, actor).await?;
            self.execute(|engine| engine.put_pipeline(&plan, actor)).await
        };
        let saved = saved.await;
        if saved.is_err() {
            self.execute(|engine| engine.tidy_pipeline(name)).await?;
        }
        // It may have a folder to watch.
        self.attention.notify_one();
        saved
    }

    /// It waits for a save, whose stylesheets it would otherwise take away.
    pub async fn delete_pipeline(&self, name: &Name, actor: &Actor) -> Result<()> {
        let _turn = self.module_turn.lock().await;
        self.execute(|engine| engine.delete_pipeline(name, actor)).await
    }

    async fn plan_pipeline(&self, name: &Name, toml: String, files: Option<Files>, by_admin: bool) -> Result<Plan> {
        let look = |engine: &mut Engine| {
            let old = engine.pipelines().get(name).ok().and_then(|old| Some(old.watch.as_ref()?.path.clone()));
            let trusted_folder = old.filter(|_| engine.saved_pipeline(name).is_ok_and(|saved| saved.trusted));
            let files = files.map_or_else(|| engine.pipeline_files(name), Ok)?;
            Ok((engine.next_pipeline_version()?, trusted_folder, files))
        };
        let (version, trusted_folder, files) = self.execute(look).await?;
        if files.len() > MOST_FILES
            || files.iter().map(|(name, text)| name.len() + text.len()).sum::<usize>() > FILE_BYTES
        {
            refuse!(TooLarge, "a pipeline can have {MOST_FILES} files, with {FILE_BYTES} bytes in all");
        }
        let pipeline = tokio::task::block_in_place(|| Pipeline::parse(name, version, &toml))?;
        let folder = pipeline.watch.as_ref().map(|watch| &watch.path);
        let trusted = if folder == trusted_folder.as_ref() { folder.is_some() } else { by_admin };
        if let Some(folder) = folder.filter(|_| !trusted) {
            let granted = tokio::task::block_in_place(|| granted_folder(folder, Some(&self.terms())));
            granted.err().filter(|error| error.code == Code::FolderNotGranted).map_or(Ok(()), Err)?;
        }
        Ok(Plan { pipeline: Arc::new(pipeline), toml, files, trusted })
    }

    /// Each file is loaded by a unit, so what a stylesheet may hold is the sandboxed module's business alone.
    async fn load_files(&self, plan: &Plan, actor: &Actor) -> Result<()> {
        let limits = &self.services.limits;
        for setup in plan.pipeline.setup_calls(&plan.files) {
            let (place, call) = setup?;
            self.room_to_write().await;
            if self.terms().suspended {
                refuse!(TenantSuspended, "the tenant is suspended, so no module can load the pipeline's files");
            }
            let load = |engine: &mut Engine| {
                let unit = engine.load_pipeline_file(call, &actor.principal)?;
                engine.watch(vec![unit], Detail::Summary)
            };
            for unit in self.wait(Span(limits.compile_time.0 + limits.unit_run_time.0), load).await? {
                match unit.record.and_then(|record| record.error) {
                    _ if unit.status.is_success() => {}
                    Some(error) => refuse!(BadRequest, "{place}: {error}"),
                    None => {
                        refuse!(Unavailable, "{place}: the unit `{}` that loads the file has not run yet", unit.tid)
                    }
                }
            }
        }
        Ok(())
    }
}
