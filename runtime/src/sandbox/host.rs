//! What a guest may import: `tidegate:host` and WASI 0.2.

use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use wasmtime::{StoreContextMut, component::Linker};

use super::guest::{Context, Guest, with_engine};
use crate::model::arguments::BYTES_PER_VALUE;

type Store<'a> = StoreContextMut<'a, Guest>;

pub fn linker(wasmtime: &wasmtime::Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(wasmtime);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(&mut linker)?;
    add_unit(&mut linker)?;
    add_tables(&mut linker)?;
    Ok(linker)
}

fn add_unit(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut unit = linker.instance("tidegate:host/unit@0.1.0")?;
    unit.func_wrap("tid", |mut store: Store, ()| store.data_mut().serve(|context| Ok((context.run.tid.to_string(),))))?;
    unit.func_wrap("attempt", |mut store: Store, ()| store.data_mut().serve(|context| Ok((context.run.attempt,))))?;
    unit.func_wrap("principal", |mut store: Store, ()| {
        store.data_mut().serve(|context| Ok((context.run.principal.to_string(),)))
    })?;
    unit.func_wrap("origin", |mut store: Store, ()| {
        store.data_mut().serve(|context| Ok((context.run.origin.as_ref().map(ToString::to_string),)))
    })?;
    unit.func_wrap("enqueue", |mut store: Store, (document,): (String,)| {
        store.data_mut().serve(|Context { transaction, tenancy, .. }| {
            let outcome = match transaction.prepare(&document)? {
                Ok(unit) => with_engine(&**tenancy, |engine| transaction.enqueue(engine, unit))?,
                Err(error) => Err(error),
            };
            Ok((outcome.map(|tid| tid.to_string()).map_err(|error| error.message),))
        })
    })?;
    unit.func_wrap("log", |store: Store, (message,): (String,)| {
        store.data().shared.log.lock().add(&message);
        Ok(())
    })
}

fn add_tables(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    let mut tables = linker.instance("tidegate:host/tables@0.1.0")?;
    tables.func_wrap("get", |mut store: Store, (table, key): (String, String)| {
        store.data_mut().serve(|Context { transaction, tenancy, .. }| {
            Ok((with_engine(&**tenancy, |engine| transaction.get(engine, &table, &key))?.map(Vec::from),))
        })
    })?;
    tables.func_wrap("put", |mut store: Store, (table, key, value): (String, String, Vec<u8>)| {
        store.data_mut().serve(|context| context.transaction.set(&table, &key, Some(Bytes::from(value))))
    })?;
    tables.func_wrap("delete", |mut store: Store, (table, key): (String, String)| {
        store.data_mut().serve(|context| context.transaction.set(&table, &key, None))
    })?;
    tables.func_wrap_async("scan", |store: Store, arguments| Box::new(scan(store, arguments)))
}

/// Reads a stretch at a time. The tenant's other units need the engine's lock too, and other tenants need the worker.
async fn scan(
    mut store: Store<'_>,
    (table, prefix, after, limit): (String, String, Option<String>, u32),
) -> wasmtime::Result<(Vec<(String, Vec<u8>)>,)> {
    let (mut rows, mut bytes) = (Vec::<(String, Vec<u8>)>::new(), 0);
    loop {
        let wanted = limit as usize - rows.len();
        let after = rows.last().map(|(key, _)| key).or(after.as_ref()).map(String::as_str);
        let (stretch, has_more) = store.data_mut().serve(|Context { transaction, tenancy, value_bytes, .. }| {
            let (stretch, has_more) =
                with_engine(&**tenancy, |engine| transaction.scan(engine, &table, &prefix, after, wanted))?;
            let more: u64 = stretch.iter().map(|(key, value)| (key.len() + value.len()) as u64 + BYTES_PER_VALUE).sum();
            (bytes, *value_bytes) = (bytes + more, *value_bytes + more);
            Ok((stretch, has_more))
        })?;
        rows.extend(stretch.into_iter().map(|(key, value)| (key, value.into())));
        if !has_more {
            store.data_mut().context.iter_mut().for_each(|context| context.value_bytes -= bytes);
            return Ok((rows,));
        }
        store.data().shared.has_yielded.store(true, Relaxed);
        tokio::task::yield_now().await;
    }
}
