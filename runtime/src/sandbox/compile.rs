//! Turns an upload into native code. A hostile module can make a compiler take gigabytes and hours, so this happens
//! in a child process with limits: the module goes in on stdin, and its functions come out on stdout.

use std::{
    borrow::Cow,
    io::{Read, Write},
    path::Path,
    process::Stdio,
};

use bytes::Bytes;
use rustix::process::{Resource, Rlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wasmtime::component::Component;

use super::{Room, Sandbox, code_config, host, signatures};
use crate::model::{Code, Result, error::refuse, signature::Function, text::shorten};

type Verdict = Result<Vec<Function>, String>;

impl Sandbox {
    /// Leaves the native code at `path`.
    pub(super) async fn compile(&self, room: &Room, wasm: &Bytes, path: &Path) -> Result<Vec<Function>> {
        if !wasmparser::Parser::is_component(wasm) && !wasmparser::Parser::is_core_wasm(wasm) {
            let start = wasm[..wasm.len().min(16)].escape_ascii();
            refuse!(
                BadModule,
                "this is not a WebAssembly binary, which starts with \\0asm: it starts with \"{start}\""
            );
        }
        let _turn = (room.compiling.lock().await, self.compilers.acquire().await);
        let limits = &self.options.limits;
        let failed = |error: std::io::Error| Code::Unavailable.because(format!("the compiler cannot run: {error}"));
        let mut command = tokio::process::Command::new(&self.options.compiler);
        command
            .arg("compile-module")
            .arg(path)
            .arg(limits.compile_memory.0.to_string())
            .arg(limits.compile_time.to_string());
        command.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn().map_err(failed)?;
        let mut stdin = child.stdin.take().expect("it is piped");
        // If the child stops reading, its exit status says why.
        let feed = async move { stdin.write_all(wasm).await.ok() };
        let work = async { tokio::join!(feed, child.wait_with_output()).1 };
        let Ok(output) = tokio::time::timeout(limits.compile_time.into(), work).await else {
            refuse!(
                BadModule,
                "compiling the module took longer than the limit `compile_time` of {}",
                limits.compile_time
            );
        };
        let output = output.map_err(failed)?;
        let stderr = String::from_utf8_lossy(&output.stderr);
        match postcard::from_bytes::<Verdict>(&output.stdout) {
            Ok(verdict) => verdict.map_err(|why| Code::BadModule.because(shorten(&why, 2000))),
            Err(_) if output.status.code() == Some(1) => {
                refuse!(Unavailable, "the compiler failed: {}", shorten(stderr.trim(), 300))
            }
            Err(_) => refuse!(
                BadModule,
                "the compiler stopped ({}), probably at the limit `compile_memory` of {}: {}",
                output.status,
                limits.compile_memory,
                shorten(stderr.trim(), 300)
            ),
        }
    }
}

/// The child's side. An error here is the machine's fault; the module's faults go to stdout.
pub fn compile_in_this_process(path: &Path, memory: u64, time: std::time::Duration) -> anyhow::Result<()> {
    let limit = |resource, most| setrlimit(resource, Rlimit { current: Some(most), maximum: Some(most) });
    // The parent keeps the time. This ends a child whose parent was killed.
    let cores = std::thread::available_parallelism()?.get() as u64;
    limit(Resource::Cpu, (time.as_secs() + 1) * cores)?;
    limit(Resource::Data, memory)?;
    limit(Resource::Core, 0)?;
    rustix::process::nice(10)?;
    let mut wasm = Vec::new();
    std::io::stdin().read_to_end(&mut wasm)?;
    let verdict: Verdict = match compile(&wasm) {
        Err(why) => Err(why),
        Ok((code, functions)) => {
            let folder = path.parent().unwrap_or(path);
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&code)?;
            file.as_file().sync_all()?;
            file.persist(path)?;
            Ok(functions)
        }
    };
    let mut stdout = std::io::stdout();
    stdout.write_all(&postcard::to_stdvec(&verdict)?)?;
    Ok(stdout.flush()?)
}

fn compile(wasm: &[u8]) -> Result<(Vec<u8>, Vec<Function>), String> {
    let wasmtime = wasmtime::Engine::new(&code_config()).map_err(|error| format!("{error:#}"))?;
    let wasm = if wasmparser::Parser::is_core_wasm(wasm) {
        // The encoder panics on a file that is cut short.
        wasmtime::Module::validate(&wasmtime, wasm).map_err(|error| format!("the module is not valid: {error:#}"))?;
        Cow::Owned(into_component(wasm)?)
    } else {
        Cow::Borrowed(wasm)
    };
    let component =
        Component::from_binary(&wasmtime, &wasm).map_err(|error| format!("the module is not valid: {error:#}"))?;
    host::linker(&wasmtime).and_then(|linker| linker.instantiate_pre(&component)).map_err(|error| {
        format!(
            "the module imports something that Tidegate, which offers tidegate:host and WASI 0.2, does not: {error:#}"
        )
    })?;
    let functions = signatures::of(&component)?;
    if functions.is_empty() {
        return Err("the module exports no function of a WIT world: build it with wit-bindgen or as a component".into());
    }
    Ok((component.serialize().map_err(|error| format!("{error:#}"))?, functions))
}

fn into_component(module: &[u8]) -> Result<Vec<u8>, String> {
    let encoder = wit_component::ComponentEncoder::default().validate(true).module(module);
    let encoder = encoder.and_then(|encoder| {
        encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)
    });
    encoder
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| format!("the core module cannot be made a component: {error:#}"))
}
