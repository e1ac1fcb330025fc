//! Watched folders: each finished file becomes a document of its pipeline, once.
//!
//! A file is first claimed, by renaming it to a new TID in a hidden folder. It is deleted only when its document is
//! durable. What a crash leaves in the hidden folder is submitted again under the same TID, and so is no news.

mod inbox;

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::task::block_in_place;

use self::inbox::{Claim, Inbox, Sightings};
use super::Tenant;
use crate::{
    delivery::granted_folder,
    engine::Engine,
    model::{Code, Error, Name, Principal, Result},
    pipeline::{Pipeline, Watch},
};

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// Ends when the tenant is closed or has no folder to watch.
pub async fn watch(tenant: Weak<Tenant>) {
    let mut sightings = BTreeMap::<Name, Sightings>::new();
    while let Some(tenant) = tenant.upgrade().filter(|tenant| !tenant.is_closing()) {
        let watching = |engine: &Engine| {
            Ok(Vec::from_iter(engine.watching_pipelines().map(|(pipeline, saved)| (pipeline.clone(), saved.trusted))))
        };
        let pipelines = tenant.query(watching).await.unwrap_or_default();
        if pipelines.is_empty() {
            return;
        }
        sightings.retain(|name, _| pipelines.iter().any(|(pipeline, _)| pipeline.name == *name));
        let mut took_any = false;
        for (pipeline, trusted) in pipelines.iter().filter(|_| !tenant.terms().suspended) {
            let Some(watch) = &pipeline.watch else { continue };
            let taken =
                tenant.take_files(pipeline, watch, *trusted, sightings.entry(pipeline.name.clone()).or_default()).await;
            took_any |= taken.as_ref().is_ok_and(|count| *count > 0);
            let error = taken.err().map(|error| error.message);
            tenant.execute(|engine| engine.report_on_folder(&pipeline.name, error)).await.ok();
        }
        drop(tenant);
        if !took_any {
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }
}

impl Tenant {
    /// Says how many files it took.
    async fn take_files(
        &self,
        pipeline: &Arc<Pipeline>,
        watch: &Watch,
        trusted: bool,
        seen: &mut Sightings,
    ) -> Result<usize> {
        let failed = |error: std::io::Error| Code::Unavailable.because(format!("{}: {error}", watch.path.display()));
        let terms = (!trusted).then(|| self.terms());
        let folder = block_in_place(|| granted_folder(&watch.path, terms.as_deref()))?;
        let inbox = Inbox::new(folder, &format!("{}.{}", self.name, pipeline.name));
        self.services.check_space()?;
        self.execute(Engine::check_room_for_document).await?;
        let (claims, are_new) = block_in_place(|| inbox.claim(watch, seen)).map_err(failed)?;
        let (mut taken, mut outcome) = (&claims[..], Ok(claims.len()));
        for (index, claim) in claims.iter().enumerate() {
            match self.submit_file(pipeline, claim).await {
                Ok(()) => block_in_place(|| claim.remove()).map_err(failed)?,
                Err(error) if is_about_the_file(&error) => {
                    self.execute(|engine| engine.report_rejected_file(&pipeline.name, &claim.name, &error.message))
                        .await?;
                    block_in_place(|| inbox.reject(claim, &error.message)).map_err(failed)?;
                }
                Err(error) => {
                    // They wait in plain sight, unless one may have been stored.
                    if are_new && matches!(error.code, Code::QuotaExceeded | Code::NotFound) {
                        block_in_place(|| claims[index..].iter().rev().try_for_each(|claim| inbox.give_back(claim)))
                            .map_err(failed)?;
                    }
                    (taken, outcome) = (&claims[..index], Err(error));
                    break;
                }
            }
        }
        if !taken.is_empty() {
            block_in_place(|| inbox.sync()).map_err(failed)?;
            // No crash can bring these files back now. An IDoc with a number has another TID, which stays.
            self.execute(|engine| taken.iter().try_for_each(|claim| engine.confirm_file(&claim.tid))).await?;
        }
        outcome
    }

    async fn submit_file(&self, pipeline: &Pipeline, claim: &Claim) -> Result<()> {
        let limits = &self.services.limits;
        let units =
            block_in_place(|| pipeline.take(claim.read(limits.request_body)?, Some(claim.tid.clone()), limits))?;
        self.services.check_space()?;
        self.room_to_write().await;
        self.execute(|engine| engine.submit(units, &Principal::SYSTEM).map(drop)).await
    }
}

/// Any other trouble passes, and the file waits for that.
fn is_about_the_file(error: &Error) -> bool {
    matches!(error.code, Code::BadRequest | Code::BadArguments | Code::TooLarge | Code::TidReused)
}
