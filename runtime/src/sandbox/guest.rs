//! What the host holds for an instance and for the unit that it runs, and the count of both against the memory limit.

use std::sync::Arc;

use wasmtime::{ResourceLimiter, component::ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use super::{
    Tenancy,
    log::{Printer, Shared},
    outgoing::Outgoing,
};
use crate::{
    budget::Reservation,
    engine::{Engine, Failure, Halt, Run, Transaction},
    model::module::Module,
};

pub const MOST_HANDLES: usize = 1024;
/// The most that one HTTP handle holds: a set of headers, or a chunk of a body.
pub const BYTES_PER_HTTP_HANDLE: usize = 64 << 10;

/// The running unit. It is handed from instance to instance as its calls go to different modules.
pub struct Context {
    pub run: Arc<Run>,
    pub tenancy: Arc<dyn Tenancy>,
    pub transaction: Transaction,
    pub reservation: Reservation,
    /// Arguments on their way in and results on their way out.
    pub value_bytes: u64,
    pub stop: Option<Stop>,
}

/// Why the host ended a guest.
pub enum Stop {
    Halt(Halt),
    /// It needs this many bytes, which the node cannot give it now. It starts again when they are free.
    Crowded(u64),
}

impl From<Halt> for Stop {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

impl Stop {
    pub fn fail(message: impl AsRef<str>) -> Self {
        Self::Halt(Halt::Failed(Failure::fail(message)))
    }
}

pub fn with_engine<T>(tenancy: &dyn Tenancy, look: impl FnOnce(&mut Engine) -> Result<T, Halt>) -> Result<T, Halt> {
    let (mut look, mut outcome) = (Some(look), Err(Halt::Void));
    tenancy.read(&mut |engine| outcome = look.take().map_or(Err(Halt::Void), |look| look(engine)));
    outcome
}

pub struct Guest {
    pub module: Arc<Module>,
    pub context: Option<Box<Context>>,
    pub shared: Arc<Shared>,
    /// Of its memories and tables.
    pub bytes: u64,
    handles: ResourceTable,
    /// Most guests use neither, and each takes longer to make than the rest of an instance.
    wasi: Option<Box<WasiCtx>>,
    http: Option<Box<(WasiHttpCtx, Outgoing)>>,
}

impl Guest {
    pub fn new(module: Arc<Module>) -> Self {
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MOST_HANDLES);
        Self { module, context: None, shared: Arc::default(), bytes: 0, handles, wasi: None, http: None }
    }

    /// Runs a host function. If it halts, or takes the unit past its memory, the guest traps.
    pub fn serve<T>(&mut self, function: impl FnOnce(&mut Context) -> Result<T, Halt>) -> wasmtime::Result<T> {
        let context = self.context.as_deref_mut().ok_or_else(|| wasmtime::Error::msg("no unit is running"))?;
        let outcome = function(context).map_err(Stop::from).and_then(|value| self.check_memory().map(|()| value));
        outcome.map_err(|stop| {
            self.context.iter_mut().zip([stop]).for_each(|(context, stop)| context.stop = Some(stop));
            wasmtime::Error::msg("stopped by the host")
        })
    }

    pub fn check_memory(&mut self) -> Result<(), Stop> {
        let handles = if self.http.is_some() { self.handles.iter_mut().count() * BYTES_PER_HTTP_HANDLE } else { 0 };
        let Some(context) = &mut self.context else { return Ok(()) };
        let bytes = self.bytes.saturating_add(context.transaction.bytes() + context.value_bytes + handles as u64);
        let limit = context.run.limits.unit_memory;
        if bytes > limit.0 {
            return Err(Stop::fail(format!("the unit needs more memory than the limit `unit_memory` of {limit}")));
        }
        if context.reservation.grow_to(bytes) { Ok(()) } else { Err(Stop::Crowded(bytes)) }
    }

    /// A refusal traps rather than letting the guest's allocator fail with words of its own.
    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        bytes_each: u64,
    ) -> wasmtime::Result<bool> {
        let before = self.bytes;
        self.bytes = before.saturating_add(((desired - current) as u64).saturating_mul(bytes_each));
        self.serve(|_| Ok(()))?;
        if maximum.is_some_and(|maximum| desired > maximum) {
            self.bytes = before;
        }
        Ok(self.bytes > before || desired == current)
    }
}

impl ResourceLimiter for Guest {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>() as u64)
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        let wasi = self.wasi.get_or_insert_with(|| {
            let mut wasi = WasiCtx::builder();
            wasi.stdout(Printer(self.shared.clone(), 0)).stderr(Printer(self.shared.clone(), 1));
            wasi.allow_tcp(false).allow_udp(false).allow_ip_name_lookup(false).max_random_size(1 << 20);
            for (name, variable) in &self.module.settings.env {
                wasi.env(name, &variable.value);
            }
            Box::new(wasi.build())
        });
        WasiCtxView { ctx: wasi, table: &mut self.handles }
    }
}

impl WasiHttpView for Guest {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        let (http, outgoing) = &mut **self.http.get_or_insert_with(|| {
            let mut http = WasiHttpCtx::new();
            http.set_field_size_limit(BYTES_PER_HTTP_HANDLE);
            Box::new((http, Outgoing::new(self.shared.clone())))
        });
        outgoing.unit = self.context.as_ref().map(|context| (Arc::downgrade(&context.tenancy), context.run.id));
        WasiHttpCtxView { ctx: http, table: &mut self.handles, hooks: outgoing }
    }
}
