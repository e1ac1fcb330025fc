//! `tidegate destination`, `registration` and `sender`.

use clap::{Args, Subcommand};
use hyper::Method;
use serde_json::json;

use super::{
    input::{Reason, Settings},
    output::{Columns, Limit, Session, say, table, text},
};
use crate::client::Request;

/// What destinations and registrations have in common.
struct Kind {
    path: &'static str,
    columns: &'static Columns,
}

const DESTINATIONS: Kind = Kind {
    path: "destinations",
    columns: &[
        ("NAME", "/name"),
        ("KIND", "/kind"),
        ("URL", "/url"),
        ("PATH", "/path"),
        ("REGISTERED", "/registered"),
        ("STATUS", "/status"),
        ("BACKLOG", "/backlog"),
        ("ERROR", "/error"),
    ],
};
const REGISTRATIONS: Kind = Kind {
    path: "registrations",
    columns: &[
        ("PATTERN", "/pattern"),
        ("REGISTERED", "/registered"),
        ("STATUS", "/status"),
        ("RUNNING", "/running"),
        ("MAX PARALLEL", "/max_parallel"),
        ("RUN AS", "/run_as"),
    ],
};

#[derive(Args)]
pub struct Named {
    pub name: String,
    #[command(flatten)]
    pub reason: Reason,
}

#[derive(Subcommand)]
pub enum Scheduler {
    /// List them with their scheduler status
    List,
    /// Show every setting
    Show { name: String },
    /// Create one, or change the settings that are named; `show` lists them
    Set {
        name: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// Let its units go
    Register {
        #[command(flatten)]
        named: Named,
        /// Leave the backlog until the next unit arrives or `activate` is run
        #[arg(long)]
        no_activate: bool,
    },
    /// Keep its units waiting
    Deregister(Named),
    /// Start on the backlog
    Activate(Named),
    /// Delete one
    Delete(Named),
}

impl Kind {
    fn request(&self, method: Method, name: &str, rest: &str) -> Request {
        Request::new(method, &format!("{}/{{}}{rest}", self.path), &[name])
    }

    fn action(&self, named: Named, action: &str) -> Request {
        self.request(Method::POST, &named.name, &format!("/{action}")).json(&json!({"reason": named.reason.reason}))
    }

    async fn change(&self, session: &mut Session, request: Request) -> anyhow::Result<()> {
        session.ask(request, |scheduler| table(std::slice::from_ref(scheduler), self.columns)).await
    }

    async fn run(&self, session: &mut Session, command: Scheduler) -> anyhow::Result<()> {
        match command {
            Scheduler::List => session.list(Request::get(self.path, &[]), None, self.columns).await,
            Scheduler::Show { name } => session.show(self.request(Method::GET, &name, "")).await,
            Scheduler::Set { name, settings } => {
                self.change(session, self.request(Method::PATCH, &name, "").json(&settings.to_json()?)).await
            }
            Scheduler::Register { named, no_activate } => {
                self.change(session, self.action(named, "register").query("activate", [!no_activate])).await
            }
            Scheduler::Deregister(named) => self.change(session, self.action(named, "deregister")).await,
            Scheduler::Activate(named) => self.change(session, self.action(named, "activate")).await,
            Scheduler::Delete(Named { name, reason }) => {
                session.show(self.request(Method::DELETE, &name, "").json(&json!({"reason": reason.reason}))).await
            }
        }
    }
}

#[derive(Subcommand)]
#[command(after_help = "Settings by kind:
  kind=tidegate  url, token, ca
  kind=http      url, method, headers, content_type, commit_on, token, ca
  kind=file      path, extension, encoding
  kind=mail      url, from, to, subject, attachment, content_type, username, password, ca
  kind=pull
Of all: max_connections, time_slice, timeout, attempts, pause, max_pause, schedule_unqueued, alert, alert_after")]
pub enum Destination {
    #[command(flatten)]
    Scheduler(Scheduler),
    /// Check that it answers and takes the credentials
    Test { name: String },
    /// Go on after the system there was restored or replaced
    Accept(Named),
}

impl Destination {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        match self {
            Self::Scheduler(command) => DESTINATIONS.run(session, command).await,
            Self::Accept(named) => DESTINATIONS.change(session, DESTINATIONS.action(named, "accept")).await,
            Self::Test { name } => {
                let report = |contact: &serde_json::Value| {
                    let mut detail = text(&contact["detail"]);
                    detail.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
                    say(format_args!("{detail} in {} ms", contact["round_trip_ms"]))
                };
                session.ask(DESTINATIONS.request(Method::POST, &name, "/test"), report).await
            }
        }
    }
}

#[derive(Subcommand)]
#[command(
    after_help = "A NAME is a queue or a pattern such as 'ORDER_*'.\nSettings: max_parallel, time_slice, attempts, pause, max_pause, run_as, alert, alert_after"
)]
pub enum Registration {
    #[command(flatten)]
    Scheduler(Scheduler),
}

impl Registration {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let Self::Scheduler(command) = self;
        REGISTRATIONS.run(session, command).await
    }
}

#[derive(Subcommand)]
pub enum Sender {
    /// List them
    List(Limit),
    /// Go on with one that was restored from a backup
    Accept {
        number: String,
        #[command(flatten)]
        reason: Reason,
    },
}

impl Sender {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let columns = [
            ("NUMBER", "/number"),
            ("SYSTEM", "/system"),
            ("TENANT", "/tenant"),
            ("AS", "/principal"),
            ("STOPPED", "/stopped"),
        ];
        match self {
            Self::List(limit) => session.list(Request::get("senders", &[]), Some(limit), &columns).await,
            Self::Accept { number, reason } => {
                session
                    .show(Request::post("senders/{}/accept", &[&number]).json(&json!({"reason": reason.reason})))
                    .await
            }
        }
    }
}
