//! The right to change the catalogue. On PostgreSQL that is its partition's lease, which a node takes for one change
//! or one reading and then gives back.

use std::{sync::Arc, time::Duration};

use tokio::{sync::MutexGuard, time::Instant};

use super::{Node, catalogue::CATALOGUE};
use crate::{
    model::{Result, error::refuse},
    store::{Position, Store},
};

const ASK_AGAIN_AFTER: Duration = Duration::from_millis(10);

pub struct Turn<'a> {
    node: &'a Node,
    store: Arc<dyn Store>,
    _on_this_node: MutexGuard<'a, ()>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.store.shared().map(|postgres| postgres.release(&[CATALOGUE])) {
            self.node.services.fail(&error);
        }
    }
}

impl Node {
    /// While it is held, the catalogue in memory is the one in the store.
    pub(super) async fn catalogue_turn(&self) -> Result<Turn<'_>> {
        self.among_nodes(self.catalogue_turn.lock().await).await
    }

    /// Says whether it was behind.
    pub(super) async fn catch_up_with_catalogue(&self, position: Position) -> Result<bool> {
        let is_behind = || self.catalogue.read().position < Some(position);
        if !is_behind() {
            return Ok(false);
        }
        let on_this_node = self.catalogue_turn.lock().await;
        if is_behind() {
            self.among_nodes(on_this_node).await?;
        }
        Ok(true)
    }

    pub(super) async fn among_nodes<'a>(&'a self, on_this_node: MutexGuard<'a, ()>) -> Result<Turn<'a>> {
        let store = self.services.store()?;
        let Some(postgres) = store.shared() else { return Ok(Turn { node: self, store, _on_this_node: on_this_node }) };
        let deadline = Instant::now() + self.patience();
        while self.on_store(|_| postgres.take(&[CATALOGUE]))?.is_empty() {
            if Instant::now() > deadline {
                refuse!(Unavailable, "other nodes are busy with tenants and tokens: try again");
            }
            tokio::time::sleep(ASK_AGAIN_AFTER).await;
            // The node that has it may be dead.
            self.on_store(|_| postgres.look(CATALOGUE))?;
        }
        let turn = Turn { node: self, store: store.clone(), _on_this_node: on_this_node };
        self.on_store(|_| {
            let position = postgres.look(CATALOGUE)?.position;
            let is_current = self.catalogue.read().position == Some(position);
            if is_current { Ok(()) } else { self.load_catalogue(&store) }
        })?;
        Ok(turn)
    }
}
