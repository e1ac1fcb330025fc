//! Runs guests on wasmtime. Nothing outside this module names a wasmtime type.

mod cache;
mod call;
mod compile;
mod guest;
mod host;
mod log;
mod outgoing;
mod run;
mod signatures;
mod step;
mod values;
mod vetted;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use wasmtime::{Config, Enabled, InstanceAllocationStrategy, PoolingAllocationConfig, component::Linker};

pub use self::compile::compile_in_this_process;
use self::guest::Guest;
use crate::{
    budget::{Account, Budget},
    engine::Engine,
    model::{Code, Result, limits::Limits, tenant::Terms},
    store::PartitionId,
};

/// The least that an instance counts against a budget, which so bounds their number too.
const BYTES_PER_INSTANCE: u64 = 8 << 20;
/// For instances that wait to be reused.
const IDLE_BUDGET: u64 = 512 << 20;
/// A guest gives up its worker after two to four milliseconds.
const EPOCH: Duration = Duration::from_millis(2);

/// The tenant that a guest runs for.
#[async_trait::async_trait]
pub trait Tenancy: Send + Sync {
    fn room(&self) -> &Room;

    fn terms(&self) -> Arc<Terms>;

    /// Does not call `look` if the engine has gone.
    fn read(&self, look: &mut dyn FnMut(&mut Engine));

    /// Waits until all that has been committed so far is durable.
    async fn durable(&self) -> Result<()>;
}

/// One tenant's part of the sandbox.
pub struct Room {
    id: PartitionId,
    running: Arc<Account>,
    idle: Arc<Account>,
    /// One compilation at a time for each tenant.
    compiling: tokio::sync::Mutex<()>,
}

pub struct Options {
    /// Holds native code, so only this process may write to it.
    pub cache: PathBuf,
    /// A program that calls [`compile_in_this_process`] when run with `compile-module`.
    pub compiler: PathBuf,
    /// For all running guests together. At least twice the limit of one.
    pub memory: u64,
    pub limits: Arc<Limits>,
}

pub struct Sandbox {
    options: Options,
    linker: Linker<Guest>,
    loaded: cache::Loaded,
    compilers: tokio::sync::Semaphore,
    running: Arc<Budget>,
    idle: Arc<Budget>,
    /// Set by each guest that gets a worker, so that the epoch stands still while none runs.
    is_busy: Arc<AtomicBool>,
    ticker: std::thread::Thread,
}

/// The settings that compiled code depends on.
fn code_config() -> Config {
    let mut config = Config::new();
    config.epoch_interruption(true).concurrency_support(false).max_wasm_stack(1 << 20);
    config.wasm_backtrace_max_frames(std::num::NonZero::new(16)).native_unwind_info(false);
    config
}

fn pool(instances: u32, limits: &Limits) -> PoolingAllocationConfig {
    // Python links dozens of core instances. All of this is address space, not memory.
    let (memories, tables, core_instances) = (8, 16, 256);
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(instances).total_stacks(instances).total_gc_heaps(instances);
    pool.max_memories_per_component(memories)
        .max_memories_per_module(memories)
        .total_memories(instances * (memories + 1));
    pool.max_tables_per_component(tables).max_tables_per_module(tables).total_tables(instances * tables);
    pool.max_core_instances_per_component(core_instances).total_core_instances(instances * core_instances);
    pool.table_elements(100_000).max_core_instance_size(4 << 20).max_component_instance_size(16 << 20);
    // One page past the limit, so that it is the limiter that refuses, with a message.
    pool.max_memory_size((limits.unit_memory.0 as usize + (1 << 16)).next_multiple_of(1 << 16).min(4 << 30));
    // Resetting the few pages that a unit dirtied is far cheaper than unmapping and faulting them in again.
    pool.linear_memory_keep_resident(2 << 20).table_keep_resident(64 << 10).pagemap_scan(Enabled::Auto);
    pool.max_unused_warm_slots(32);
    pool
}

impl Sandbox {
    pub fn new(options: Options) -> Result<Self> {
        let failed =
            |error: &dyn std::fmt::Display| Code::Unavailable.because(format!("the sandbox cannot start: {error:#}"));
        let instances = ((options.memory + IDLE_BUDGET) / BYTES_PER_INSTANCE) as u32;
        let strategy = InstanceAllocationStrategy::Pooling(pool(instances, &options.limits));
        let wasmtime = wasmtime::Engine::new(code_config().allocation_strategy(strategy)).or_else(|error| {
            tracing::warn!("fresh instances will be slower, since no pool could be reserved for them: {error:#}");
            wasmtime::Engine::new(&code_config())
        });
        let wasmtime = wasmtime.map_err(|error| failed(&error))?;
        let is_busy = Arc::new(AtomicBool::new(false));
        let ticker = std::thread::Builder::new().name("epoch".into()).spawn({
            let (wasmtime, is_busy) = (wasmtime.weak(), is_busy.clone());
            move || tick(&wasmtime, &is_busy)
        });
        Ok(Self {
            linker: host::linker(&wasmtime).map_err(|error| failed(&error))?,
            loaded: cache::Loaded::default(),
            compilers: tokio::sync::Semaphore::new(2),
            running: Budget::new(options.memory),
            idle: Budget::new(IDLE_BUDGET),
            ticker: ticker.map_err(|error| failed(&error))?.thread().clone(),
            is_busy,
            options,
        })
    }

    pub fn room(&self, id: PartitionId) -> Room {
        Room { id, running: self.running.account(), idle: self.idle.account(), compiling: tokio::sync::Mutex::new(()) }
    }

    fn keep_ticking(&self) {
        if !self.is_busy.load(Relaxed) && !self.is_busy.swap(true, Relaxed) {
            self.ticker.unpark();
        }
    }
}

fn tick(wasmtime: &wasmtime::EngineWeak, is_busy: &AtomicBool) {
    loop {
        is_busy.store(false, Relaxed);
        // More ticks than any guest is given at once, so none is left running without them.
        for _ in 0..50 {
            std::thread::sleep(EPOCH);
            let Some(wasmtime) = wasmtime.upgrade() else { return };
            wasmtime.increment_epoch();
        }
        if !is_busy.load(Relaxed) {
            // The timeout covers a guest that the system paused between asking for ticks and starting.
            std::thread::park_timeout(Duration::from_secs(1));
        }
    }
}
