//! Reading and following the log.

use tokio::time::{Instant, timeout_at};

use super::{request::Request, routes::Answer};
use crate::model::{Result, Span, error::refuse, log::LogFilter, view::Page};

/// Newest first; or with `after`, the later entries oldest first, and as `next` the id to give as `after` then.
pub async fn list(request: Request) -> Result<impl Answer> {
    let filter = LogFilter {
        level: request.word("level")?.unwrap_or_default(),
        audit: request.flag("audit")?,
        action: request.optional("action")?,
        principal: request.optional("principal")?,
        tid: request.optional("tid")?,
        queue: request.optional("queue")?,
        destination: request.optional("destination")?,
        since: request.optional("since")?,
        text: request.optional("text")?,
    };
    let (limit, wait, tenant) = (request.limit()?, request.wait(Span(0))?, &request.tenant);
    let mut after = match (request.optional::<u64>("after")?, request.parameters.text("cursor")?) {
        (Some(after), None) => after,
        (None, _) if wait == Span(0) => {
            return request.page(|engine, cursor, limit| engine.list_log(&filter, cursor, limit)).await;
        }
        _ => refuse!(BadRequest, "`wait` goes with `after`, and `cursor` with neither"),
    };
    let deadline = Instant::now() + wait.into();
    loop {
        let grew = tenant.log_grew.notified();
        let ((items, last), newest) =
            tenant.query(|engine| Ok((engine.log_after(&filter, after, limit)?, engine.last_log_id()))).await?;
        after = last;
        if !items.is_empty() || (last >= newest && (tenant.is_closing() || timeout_at(deadline, grew).await.is_err())) {
            return Ok(Page { items, next: Some(last.to_string()) });
        }
        tokio::task::yield_now().await;
    }
}
