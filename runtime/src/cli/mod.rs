//! The command line: the server, and a client of its API.

mod access;
mod backup;
mod check;
mod cluster;
mod completions;
mod console;
mod demo;
mod input;
mod log;
mod logging;
mod modules;
mod new;
mod output;
mod pipeline;
mod queues;
mod restore;
mod schedulers;
mod serve;
mod status;
mod submit;
mod timer;
mod units;

use std::{path::PathBuf, process::ExitCode};

use anyhow::Context;
use clap::{Args, Parser, Subcommand};

use self::output::Session;
use crate::{
    client::Client,
    model::{Span, text::printable},
    node::Config,
};

/// Runs WebAssembly functions from durable queues: exactly once, in order, in a sandbox
#[derive(Parser)]
#[command(name = "tidegate", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Connection and output")]
struct Global {
    /// The server's data folder, where a local CLI finds its address and token [default: tidegate-data]
    #[arg(long, global = true, env = "TIDEGATE_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// The server's address
    #[arg(long, global = true, env = "TIDEGATE_URL")]
    url: Option<String>,
    /// A bearer token
    #[arg(long, global = true, env = "TIDEGATE_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The tenant in which the admin acts
    #[arg(long, global = true, env = "TIDEGATE_TENANT")]
    tenant: Option<String>,
    /// PEM certificates to trust instead of the system's
    #[arg(long, global = true, env = "TIDEGATE_CA", value_name = "FILE")]
    ca: Option<PathBuf>,
    /// Print the API's JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Run the server
    Serve(serve::Serve),
    /// Walk through ordered delivery between two scratch systems
    Demo,
    /// Make a module project
    New(new::New),
    /// Load a backup into a store
    Restore(restore::Restore),
    /// Verify a store
    Check(check::Check),
    /// Print a completion script for a shell
    Completions(completions::Completions),
    #[command(flatten)]
    Remote(Remote),
    #[command(hide = true)]
    CompileModule { path: PathBuf, memory: u64, time: Span },
}

/// The commands that talk to a server.
#[derive(Subcommand)]
enum Remote {
    /// Call one function, and wait for its result
    Call(submit::Call),
    /// Commit the units of a JSON file: all are stored or none
    Submit(submit::Submit),
    /// Upload and manage modules
    #[command(subcommand)]
    Module(modules::Module),
    /// Look at units and act on them
    #[command(subcommand)]
    Unit(units::Unit),
    /// Look at queues and control them
    #[command(subcommand)]
    Queue(queues::Queue),
    /// Where outbound units go
    #[command(subcommand)]
    Destination(schedulers::Destination),
    /// Scheduler settings of inbound queues
    #[command(subcommand)]
    Registration(schedulers::Registration),
    /// The systems that send to this one
    #[command(subcommand)]
    Sender(schedulers::Sender),
    /// Manage pipelines, and send documents through them
    #[command(subcommand)]
    Pipeline(pipeline::Pipeline),
    /// Manage timers and sweeps
    #[command(subcommand)]
    Timer(timer::Timer),
    /// Show what needs attention
    Status(status::Status),
    /// Print a link that opens the web console
    Console(console::Console),
    /// Show the nodes and their tenants
    Cluster(cluster::Cluster),
    /// Copy the running system, or one tenant, into a file
    Backup(backup::Backup),
    /// Read what modules have stored
    #[command(subcommand)]
    Table(modules::Table),
    /// Read or follow the system log and the audit log
    Log(log::Log),
    /// Show the tenant's settings, or change them: history, alert, alert_after
    Settings(input::Settings),
    /// Manage tenants, their quotas and grants
    #[command(subcommand)]
    Tenant(access::Tenant),
    /// Manage tokens
    #[command(subcommand)]
    Token(access::Token),
}

impl Remote {
    async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        match self {
            Self::Call(command) => command.run(session).await,
            Self::Submit(command) => command.run(session).await,
            Self::Module(command) => command.run(session).await,
            Self::Unit(command) => command.run(session).await,
            Self::Queue(command) => command.run(session).await,
            Self::Destination(command) => command.run(session).await,
            Self::Registration(command) => command.run(session).await,
            Self::Sender(command) => command.run(session).await,
            Self::Pipeline(command) => command.run(session).await,
            Self::Timer(command) => command.run(session).await,
            Self::Status(command) => command.run(session).await,
            Self::Console(command) => command.run(session).await,
            Self::Cluster(command) => command.run(session).await,
            Self::Backup(command) => command.run(session).await,
            Self::Table(command) => command.run(session).await,
            Self::Log(command) => command.run(session).await,
            Self::Settings(settings) => access::settings(session, settings).await,
            Self::Tenant(command) => command.run(session).await,
            Self::Token(command) => command.run(session).await,
        }
    }
}

impl Global {
    /// For a command that works on a store itself. `TIDEGATE_STORE` may be set for the sake of `serve`.
    fn check_one_store(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.data.is_none() || std::env::var_os("TIDEGATE_STORE").is_none(),
            "a data folder is named, and TIDEGATE_STORE names PostgreSQL: unset that, and give --store if it is meant"
        );
        Ok(())
    }

    fn session(self) -> anyhow::Result<Session> {
        let data = self.data.unwrap_or(Config::DEFAULT_DATA.into());
        let mut client = Client::find(self.url.as_deref(), self.token.as_deref(), &data)?;
        client.tenant = self.tenant;
        client.ca = self
            .ca
            .map(|path| std::fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display())))
            .transpose()?;
        Ok(Session { client, json: self.json })
    }
}

fn run(Cli { command, global }: Cli) -> anyhow::Result<()> {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
    match command {
        Command::Serve(serve) => serve.run(global.data),
        Command::Demo => runtime()?.block_on(demo::run()),
        Command::New(new) => new.run(),
        Command::Restore(command) => command.run(global),
        Command::Check(command) => command.run(global),
        Command::Completions(command) => command.run(global),
        Command::Remote(remote) => runtime()?.block_on(remote.run(&mut global.session()?)),
        Command::CompileModule { path, memory, time } => {
            crate::sandbox::compile_in_this_process(&path, memory, time.into())
        }
    }
}

pub fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    // Whoever reads our output, such as `head`, has had enough.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let lines: Vec<_> = format!("{error:#}").lines().map(|line| printable(line).into_owned()).collect();
    eprintln!("error: {}", lines.join("\n       "));
    ExitCode::FAILURE
}
