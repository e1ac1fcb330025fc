//! Runs one unit: an instance for each module that it calls, under the clock.

use std::{
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::Poll,
    time::{Duration, Instant},
};

use smallvec::SmallVec;
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace, component};

use super::{
    BYTES_PER_INSTANCE, Sandbox, Tenancy,
    cache::Compiled,
    call::{Results, call},
    guest::{Context, Guest, MOST_HANDLES, Stop, with_engine},
    log::{Log, Shared},
};
use crate::{
    budget::Reservation,
    engine::{Failure, Halt, Report, Run, Transaction},
    model::{Name, arguments, call::payload_bytes, module::Module, text::shorten},
};

/// How often a guest that waits in a host call is checked for its time limit, a conflict or `cancel`.
const CHECK_EVERY: Duration = Duration::from_millis(50);

pub struct Instance {
    store: Store<Guest>,
    /// `None` until its first call.
    instance: Option<component::Instance>,
    /// Lets it outlive the unit.
    idle: Option<Reservation>,
}

/// The instances of modules with `reuse_instances`. Dropping them is right unless the unit committed.
#[derive(Default)]
pub struct Kept(Vec<(Arc<Compiled>, Instance)>);

impl Kept {
    pub fn keep(self) {
        self.0.into_iter().for_each(|(compiled, instance)| compiled.idle.lock().push(instance));
    }
}

/// What a unit has used up, whichever instance it is in.
struct Progress {
    log: Log,
    time: Duration,
    versions: SmallVec<[(Name, u32); 1]>,
    kept: Kept,
}

impl Instance {
    fn new(compiled: &Compiled, module: &Arc<Module>) -> Self {
        let mut store = Store::new(compiled.pre.engine(), Guest::new(module.clone()));
        store.limiter(|guest| guest);
        store.epoch_deadline_callback(|mut store| {
            store.data_mut().serve(|_| Ok(()))?;
            store.data().shared.has_yielded.store(true, Relaxed);
            Ok(UpdateDeadline::Yield(1))
        });
        Self { store, instance: None, idle: None }
    }

    fn reuse(compiled: &Compiled, module: &Arc<Module>, kept: &mut Kept) -> Option<Self> {
        let fits = |instance: &Self| Arc::ptr_eq(&instance.store.data().module, module);
        if let Some(index) = kept.0.iter().position(|(_, instance)| fits(instance)) {
            return Some(kept.0.swap_remove(index).1);
        }
        // Those made under older settings go.
        let mut idle = compiled.idle.lock();
        idle.retain(|instance| fits(instance) || instance.store.data().module.name != module.name);
        idle.iter().rposition(fits).map(|index| idle.swap_remove(index))
    }
}

impl Sandbox {
    pub async fn run(&self, run: Arc<Run>, tenancy: Arc<dyn Tenancy>) -> (Report, Kept) {
        match &run.step {
            Some(step) => Box::pin(self.run_step(step, &run, tenancy)).await,
            None => self.run_with_room(run, tenancy).await,
        }
    }

    pub(super) async fn run_with_room(&self, run: Arc<Run>, tenancy: Arc<dyn Tenancy>) -> (Report, Kept) {
        let mut bytes = BYTES_PER_INSTANCE;
        loop {
            let reservation = tenancy.room().running.reserve(bytes).await;
            let transaction = Transaction::new(&run);
            let context = Box::new(Context {
                run: run.clone(),
                tenancy: tenancy.clone(),
                transaction,
                reservation,
                value_bytes: 0,
                stop: None,
            });
            let log = Log::new(run.limits.unit_log.0 as usize);
            let mut progress = Progress { log, time: Duration::ZERO, versions: SmallVec::new(), kept: Kept::default() };
            let outcome = match self.run_calls(&run, &*tenancy, context, &mut progress).await {
                Ok(committed) => Ok(committed),
                Err(Stop::Halt(halt)) => Err(halt),
                // Waiting for more while holding some could go on for ever, so it lets go of all and starts again.
                Err(Stop::Crowded(needed)) => {
                    bytes = needed.saturating_mul(2).min(run.limits.unit_memory.0).max(BYTES_PER_INSTANCE);
                    continue;
                }
            };
            return (Report { outcome, versions: progress.versions, log: progress.log.into_lines() }, progress.kept);
        }
    }

    async fn run_calls(
        &self,
        run: &Run,
        tenancy: &dyn Tenancy,
        mut context: Box<Context>,
        progress: &mut Progress,
    ) -> Result<(Transaction, bytes::Bytes), Stop> {
        let mut results = Results::new(run.limits.request_body);
        let module_of = |index: usize| run.modules.resolve(&run.calls[index].function).map(|target| target.module);
        let mut next = 0;
        while next < run.calls.len() {
            let module = module_of(next).map_err(Halt::from)?;
            // Calls in a row to one module share its instance.
            let end = (next + 1..run.calls.len())
                .find(|&index| !module_of(index).is_ok_and(|other| Arc::ptr_eq(other, module)));
            let calls = next..end.unwrap_or(run.calls.len());
            next = calls.end;
            if progress.versions.iter().all(|(name, _)| *name != module.name) {
                progress.versions.push((module.name.clone(), module.version.number));
            }
            let unloadable =
                |error| Halt::Failed(Failure::retry(format!("the module `{}` cannot be loaded: {error}", module.name)));
            let compiled = self.load(tenancy, module).await.map_err(unloadable)?;
            let reused = module
                .settings
                .reuse_instances
                .then(|| Instance::reuse(&compiled, module, &mut progress.kept))
                .flatten();
            let mut instance = reused.unwrap_or_else(|| Instance::new(&compiled, module));

            let shared = instance.store.data().shared.clone();
            std::mem::swap(&mut *shared.log.lock(), &mut progress.log);
            instance.store.data_mut().context = Some(context);
            let work = call_all(&mut instance, &compiled, run, calls, &mut results);
            let outcome = self.supervise(pin!(work), &shared, run, tenancy, &mut progress.time).await;
            context = instance.store.data_mut().context.take().expect("nothing else takes it");
            std::mem::swap(&mut *shared.log.lock(), &mut progress.log);
            progress.log.end_lines();

            match outcome {
                Ok(Ok(())) => {}
                Ok(Err(trap)) => {
                    let allowed = instance.store.hostcall_fuel() as u64;
                    if handed_over_too_much(&trap) && allowed < run.limits.unit_memory.0 {
                        return Err(Stop::Crowded(4 * allowed));
                    }
                    return Err(context
                        .stop
                        .unwrap_or_else(|| Stop::fail(explain(&trap, &progress.log.last_words, run))));
                }
                Err(stop) => return Err(stop),
            }
            if module.settings.reuse_instances {
                let bytes = instance.store.data().bytes.max(BYTES_PER_INSTANCE);
                instance.idle = instance.idle.or_else(|| tenancy.room().idle.try_reserve(0));
                if instance.idle.as_mut().is_some_and(|idle| idle.grow_to(bytes)) {
                    progress.kept.0.push((compiled, instance));
                }
            }
        }
        Ok((context.transaction, results.finish()))
    }

    /// Polls `work` and keeps its time: on a worker and waiting in a host call, but not waiting for a worker.
    async fn supervise<T>(
        &self,
        mut work: Pin<&mut impl Future<Output = Result<T, Stop>>>,
        shared: &Shared,
        run: &Run,
        tenancy: &dyn Tenancy,
        time: &mut Duration,
    ) -> Result<T, Stop> {
        let mut waiting_since: Option<Instant> = None;
        let mut alarm: Option<Pin<Box<tokio::time::Sleep>>> = None;
        std::future::poll_fn(|waker| {
            self.keep_ticking();
            let since = waiting_since.take().unwrap_or_else(Instant::now);
            let polled = work.as_mut().poll(waker);
            let now = Instant::now();
            *time += now - since;
            let limit = run.limits.unit_run_time;
            if *time > limit.into() && !matches!(polled, Poll::Ready(Err(_))) {
                return Poll::Ready(Err(Stop::fail(format!(
                    "the unit ran longer than the time limit `unit_run_time` of {limit}"
                ))));
            }
            if polled.is_pending() {
                with_engine(tenancy, |engine| engine.check_run(run.id))?;
                if !shared.has_yielded.swap(false, Relaxed) {
                    waiting_since = Some(now);
                    if alarm.insert(Box::pin(tokio::time::sleep(CHECK_EVERY))).as_mut().poll(waker).is_ready() {
                        waker.waker().wake_by_ref();
                    }
                }
            }
            polled
        })
        .await
    }
}

/// The inner error is a trap.
async fn call_all(
    instance: &mut Instance,
    compiled: &Compiled,
    run: &Run,
    calls: std::ops::Range<usize>,
    results: &mut Results,
) -> Result<wasmtime::Result<()>, Stop> {
    let Instance { store, instance, .. } = instance;
    // The first tick may come at once, and most units are done long before the second.
    store.set_epoch_deadline(2);
    limit_handovers(store);
    let payload = payload_bytes(&run.calls);
    let instance = match *instance {
        Some(instance) => instance,
        None => match compiled.pre.instantiate_async(&mut *store).await {
            Ok(fresh) => *instance.insert(fresh),
            Err(trap) => return Ok(Err(trap)),
        },
    };
    for (index, each) in calls.map(|index| (index, &run.calls[index])) {
        let target = run.modules.resolve(&each.function).map_err(Halt::from)?;
        let arguments = arguments::decode(target.signature, each, &run.limits)
            .map_err(|error| Halt::from(error.at(&each.function)))?;
        // Strings are copied out of the payload.
        let bytes = arguments.bytes + (payload + each.args.len() + results.len()) as u64;
        store.data_mut().context.iter_mut().for_each(|context| context.value_bytes = bytes);
        store.data_mut().check_memory()?;
        limit_handovers(store);
        let func = compiled.exports[target.index].as_ref().and_then(|export| instance.get_func(&mut *store, export));
        let func = func.ok_or_else(|| Stop::fail(format!("the compiled module lacks `{}`", each.function)))?;
        match call(store, func, target.signature, arguments.values, results).await {
            Ok(Ok(())) => {}
            Ok(Err(failure)) if run.calls.len() > 1 => {
                let message = format!("calls[{index}] {}: {}", each.function, failure.message);
                return Err(Halt::Failed(Failure { message, ..failure }).into());
            }
            Ok(Err(failure)) => return Err(Halt::Failed(failure).into()),
            Err(trap) => return Ok(Err(trap)),
        }
    }
    Ok(Ok(()))
}

/// The host's copy of what a guest hands over can be far larger than the guest, which can then keep it waiting in a
/// `post-return` or a blocking call. So it may be only as large as the unit's reservation; a unit that needs more
/// starts again with more.
fn limit_handovers(store: &mut Store<Guest>) {
    if let Some(context) = &store.data().context {
        store.set_hostcall_fuel(context.reservation.bytes().min(context.run.limits.unit_memory.0) as usize);
    }
}

fn handed_over_too_much(trap: &wasmtime::Error) -> bool {
    trap.root_cause().to_string().contains("fuel")
}

fn explain(trap: &wasmtime::Error, last_words: &str, run: &Run) -> String {
    if last_words.starts_with("panic: ") {
        return last_words.into();
    }
    let cause = trap.root_cause().to_string();
    let what = match trap.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => "the guest overflowed its stack of 1 MiB: its recursion is too deep".into(),
        _ if matches!(trap.downcast_ref(), Some(component::ResourceTableError::Full)) => {
            format!("the guest holds more than the limit of {MOST_HANDLES} open handles")
        }
        _ if cause.contains("handle limit") => "the guest holds too many open handles to its own resources".into(),
        _ if handed_over_too_much(trap) => format!(
            "the guest handed over more at once than fits the limit `unit_memory` of {}",
            run.limits.unit_memory
        ),
        _ => format!("the guest trapped: {}", cause.trim_start_matches("wasm trap: ")),
    };
    let frames = trap.downcast_ref::<WasmBacktrace>().map_or(&[][..], WasmBacktrace::frames);
    let place = frames
        .iter()
        .find_map(|frame| frame.func_name())
        .map_or(String::new(), |name| format!(", in {}", shorten(name, 200)));
    let hint = if last_words.is_empty() { String::new() } else { format!("; its last log line: {last_words}") };
    format!("{what}{place}{hint}")
}
