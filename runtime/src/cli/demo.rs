//! `tidegate demo`: two scratch systems, and two units on their way from one to the other. Each step runs the very
//! command that it shows. In a terminal, both then stay up to be explored in their consoles.

use std::{
    io::IsTerminal,
    path::Path,
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use clap::Parser;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
};

use super::{
    Cli,
    output::{Session, items, say},
};
use crate::client::{Client, Request};

const FLIGHTS: &[u8] = include_bytes!("../../bundled/flights.wasm");
const PATIENCE: Duration = Duration::from_secs(60);

struct System {
    name: &'static str,
    url: String,
    session: Session,
    process: Child,
}

impl System {
    async fn start(name: &'static str) -> anyhow::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["serve", "--listen", "127.0.0.1:0", "--data", name, "--name", name])
            .env_remove("TIDEGATE_ADMIN_TOKEN")
            .env_remove("TIDEGATE_STORE")
            .env_remove("TIDEGATE_ADVERTISE");
        let mut process =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn()?;
        let greeting = BufReader::new(process.stdout.take().context("stdout is piped")?).lines().next_line().await?;
        let Some(url) = greeting.as_deref().and_then(|greeting| greeting.rsplit(' ').next()) else {
            anyhow::bail!(
                "the {name} did not start: {}",
                String::from_utf8_lossy(&process.wait_with_output().await?.stderr)
            );
        };
        // A server whose log nobody reads would stall once the pipe is full.
        let mut log = process.stderr.take().context("stderr is piped")?;
        tokio::spawn(async move { tokio::io::copy(&mut log, &mut tokio::io::sink()).await });
        Ok(Self {
            name,
            url: url.into(),
            session: Session { client: Client::find(None, None, Path::new(name))?, json: false },
            process,
        })
    }

    /// Shows a command and runs it. No word of it holds a space, and quotes are for show.
    async fn run(&mut self, line: &str) -> anyhow::Result<()> {
        say(format_args!("\n{}$ tidegate {line}", self.name))?;
        let cli =
            Cli::try_parse_from(["tidegate"].into_iter().chain(line.split(' ').map(|word| word.trim_matches('\''))))?;
        let super::Command::Remote(command) = cli.command else { anyhow::bail!("`{line}` is no client's command") };
        command.run(&mut self.session).await
    }

    async fn wait_until_empty(&mut self, side: &str) -> anyhow::Result<()> {
        let began = Instant::now();
        while !items(&self.session.client.json(Request::get("queues/{}", &[side])).await?["items"]).is_empty() {
            ensure!(began.elapsed() < PATIENCE, "the {side} queue of the {} does not empty", self.name);
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

fn narrate(text: &str) -> std::io::Result<()> {
    say(format_args!("\n# {text}"))
}

fn unit(function: &str, carrier: Value) -> Value {
    json!({
        "calls": [{"function": function, "args": {"carrier": carrier}}],
        "queues": ["OUT_FLIGHT"], "destinations": ["SRC_TO_TGT"], "inbound_queues": ["INN_FLIGHT"],
    })
}

pub async fn run() -> anyhow::Result<()> {
    let scratch = tempfile::Builder::new().prefix("tidegate-demo-").tempdir()?;
    std::env::set_current_dir(&scratch)?;
    let (mut source, mut target) = tokio::try_join!(System::start("source"), System::start("target"))?;
    let outcome = show(&mut source, &mut target).await;
    tokio::try_join!(source.process.kill(), target.process.kill())?;
    outcome
}

async fn show(source: &mut System, target: &mut System) -> anyhow::Result<()> {
    let mut interruption = std::pin::pin!(interruption()?);
    tokio::select! {
        outcome = walk_through(source, target) => outcome?,
        () = &mut interruption => anyhow::bail!("interrupted"),
    }
    if !(std::io::stdin().is_terminal() && std::io::stdout().is_terminal()) {
        return Ok(());
    }
    narrate("Both systems are still up. Explore them in their consoles:")?;
    for System { name, url, session, .. } in [source, target] {
        say(format_args!("{name}  {}", crate::console::link(url, &session.client.token, None)))?;
    }
    narrate("Press Enter to stop them and erase their data.")?;
    // On a thread of its own, since the runtime would wait for a read of its own before it ends.
    let (pressed, enter) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || pressed.send(std::io::stdin().read_line(&mut String::new())));
    tokio::select! {
        _ = enter => Ok(()),
        () = interruption => Ok(()),
    }
}

/// Ctrl-C, `kill`, or the terminal being closed. After each, the servers and their data must go too.
fn interruption() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

async fn walk_through(source: &mut System, target: &mut System) -> anyhow::Result<()> {
    say(format_args!(
        "# Two systems run on scratch stores: the source at {}, the target at {}.",
        source.url, target.url
    ))?;
    narrate("The function lives on the target.")?;
    std::fs::write("flights.wasm", FLIGHTS)?;
    target.run("module upload flights flights.wasm").await?;

    narrate("1. The source gets a destination. Both schedulers are stopped, so that we can watch each hop.")?;
    let token = target
        .session
        .client
        .json(Request::post("tokens", &[]).json(&json!({"principal": "source", "role": "caller"})))
        .await?;
    std::fs::write("caller.token", token["token"].as_str().unwrap_or_default())?;
    source.run(&format!("destination set SRC_TO_TGT url={} token=@caller.token", target.url)).await?;
    source.run("destination test SRC_TO_TGT").await?;
    source.run("destination deregister SRC_TO_TGT").await?;
    target.run("registration deregister '*'").await?;

    narrate(
        "2. One commit of two separate units: create the carrier XX, then name it. The second fails unless the first has run.",
    )?;
    let units = [
        unit("flights.create-flight", json!({"id": "XX"})),
        unit("flights.update-flight", json!({"id": "XX", "name": "XX AIRLINES"})),
    ];
    let file = format!("{}\n{}", units[0], units[1]);
    std::fs::write("units.json", &file)?;
    say(format_args!("\nsource$ cat units.json\n{file}"))?;
    source.run("submit units.json").await?;

    narrate("3. Both wait in the source's outbound queue. The target has nothing yet.")?;
    source.run("queue list").await?;
    target.run("queue list").await?;

    narrate(
        "4. Registering the destination sends them. Now they wait in the target's inbound queue, which knows where they came from.",
    )?;
    source.run("destination register SRC_TO_TGT").await?;
    source.wait_until_empty("outbound").await?;
    source.run("queue list").await?;
    target.run("queue list").await?;
    target.run("queue units INN_FLIGHT").await?;

    narrate("5. One step runs the first unit alone: the carrier exists, without a name.")?;
    target.run("queue step INN_FLIGHT").await?;
    target.run("table list carriers").await?;
    narrate("Registering lets the rest run. The queue is gone, and the carrier has its name.")?;
    target.run("registration register '*'").await?;
    target.wait_until_empty("inbound").await?;
    target.run("queue list").await?;
    target.run("table list carriers").await?;
    Ok(narrate(
        "Each unit ran once, in order. Next: `tidegate serve`, and `tidegate new NAME` for a module of your own.",
    )?)
}
