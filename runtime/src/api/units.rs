//! Submitting, reading and acting on units.

use std::time::{Duration, Instant};

use hyper::StatusCode;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{reply::Reply, request::Request, routes::Answer};
use crate::{
    engine::{Engine, Order, Received, Submitted, UnitFilter, Watched, overview::Gist},
    model::{
        Code, Name, Pattern, Result, Span, Tid, Time,
        call::{Call, Form},
        draft::{Draft, ReplyTo},
        error::{keep_refusal, refuse},
        exchange,
        limits::at_most,
        text::without_bom,
        unit::{Action, Status},
        view::{Detail, UnitOrder, UnitView},
    },
};

const CALL_WAIT: Span = Span::seconds(10);
const LONGEST_EXCHANGE_WAIT: Span = Span::seconds(60);
/// How long an action in bulk keeps the engine before other commands get it.
const STRETCH: Duration = Duration::from_micros(800);
const REFUSALS_SHOWN: usize = 10;

pub async fn call(request: Request) -> Result<Reply> {
    let function: compact_str::CompactString = request.required("function")?;
    let reply_queues = request.repeated("reply_queue")?;
    let reply_to = match request.optional("reply_to")? {
        Some(function) => Some(Box::new(ReplyTo { function, queues: reply_queues })),
        None if reply_queues.is_empty() => None,
        None => refuse!(BadRequest, "`reply_queue` needs `reply_to`"),
    };
    let destinations: Vec<Name> = request.repeated("destination")?;
    let needs_json = || {
        destinations.is_empty()
            && request.tenant.modules().resolve(&function).is_ok_and(|target| !target.signature.takes_raw_body())
    };
    let (form, args) = match without_bom(&request.body).trim_ascii() {
        _ if !request.says_json() && !needs_json() => (Form::Raw, request.body.clone()),
        [] => (Form::Json, Call::NO_ARGS),
        json => (Form::Json, request.body.slice_ref(json)),
    };
    let draft = Draft {
        tid: request.idempotency_key()?,
        calls: vec![Call { function, form, args }],
        queues: request.repeated("queue")?,
        destinations,
        inbound_queues: request.repeated("inbound_queue")?,
        hold: request.flag("hold")?,
        hold_inbound: request.flag("hold_inbound")?,
        on_failure: request.word("on_failure")?.unwrap_or_default(),
        not_before: request.optional("not_before")?,
        delay: request.optional("delay")?,
        reply_to,
        passage: None,
        trace: None,
    };
    commit(&request, vec![draft], CALL_WAIT, |units| Reply::json(&units.first())).await
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Units")]
pub struct Units<T> {
    units: T,
}

pub async fn submit(request: Request) -> Result<Reply> {
    let Units::<Vec<Draft>> { units } = request.json()?;
    if units.is_empty() {
        refuse!(BadRequest, "a commit needs at least one unit in `units`");
    }
    commit(&request, units, Span(0), |units| Reply::json(&Units { units })).await
}

async fn commit(
    request: &Request,
    drafts: Vec<Draft>,
    default_wait: Span,
    render: impl FnOnce(&[UnitView]) -> Reply,
) -> Result<Reply> {
    let Request { tenant, token, .. } = request;
    let (wait, modules, limits) = (request.wait(default_wait)?, tenant.modules(), &request.node.services.limits);
    at_most(drafts.len(), "units", "units_in_commit", limits.units_in_commit)?;
    let (is_several, trace) = (drafts.len() > 1, request.trace());
    let check = |(index, mut draft): (usize, Draft)| {
        draft.trace = trace;
        let checked = token.rights.permit(&draft, &modules).and_then(|()| draft.check(&modules, limits));
        checked.map_err(|error| if is_several { error.at(format_args!("units[{index}]")) } else { error })
    };
    let checked = request.with_body(|| drafts.into_iter().enumerate().map(check).collect::<Result<Vec<_>>>())?;
    request.node.services.check_space()?;
    tenant.prefetch(&checked).await;
    tenant.room_to_write().await;
    let submit = |engine: &mut Engine| request.with_body(|| engine.submit(checked, &token.rights.principal));
    let units = observe(request, wait, Detail::Outcome, submit).await?;
    Ok(match units.iter().find(|unit| unit.status == Status::Failed).filter(|_| wait > Span(0)) {
        Some(failed) => {
            let error = failed.record.as_ref().and_then(|record| record.error.as_deref()).unwrap_or_default();
            let message =
                format!("the unit `{}` is stored, has failed, and waits for an operator: {error}", failed.tid);
            Reply::problem(&Code::UnitFailed.because(message), Some(&units))
        }
        None if units.iter().all(|unit| unit.status.is_success()) => render(&units),
        None => render(&units).with_status(StatusCode::ACCEPTED),
    })
}

/// The units that `command` names, once they have settled or `wait` has passed.
pub async fn observe(
    request: &Request,
    wait: Span,
    detail: Detail,
    command: impl FnOnce(&mut Engine) -> Result<Vec<Submitted>>,
) -> Result<Vec<UnitView>> {
    let watch = |engine: &mut Engine| {
        let units = command(engine)?;
        if wait > Span(0) { engine.watch(units, detail) } else { engine.show(units, detail).map(Watched::Now) }
    };
    request.tenant.wait(wait, watch).await
}

/// Of what [`observe`] gives for a command that names one unit.
pub fn only_one(mut units: Vec<UnitView>) -> UnitView {
    units.pop().expect("each unit that is named has a view")
}

pub async fn exchange(request: Request) -> Result<impl Answer> {
    let message: exchange::Request = request.json()?;
    let wait = message.wait.min(LONGEST_EXCHANGE_WAIT);
    let received = request.with_body(|| {
        Received::new(message, &request.token.rights, &request.tenant.modules(), &request.node.services.limits)
    })?;
    request.node.services.check_space()?;
    request.tenant.room_to_write().await;
    let answer: Box<exchange::Answer> = request.tenant.wait(wait, |engine| engine.receive(received)).await?;
    Ok(answer)
}

pub async fn show(request: Request) -> Result<impl Answer> {
    let (tid, only) = (request.required("tid")?, request.token.rights.sees_only());
    let units =
        observe(&request, request.wait(Span(0))?, Detail::Full, |engine| Ok(vec![engine.look_up(&tid, only)?])).await?;
    Ok(only_one(units))
}

pub async fn trace(request: Request) -> Result<impl Answer> {
    request.tenant.trace(&request.required("tid")?, request.optional("destination")?.as_ref()).await
}

pub async fn list(request: Request) -> Result<impl Answer> {
    let filter = UnitFilter {
        statuses: Vec::from_iter(request.word("status")?),
        by_delivery: request.parameters.text("destination")?.is_some(),
        queue: request.optional("queue")?,
        function: request.optional("function")?,
        destination: request.optional("destination")?,
        unqueued: request.optional("unqueued")?,
        principal: request.token.rights.sees_only().cloned(),
        submitted_since: None,
        error: request.parameters.text("error")?.map(Gist::of),
    };
    let list = match request.word("order")?.unwrap_or_default() {
        UnitOrder::Oldest => Engine::list_units,
        UnitOrder::Newest => Engine::list_newest_units,
    };
    request.page(|engine, cursor, limit| list(engine, &filter, cursor, limit)).await
}

#[derive(Serialize, JsonSchema)]
pub struct Confirmed {
    tid: Tid,
    confirmed: bool,
}

pub async fn confirm(request: Request) -> Result<impl Answer> {
    let tid: Tid = request.required("tid")?;
    request.actor_with_reason()?;
    request.tenant.execute(|engine| engine.confirm(&tid, request.token.rights.sees_only())).await?;
    Ok(Confirmed { tid, confirmed: true })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Confirmation {
    older_than: Span,
    reason: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct ConfirmedBefore {
    confirmed_before: Time,
}

pub async fn confirm_older(request: Request) -> Result<impl Answer> {
    let Confirmation { older_than, reason } = request.json()?;
    let actor = request.actor(reason)?;
    let before = request
        .tenant
        .execute(|engine| engine.confirm_older(older_than, request.token.rights.sees_only(), &actor))
        .await?;
    Ok(ConfirmedBefore { confirmed_before: before })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Options {
    reason: Option<String>,
    calls: Option<Vec<Call>>,
    destination: Option<Name>,
    #[serde(default)]
    force: bool,
}

pub async fn act(request: Request, action: Action) -> Result<impl Answer> {
    let Options { reason, calls, destination, force } = request.json()?;
    let (tid, actor) = (request.required("tid")?, request.actor(reason)?);
    let order =
        Order { destination: destination.or(request.optional("destination")?), calls, force, ..Order::new(action) };
    // A guest stops at its next pause, and only then has `cancel` had its effect.
    let wait = request.wait(if action == Action::Cancel { CALL_WAIT } else { Span(0) })?;
    let act = |engine: &mut Engine| {
        let seq = engine.seq_of(&tid)?;
        engine.act(seq, &order, &actor).map(|()| vec![Submitted::Repeat(seq)])
    };
    observe(&request, wait, Detail::Full, act).await.map(only_one)
}

/// What an action in bulk did, or in a dry run would do.
#[derive(Default, Serialize, JsonSchema)]
pub struct Tally {
    dry_run: bool,
    /// Those that the filter found.
    matched: usize,
    /// Those of them that the action applies to.
    count: usize,
    refusals: Vec<String>,
}

impl Tally {
    pub async fn of<T>(
        request: &Request,
        dry_run: bool,
        targets: &[T],
        act: impl Fn(&mut Engine, &T) -> Result<()>,
    ) -> Result<Self> {
        let mut tally = Self { dry_run, matched: targets.len(), ..Self::default() };
        let mut targets = targets.iter();
        while targets.len() > 0 {
            request.tenant.room_to_write().await;
            let stretch = |engine: &mut Engine| {
                let began = Instant::now();
                while let Some(target) = (began.elapsed() < STRETCH).then(|| targets.next()).flatten() {
                    tally.add(keep_refusal(act(engine, target))?);
                }
                Ok(())
            };
            request.tenant.execute(stretch).await?;
            tokio::task::yield_now().await;
        }
        request.tenant.query(|_| Ok(tally)).await
    }

    fn add(&mut self, outcome: Result<()>) {
        match outcome {
            Ok(()) => self.count += 1,
            Err(refusal) if self.refusals.len() < REFUSALS_SHOWN => self.refusals.push(refusal.message),
            Err(_) => {}
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Selection {
    status: Option<Status>,
    queue: Option<Pattern>,
    function: Option<Pattern>,
    destination: Option<Name>,
    unqueued: Option<bool>,
    since: Option<Time>,
    error: Option<String>,
    reason: Option<String>,
    #[serde(default)]
    force: bool,
    #[serde(default)]
    dry_run: bool,
}

pub async fn act_in_bulk(request: Request, action: Action) -> Result<impl Answer> {
    let Selection { status, queue, function, destination, unqueued, since, error, reason, force, dry_run } =
        request.json()?;
    if status.is_none() && queue.is_none() && function.is_none() && destination.is_none() && since.is_none() {
        refuse!(BadRequest, "say which units, with `status`, `queue`, `function`, `destination` or `since`");
    }
    let actor = request.actor(reason)?;
    let mut order = Order { force, dry_run, ..Order::new(action) };
    if action != Action::Purge {
        (order.destination, order.status) = (destination.clone(), status);
    }
    order.check(&actor)?;
    let statuses = match (status, action) {
        (Some(status), _) => vec![status],
        (None, Action::Cancel) => vec![Status::Running],
        (None, Action::Purge | Action::Resend) => Status::FINISHED.into(),
        (None, _) => [&Status::WAITING[..], &[Status::Running]].concat(),
    };
    let by_delivery = order.destination.is_some() || action == Action::Resend;
    let filter = UnitFilter {
        statuses,
        by_delivery,
        queue,
        function,
        destination,
        principal: None,
        unqueued,
        submitted_since: since,
        error: error.as_deref().map(Gist::of),
    };
    let place = |unit: UnitView| unit.record.map(|record| (record.counter, record.seq));
    let mut found = request.collect(|engine, cursor, limit| engine.list_units(&filter, cursor, limit), place).await?;
    found.sort_unstable();
    found.dedup();
    // From the tail, so that taking out a head lets none run that is about to be taken out too.
    if matches!(action, Action::Park | Action::Discard) {
        found.reverse();
    }
    Tally::of(&request, dry_run, &found, |engine, (_, seq)| engine.act(*seq, &order, &actor)).await
}
