//! Every request of the API: its method and path, what it needs of a token, its query parameters, and its handler.

use std::pin::Pin;

use hyper::Method;

use super::{log, modules, queues, reply::Reply, request::Request, schedulers, tenants, units};
use crate::{
    engine::{QueueAction, Rest, Switch},
    model::{
        Result,
        access::Need::{self, Administer, Operate, Own, Read, ReadUnits, Submit},
        limits::Limits,
        unit::Action,
    },
};

type Handler = Box<dyn Fn(Request) -> Pin<Box<dyn Future<Output = Result<Reply>> + Send>> + Send + Sync>;

pub struct Route {
    pub method: Method,
    pub path: String,
    pub need: Need,
    /// It is about the node that was asked, and is never passed on to the tenant's owner.
    pub is_local: bool,
    pub(super) query: Vec<String>,
    pub(super) body: BodyLimit,
    pub(super) handler: Handler,
}

#[derive(Clone, Copy)]
pub(super) enum BodyLimit {
    Request,
    Module,
    /// A unit as large as a request, in Base64 and with others.
    Exchange,
    Settings,
}

impl BodyLimit {
    pub fn of(self, limits: &Limits) -> (&'static str, u64) {
        match self {
            Self::Request => ("the limit `request_body`", limits.request_body.0),
            Self::Module => ("the limit `module`", limits.module.0),
            Self::Exchange => ("twice the limit `request_body`", 2 * limits.request_body.0),
            Self::Settings => ("the limit for settings", 256 << 10),
        }
    }
}

#[derive(Default)]
pub(super) struct Table(Vec<Route>);

impl Table {
    /// `line` is `METHOD /path?parameter&parameter`.
    pub fn add<F>(
        &mut self,
        line: &str,
        need: Need,
        handler: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> &mut Route
    where
        F: Future<Output = Result<Reply>> + Send + 'static,
    {
        let (method, target) = line.split_once(' ').expect("a method and a path");
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        self.0.push(Route {
            method: method.parse().expect("a method"),
            path: path.into(),
            need,
            is_local: false,
            query: query.split_terminator('&').map(Into::into).collect(),
            body: BodyLimit::Settings,
            handler: Box::new(move |request| Box::pin(handler(request))),
        });
        self.0.last_mut().expect("it was just added")
    }
}

/// All but `GET /healthz`, which needs no token.
pub fn routes() -> Vec<Route> {
    let mut table = Table::default();
    add_units(&mut table);
    add_queues(&mut table);
    add_schedulers(&mut table);
    super::pipelines::add_routes(&mut table);
    super::timers::add_routes(&mut table);
    super::pull::add_routes(&mut table);
    super::overview::add_routes(&mut table);
    super::cluster::add_routes(&mut table);
    super::backups::add_routes(&mut table);

    table.add("GET /v1/modules", Read, modules::list);
    table.add("GET /v1/modules/{name}", Read, modules::show);
    table.add("PUT /v1/modules/{name}?force", Own, modules::upload).body = BodyLimit::Module;
    table.add("PATCH /v1/modules/{name}?force", Own, modules::change);
    table.add("DELETE /v1/modules/{name}?force", Own, modules::remove);
    table.add("GET /v1/tables?cursor&limit", Read, modules::list_tables);
    table.add("GET /v1/tables/{table}?prefix&cursor&limit", Read, modules::list_rows);
    table.add("GET /v1/tables/{table}/", Read, modules::row);
    table.add("GET /v1/tables/{table}/{*key}", Read, modules::row);

    table.add(
        "GET /v1/log?level&audit&action&principal&tid&queue&destination&since&text&after&wait&cursor&limit",
        Read,
        log::list,
    );
    table.add("GET /v1/settings", Read, tenants::settings);
    table.add("PATCH /v1/settings", Own, tenants::change_settings);
    table.add("GET /v1/usage", Read, tenants::usage);
    table.add("GET /v1/tokens", Own, tenants::list_tokens);
    table.add("POST /v1/tokens", Own, tenants::create_token);
    table.add("DELETE /v1/tokens/{id}", Own, tenants::revoke_token);
    table.add("GET /v1/tenants", Administer, tenants::list);
    table.add("POST /v1/tenants", Administer, tenants::create);
    table.add("GET /v1/tenants/{tenant}", Read, tenants::show);
    table.add("GET /v1/tenants/{tenant}/usage", Read, tenants::usage);
    table.add("PATCH /v1/tenants/{tenant}", Administer, tenants::change);
    table.add("DELETE /v1/tenants/{tenant}", Administer, tenants::delete);
    table.add("GET /v1/system", Administer, tenants::system);
    table.add("POST /v1/system/checkpoint", Administer, tenants::checkpoint);
    table.0
}

fn add_units(table: &mut Table) {
    let call = "POST /v1/call/{function}?queue&destination&inbound_queue&wait&hold&hold_inbound&on_failure&not_before&delay&reply_to&reply_queue";
    table.add(call, Submit, units::call).body = BodyLimit::Request;
    table.add("POST /v1/units?wait", Submit, units::submit).body = BodyLimit::Request;
    table.add("POST /v1/exchange", Submit, units::exchange).body = BodyLimit::Exchange;
    table.add(
        "GET /v1/units?status&queue&function&destination&unqueued&error&order&cursor&limit",
        ReadUnits,
        units::list,
    );
    table.add("GET /v1/units/{tid}?wait", ReadUnits, units::show);
    table.add("GET /v1/units/{tid}/remote?destination", Read, units::trace);
    table.add("POST /v1/units/{tid}/confirm", Submit, units::confirm);
    table.add("POST /v1/bulk/units/confirm", Submit, units::confirm_older);
    for action in Action::ALL {
        table
            .add(&format!("POST /v1/units/{{tid}}/{action}?destination&wait"), Operate, move |request| {
                units::act(request, action)
            })
            .body = BodyLimit::Request;
        if action != Action::Edit {
            table.add(&format!("POST /v1/bulk/units/{action}"), Operate, move |request| {
                units::act_in_bulk(request, action)
            });
        }
    }
}

fn add_queues(table: &mut Table) {
    table.add("GET /v1/locks", Read, queues::list_locks);
    table.add("GET /v1/queues/inbound?name&status&sort&cursor&limit", Read, |request| queues::list(request, false));
    table.add("GET /v1/queues/outbound?destination&name&status&sort&cursor&limit", Read, |request| {
        queues::list(request, true)
    });
    table.add("GET /v1/queues/outbound/{destination}?name&status&sort&cursor&limit", Read, |request| {
        queues::list(request, true)
    });
    let actions = [
        ("lock", "?drain", QueueAction::Lock),
        ("unlock", "", QueueAction::Unlock),
        ("step", "?count&wait", QueueAction::Step),
        ("activate", "?wait", QueueAction::Activate),
        ("retry", "", QueueAction::Retry),
    ];
    for queue in ["/v1/queues/inbound/{name}", "/v1/queues/outbound/{destination}/{name}"] {
        table.add(&format!("GET {queue}"), Read, queues::show);
        table.add(&format!("GET {queue}/units?cursor&limit"), Read, queues::list_units);
        for (name, query, action) in actions {
            table.add(&format!("POST {queue}/{name}{query}"), Operate, move |request| queues::act(request, action));
        }
    }
    for (name, _, action) in actions {
        table
            .add(&format!("POST /v1/bulk/queues/{name}"), Operate, move |request| queues::act_in_bulk(request, action));
    }
}

fn add_schedulers(table: &mut Table) {
    table.add("GET /v1/registrations", Read, schedulers::list_registrations);
    table.add("GET /v1/registrations/{pattern}", Read, schedulers::show_registration);
    table.add("DELETE /v1/registrations/{pattern}", Operate, schedulers::delete_registration);
    table.add("GET /v1/destinations", Read, schedulers::list_destinations);
    table.add("GET /v1/destinations/{name}", Read, schedulers::show_destination);
    table.add("DELETE /v1/destinations/{name}", Own, schedulers::delete_destination);
    table.add("POST /v1/destinations/{name}/test", Operate, schedulers::test_destination);
    table.add("POST /v1/destinations/{name}/accept", Operate, schedulers::accept_destination);
    for (method, rest) in [("PUT", Rest::Defaults), ("PATCH", Rest::Unchanged)] {
        table.add(&format!("{method} /v1/registrations/{{pattern}}"), Operate, move |request| {
            schedulers::put_registration(request, rest)
        });
        table.add(&format!("{method} /v1/destinations/{{name}}"), Own, move |request| {
            schedulers::put_destination(request, rest)
        });
    }
    for (name, switch) in [
        ("register?activate", Switch::Register { activate: true }),
        ("deregister", Switch::Deregister),
        ("activate", Switch::Activate),
    ] {
        table.add(&format!("POST /v1/registrations/{{pattern}}/{name}"), Operate, move |request| {
            schedulers::switch_registration(request, switch)
        });
        table.add(&format!("POST /v1/destinations/{{name}}/{name}"), Operate, move |request| {
            schedulers::switch_destination(request, switch)
        });
    }
    table.add("GET /v1/senders?cursor&limit", Read, schedulers::list_senders);
    table.add("POST /v1/senders/{number}/accept", Operate, schedulers::accept_sender);
}
