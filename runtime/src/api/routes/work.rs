//! The routes of units, queues and schedulers.

use serde_json::{Map, Value};

use super::{BodyLimit, Content, IDEMPOTENCY_KEY, TRACEPARENT, Table};
use crate::{
    api::{
        queues,
        request::Reason,
        schedulers,
        units::{self, Units},
    },
    engine::{QueueAction, Rest, Switch},
    model::{
        access::Need::{Operate, Own, Read, ReadUnits, Submit},
        destination::Destination,
        draft::Draft,
        exchange,
        settings::Registration,
        unit::Action,
        view::UnitView,
    },
};

fn summary_of(action: Action) -> &'static str {
    match action {
        Action::Retry => "Try a failed or retrying unit again now",
        Action::Release => "Let a held unit go",
        Action::Park => "Set a unit aside, so that its queues move on",
        Action::Requeue => "Put a unit at the tail of its queues",
        Action::Edit => "Give a unit new calls",
        Action::Discard => "Give a unit up, for a reason",
        Action::Purge => "Erase the payload, results and log of a finished unit",
        Action::Cancel => "Fail a running unit",
        Action::Resend => "Deliver a unit again from history",
    }
}

pub fn add_units(table: &mut Table) {
    let line = "POST /v1/call/{function}?queue&destination&inbound_queue&wait&hold&hold_inbound&on_failure&not_before\
                &delay&reply_to&reply_queue - Store a unit of one call, and wait for its result";
    let call = table.add(line, Submit, units::call).takes::<Map<String, Value>>().takes_content(Content::ANY_BYTES);
    call.gives::<UnitView>().stores_units(&[IDEMPOTENCY_KEY, TRACEPARENT]);
    let submit = table.add("POST /v1/units?wait - Store several units: all of them or none", Submit, units::submit);
    submit.takes::<Units<Vec<Draft>>>().gives::<Units<Vec<UnitView>>>().stores_units(&[TRACEPARENT]);
    let line = "POST /v1/exchange - Take units from another system";
    table.add(line, Submit, units::exchange).takes::<exchange::Request>().body = BodyLimit::Exchange;
    let line = "GET /v1/units?status&queue&function&destination&unqueued&error&order&cursor&limit - List units";
    table.add(line, ReadUnits, units::list);
    table.add("GET /v1/units/{tid}?wait - Show a unit with its arguments and history", ReadUnits, units::show);
    table.add("GET /v1/units/{tid}/remote?destination - Show a unit as its target has it", Read, units::trace);
    let line = "POST /v1/units/{tid}/confirm - Promise never to send a TID again";
    table.add(line, Submit, units::confirm).takes::<Reason>();
    let line = "POST /v1/bulk/units/confirm - Confirm all TIDs above an age";
    table.add(line, Submit, units::confirm_older).takes::<units::Confirmation>();
    for action in Action::ALL {
        let line = format!("POST /v1/units/{{tid}}/{action}?destination&wait - {}", summary_of(action));
        let route = table.add(&line, Operate, move |request| units::act(request, action));
        route.takes::<units::Options>().body = BodyLimit::Request;
        if action != Action::Edit {
            let line = format!("POST /v1/bulk/units/{action} - Apply `{action}` to every unit that matches");
            table.add(&line, Operate, move |request| units::act_in_bulk(request, action)).takes::<units::Selection>();
        }
    }
}

pub fn add_queues(table: &mut Table) {
    table.add("GET /v1/locks - List the locks", Read, queues::list_locks);
    for (start, which, is_outbound) in [
        ("inbound?", "inbound queues", false),
        ("outbound?destination&", "outbound queues", true),
        ("outbound/{destination}?", "queues of a destination", true),
    ] {
        let line = format!("GET /v1/queues/{start}name&status&sort&cursor&limit - List the {which} that hold units");
        table.add(&line, Read, move |request| queues::list(request, is_outbound));
    }
    let actions = [
        ("lock", "?drain - Stop a queue, or all that match a pattern", QueueAction::Lock),
        ("unlock", " - Lift a lock", QueueAction::Unlock),
        ("step", "?count&wait - Run the next unit of an unregistered or held queue", QueueAction::Step),
        ("activate", "?wait - Run all that are now in an unregistered or held queue", QueueAction::Activate),
        ("retry", " - Try the first unit of a queue again now", QueueAction::Retry),
    ];
    for queue in ["/v1/queues/inbound/{name}", "/v1/queues/outbound/{destination}/{name}"] {
        table.add(&format!("GET {queue} - Show why a queue is or is not moving"), Read, queues::show);
        table.add(&format!("GET {queue}/units?cursor&limit - List the units in a queue"), Read, queues::list_units);
        for (name, rest, action) in actions {
            let line = format!("POST {queue}/{name}{rest}");
            table.add(&line, Operate, move |request| queues::act(request, action)).takes::<queues::Options>();
        }
    }
    for (name, _, action) in actions {
        let line = format!("POST /v1/bulk/queues/{name} - Apply `{name}` to every queue that matches");
        table.add(&line, Operate, move |request| queues::act_in_bulk(request, action)).takes::<queues::Selection>();
    }
}

pub fn add_schedulers(table: &mut Table) {
    table.add("GET /v1/registrations - List the registrations", Read, schedulers::list_registrations);
    table.add("GET /v1/registrations/{pattern} - Show a registration", Read, schedulers::show_registration);
    let line = "DELETE /v1/registrations/{pattern} - Delete a registration";
    table.add(line, Operate, schedulers::delete_registration).takes::<Reason>();
    table.add("GET /v1/destinations - List the destinations", Read, schedulers::list_destinations);
    table.add("GET /v1/destinations/{name} - Show a destination", Read, schedulers::show_destination);
    let line = "DELETE /v1/destinations/{name} - Delete a destination that has no backlog";
    table.add(line, Own, schedulers::delete_destination).takes::<Reason>();
    table.add("POST /v1/destinations/{name}/test - Test the connection", Operate, schedulers::test_destination);
    let line = "POST /v1/destinations/{name}/accept - Go on with a target that has been restored or replaced";
    table.add(line, Operate, schedulers::accept_destination).takes::<Reason>();
    for (method, verb, rest) in [("PUT", "Set", Rest::Defaults), ("PATCH", "Change", Rest::Unchanged)] {
        let line = format!("{method} /v1/registrations/{{pattern}} - {verb} a registration");
        let put = move |request| schedulers::put_registration(request, rest);
        table.add(&line, Operate, put).takes_changes_to::<Registration>();
        let line = format!("{method} /v1/destinations/{{name}} - {verb} a destination");
        let put = move |request| schedulers::put_destination(request, rest);
        table.add(&line, Own, put).takes_changes_to::<Destination>();
    }
    for (rest, switch) in [
        ("register?activate - Start the scheduler", Switch::Register { activate: true }),
        ("deregister - Stop the scheduler", Switch::Deregister),
        ("activate - Start on the backlog that registering has left", Switch::Activate),
    ] {
        let line = format!("POST /v1/registrations/{{pattern}}/{rest}");
        let act = move |request| schedulers::switch_registration(request, switch);
        table.add(&line, Operate, act).takes::<schedulers::Options>();
        let line = format!("POST /v1/destinations/{{name}}/{rest}");
        let act = move |request| schedulers::switch_destination(request, switch);
        table.add(&line, Operate, act).takes::<schedulers::Options>();
    }
    table.add("GET /v1/senders?cursor&limit - List the systems that send to this one", Read, schedulers::list_senders);
    let line = "POST /v1/senders/{number}/accept - Go on with a sender that has been restored";
    table.add(line, Operate, schedulers::accept_sender).takes::<Reason>();
}
