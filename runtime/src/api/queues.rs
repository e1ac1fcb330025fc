//! Reading and controlling queues.

use std::time::Instant;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    overview::work_through,
    request::Request,
    routes::Answer,
    units::{Tally, observe},
};
use crate::{
    engine::{Engine, QueueAction, QueueFilter, Side, overview::Ranking},
    model::{
        Name, Pattern, QueueName, Result, Span,
        error::refuse,
        log::Actor,
        unit::Route,
        view::{Detail, Page, QueueOrder, QueueStatus, QueueView},
    },
};

const STEP_WAIT: Span = Span::seconds(10);

fn queue_of(request: &Request) -> Result<(Route, QueueName)> {
    Ok((request.optional("destination")?, request.required("name")?))
}

pub async fn list(request: Request, outbound: bool) -> Result<impl Answer> {
    let side = if outbound { Side::Outbound(request.optional("destination")?) } else { Side::Inbound };
    let filter = QueueFilter {
        side,
        pattern: request.optional("name")?.unwrap_or(Pattern::ALL),
        status: request.word("status")?,
    };
    let order = request.word("sort")?.unwrap_or_default();
    if order == QueueOrder::Name {
        return request.page(|engine, cursor, limit| engine.list_queues(&filter, cursor, limit)).await;
    }
    let mut ranking = Ranking::new(filter, order, request.parameters.text("cursor")?, request.limit()?)?;
    work_through(&request, |engine| engine.rank_queues(&mut ranking)).await?;
    let ranked = ranking.finish();
    request.page(|engine, cursor, limit| engine.list_ranked(&ranked, cursor, limit)).await
}

pub async fn show(request: Request) -> Result<impl Answer> {
    let (route, name) = queue_of(&request)?;
    request.tenant.query(|engine| engine.queue_view(&route, &name)).await
}

pub async fn list_units(request: Request) -> Result<impl Answer> {
    let (route, name) = queue_of(&request)?;
    request.page(|engine, cursor, limit| engine.list_queue_units(&route, &name, cursor, limit)).await
}

pub async fn list_locks(request: Request) -> Result<impl Answer> {
    Ok(Page::whole(request.tenant.query(|engine| Ok(engine.list_locks())).await?))
}

/// An action with its options.
struct Order {
    action: QueueAction,
    count: usize,
    drain: bool,
    dry_run: bool,
    actor: Actor,
}

impl Order {
    fn new(action: QueueAction, count: Option<usize>, drain: bool, dry_run: bool, actor: Actor) -> Result<Self> {
        if (count.is_some() && action != QueueAction::Step) || (drain && action != QueueAction::Lock) {
            refuse!(BadRequest, "`count` is for `step` alone, and `drain` for `lock`");
        }
        Ok(Self { action, count: count.unwrap_or(1), drain, dry_run, actor })
    }

    fn on_pattern(&self, engine: &mut Engine, side: &Side, pattern: &Pattern) -> Result<()> {
        match self.action {
            QueueAction::Lock if self.dry_run => Ok(()),
            QueueAction::Lock => engine.lock(side, pattern, self.drain, &self.actor),
            _ => engine.unlock(side, pattern, &self.actor, self.dry_run),
        }
    }

    fn on_queue(&self, engine: &mut Engine, route: &Route, name: &QueueName) -> Result<()> {
        let Self { actor, dry_run, .. } = self;
        match self.action {
            QueueAction::Lock | QueueAction::Unlock => self.on_pattern(engine, &Side::of(route), &name.clone().into()),
            QueueAction::Step => engine.step_queue(route, name, Some(self.count), actor, *dry_run),
            QueueAction::Activate => engine.step_queue(route, name, None, actor, *dry_run),
            QueueAction::Retry => engine.retry_queue(route, name, actor, *dry_run),
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    reason: Option<String>,
    count: Option<usize>,
    #[serde(default)]
    drain: bool,
}

/// The queue as it is after an action, or for a pattern just that.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
enum QueueOrLock {
    Queue(Box<QueueView>),
    Lock { pattern: Pattern, locked: bool },
}

pub async fn act(request: Request, action: QueueAction) -> Result<impl Answer> {
    let Options { reason, count, drain } = request.json()?;
    let order = Order::new(
        action,
        count.or(request.optional("count")?),
        drain || request.flag("drain")?,
        false,
        request.actor(reason)?,
    )?;
    let (pattern, destination): (Pattern, _) = (request.required("name")?, request.parameters.text("destination")?);
    if matches!(action, QueueAction::Lock | QueueAction::Unlock) && (!pattern.is_exact() || destination == Some("*")) {
        let side =
            if destination == Some("*") { Side::Outbound(None) } else { Side::of(&request.optional("destination")?) };
        request.tenant.execute(|engine| order.on_pattern(engine, &side, &pattern)).await?;
        return Ok(QueueOrLock::Lock { pattern, locked: action == QueueAction::Lock });
    }
    let (route, name) = queue_of(&request)?;
    let (began, wait) = (Instant::now(), request.wait(STEP_WAIT)?);
    request.tenant.execute(|engine| order.on_queue(engine, &route, &name)).await?;
    while matches!(action, QueueAction::Step | QueueAction::Activate) && !request.tenant.is_closing() {
        let left = Span(wait.0.saturating_sub(began.elapsed().as_millis() as u64));
        let head = |engine: &mut Engine| Ok(engine.stepped_head(&route, &name)?.into_iter().collect());
        // A unit that backs out does not settle, so the queue is looked at again now and then.
        if left == Span(0) || observe(&request, left.min(Span(200)), Detail::Summary, head).await?.is_empty() {
            break;
        }
    }
    request.tenant.query(|engine| engine.queue_view(&route, &name)).await.map(|queue| QueueOrLock::Queue(queue.into()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    name: Pattern,
    status: Option<QueueStatus>,
    #[serde(default)]
    outbound: bool,
    destination: Option<Name>,
    reason: Option<String>,
    count: Option<usize>,
    #[serde(default)]
    drain: bool,
    #[serde(default)]
    dry_run: bool,
}

pub async fn act_in_bulk(request: Request, action: QueueAction) -> Result<impl Answer> {
    let Selection { name, status, outbound, destination, reason, count, drain, dry_run } = request.json()?;
    let order = Order::new(action, count, drain, dry_run, request.actor(reason)?)?;
    let side = if outbound || destination.is_some() { Side::Outbound(destination) } else { Side::Inbound };
    let filter = QueueFilter { side, pattern: name, status };
    let queues = request
        .collect(
            |engine, cursor, limit| engine.list_queues(&filter, cursor, limit),
            |queue| Some((queue.destination, queue.name)),
        )
        .await?;
    Tally::of(&request, dry_run, &queues, |engine, (route, name)| order.on_queue(engine, route, name)).await
}
