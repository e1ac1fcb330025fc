//! Destinations: their settings, and the state of the link to each. A link that is down is tried again as a whole,
//! by one probe at a time, so that an outage costs no unit an attempt.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Engine, Rest, Switch,
    keys::{self, Parts, Space},
    lanes::{LaneId, LegId},
    log::about_destination,
    pull::Fetcher,
    send::Flight,
};
use crate::model::{
    Name, Result, Time,
    destination::{Destination, Kind},
    error::refuse,
    exchange::{Peer, PeerId},
    log::{Actor, Level},
    settings::patched,
    text::{count, from_json},
    view::SchedulerStatus,
};

const MOST_DESTINATIONS: usize = 1000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stored {
    pub settings: Arc<Destination>,
    /// Registered without activation.
    pub dormant: bool,
    /// The admin chose the address, so it needs no grant.
    pub trusted: bool,
    /// Who has answered so far.
    pub peer: Option<Peer>,
    /// The address has changed since then, so another tenant may answer.
    pub moved: bool,
    /// Who answers now instead of `peer`. Nothing is sent until an operator accepts it.
    pub challenger: Option<Peer>,
}

#[derive(Default)]
pub struct Link {
    pub stored: Stored,
    pub is_up: bool,
    /// Failures since units last got through.
    pub failures: u32,
    pub error: Option<String>,
    pub retry_at: Time,
    /// By request number. A probe has 0.
    pub flights: BTreeMap<u64, Flight>,
    /// Legs that the target is still running, and since when.
    pub slow: HashMap<LegId, Time>,
    /// So many units go in a request each, to find the one that was too large for the target.
    pub one_by_one: usize,
    /// Confirmations below this request number are on their way or done.
    pub confirm_from: u64,
    /// When confirmations get a request of their own.
    pub confirm_at: Time,
    /// Consumers that wait for a unit to pull.
    pub fetchers: VecDeque<Fetcher>,
}

impl Link {
    pub fn settings(&self) -> &Destination {
        &self.stored.settings
    }

    /// Why nothing gets through, and when the next try is.
    pub fn outage(&self) -> Option<(String, Option<Time>)> {
        match (&self.stored.challenger, &self.stored.peer) {
            (Some(now), Some(before)) => {
                let change = if now.id == before.id {
                    "has been restored from a backup".into()
                } else {
                    format!("answers in the place of {before}")
                };
                Some((
                    format!(
                        "{now} {change} and may lack units that were delivered: accept it, then resend what it lacks"
                    ),
                    None,
                ))
            }
            _ => self.error.clone().map(|error| (error, Some(self.retry_at))),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct DestinationView {
    name: Name,
    status: SchedulerStatus,
    /// Registered, and waiting for `activate` or the next unit.
    dormant: bool,
    backlog: u64,
    connections: usize,
    error: Option<String>,
    retry_at: Option<Time>,
    peer: Option<Peer>,
    has_token: bool,
    #[serde(skip_serializing_if = "crate::model::is_default")]
    has_password: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    header_names: Vec<String>,
    #[serde(flatten)]
    settings: Destination,
}

fn key(name: &Name) -> crate::store::Key {
    Space::Destination.key().raw(&**name)
}

impl Engine {
    pub(super) fn load_destinations(&mut self) -> Result<()> {
        for (key, stored) in self.read_all_json(Space::Destination)? {
            self.destinations.insert(keys::name_at(&key, 0)?, Link { stored, ..Link::default() });
        }
        Ok(())
    }

    pub(super) fn link(&self, name: &Name) -> Result<&Link> {
        match self.destinations.get(name) {
            Some(link) => Ok(link),
            None => refuse!(UnknownDestination, "there is no destination `{name}`"),
        }
    }

    pub(super) fn store_destination(&mut self, name: &Name, stored: Stored) -> Result<()> {
        self.write_json(key(name), &stored)?;
        self.destinations.entry(name.clone()).or_default().stored = stored;
        self.sweep_lanes(&Some(name.clone()));
        self.survey_soon();
        Ok(())
    }

    /// The settings that `json` would give, and whether that changes the address. The secrets stay only if not.
    pub fn plan_destination(&self, name: &Name, json: &[u8], rest: Rest) -> Result<(Destination, bool)> {
        #[derive(Deserialize)]
        struct Named {
            kind: Option<Kind>,
        }
        let link = self.destinations.get(name);
        let old = link.map(Link::settings);
        if old.is_none() && self.destinations.len() >= MOST_DESTINATIONS {
            refuse!(TooLarge, "a tenant can have {MOST_DESTINATIONS} destinations");
        }
        let base = match (old, from_json::<Named>(json)?.kind) {
            (Some(old), kind) if rest == Rest::Unchanged && kind.is_none_or(|kind| kind == old.kind) => {
                old.without_secrets()
            }
            (_, kind) => Destination {
                registered: old.is_none_or(|old| old.registered),
                ..Destination::new(kind.unwrap_or_default())
            },
        };
        let mut new = patched(&base, json)?;
        let same_address = old.filter(|old| old.has_address_of(&new));
        let named: BTreeMap<String, serde::de::IgnoredAny> = from_json(json)?;
        same_address.into_iter().for_each(|old| new.keep_secrets(old, |secret| named.contains_key(secret)));
        new.check()?;
        self.check_alert(new.alert.as_ref())?;
        if let Some(link) = link.filter(|link| link.settings().kind != new.kind) {
            self.check_unused(name).map_err(|error| error.at("the `kind` cannot change"))?;
            if !link.flights.is_empty() {
                refuse!(InUse, "the `kind` cannot change while a request to `{name}` is under way: try again shortly");
            }
        }
        Ok((new, same_address.is_none()))
    }

    fn check_unused(&self, name: &Name) -> Result<()> {
        let route = Some(name.clone());
        let backlog = self.meta.backlog_of(&route);
        if backlog > 0 {
            refuse!(InUse, "`{name}` has a backlog of {}: deliver or discard them first", count(backlog, "unit"));
        }
        match self.pipelines().0.values().find(|pipeline| pipeline.steps.iter().any(|step| step.route() == route)) {
            Some(pipeline) => refuse!(InUse, "the pipeline `{}` delivers to `{name}`: change it first", pipeline.name),
            None => Ok(()),
        }
    }

    /// Whether the destination takes a unit of this shape.
    pub(super) fn check_suits(&self, name: &Name, calls: usize, has_inbound_queues: bool) -> Result<()> {
        match self.destinations.get(name).map(|link| link.settings().kind) {
            None => refuse!(UnknownDestination, "there is no destination `{name}`: create it first"),
            Some(kind) if kind != Kind::Tidegate && (calls != 1 || has_inbound_queues) => refuse!(
                BadRequest,
                "`{name}` is of the kind `{kind}`, so a unit for it has exactly one call and no `inbound_queues`"
            ),
            Some(_) => Ok(()),
        }
    }

    pub fn put_destination(
        &mut self,
        name: &Name,
        json: &[u8],
        rest: Rest,
        by_admin: bool,
        actor: &Actor,
    ) -> Result<()> {
        let (settings, moves) = self.plan_destination(name, json, rest)?;
        let old = self.destinations.get(name).map(|link| link.stored.clone()).unwrap_or_default();
        let message = format!("set the destination {name} to {}", settings.place());
        if old.settings.kind != settings.kind {
            self.forget_confirmations(name)?;
            self.end_fetches(name);
        }
        let peer = old.peer.filter(|_| settings.kind == Kind::Tidegate);
        let stored = Stored {
            dormant: old.dormant && settings.registered,
            settings: Arc::new(settings),
            trusted: if moves { by_admin } else { old.trusted },
            moved: old.moved || moves,
            challenger: old.challenger.filter(|_| !moves),
            peer,
        };
        self.store_destination(name, stored)?;
        self.destinations.entry(name.clone()).or_default().is_up = false;
        self.contact_now(name);
        self.audit(actor, "configure", message, about_destination(name))
    }

    pub fn switch_destination(&mut self, name: &Name, switch: Switch, actor: &Actor) -> Result<()> {
        let mut stored = self.link(name)?.stored.clone();
        let (action, done) = switch
            .apply(&mut Arc::make_mut(&mut stored.settings).registered, &mut stored.dormant)
            .map_err(|error| error.at(name))?;
        self.store_destination(name, stored)?;
        self.contact_now(name);
        self.audit(actor, action, format!("{done} the destination {name}"), about_destination(name))
    }

    pub(super) fn activate_destination_on_arrival(&mut self, name: &Name) -> Result<()> {
        match self.destinations.get(name).filter(|link| link.stored.dormant) {
            Some(link) => self.store_destination(name, Stored { dormant: false, ..link.stored.clone() }),
            None => Ok(()),
        }
    }

    /// Goes on with the restored or new tenant that answers at the destination.
    pub fn accept_destination(&mut self, name: &Name, actor: &Actor) -> Result<()> {
        let stored = self.link(name)?.stored.clone();
        let Some(peer) = stored.challenger.clone() else { refuse!(WrongState, "nothing has changed at `{name}`") };
        let message = format!("accepted {peer} at the destination {name}");
        self.store_destination(name, Stored { peer: Some(peer), challenger: None, moved: false, ..stored })?;
        self.contact_now(name);
        self.audit(actor, "accept", message, about_destination(name))
    }

    pub fn delete_destination(&mut self, name: &Name, actor: &Actor) -> Result<()> {
        self.link(name)?;
        self.check_unused(name)?;
        if self.alert_targets().any(|target| target.destination.as_ref() == Some(name)) {
            refuse!(InUse, "alerts go to `{name}`: send them elsewhere first");
        }
        self.end_fetches(name);
        self.destinations.remove(name);
        self.db.delete(key(name))?;
        self.forget_confirmations(name)?;
        self.remove_locks_of(name)?;
        for lane in [LaneId::Outbound(name.clone()), LaneId::Unscheduled(name.clone())] {
            self.lanes.lane(&lane).busy = 0;
            self.lanes.forget(&lane);
        }
        self.audit(actor, "delete", format!("deleted the destination {name}"), about_destination(name))
    }

    /// Ends the pause of a link that is down.
    pub fn contact_now(&mut self, name: &Name) {
        if let Some(link) = self.destinations.get_mut(name) {
            link.retry_at = self.now;
            self.list_lanes_of(name);
        }
    }

    pub(super) fn list_lanes_of(&mut self, name: &Name) {
        self.lanes.list(&LaneId::Outbound(name.clone()));
        self.lanes.list_unless_idle(&LaneId::Unscheduled(name.clone()));
    }

    /// Ends the leases that have run out, and gives a turn to the links whose pause has ended or whose confirmations
    /// are due.
    pub(super) fn wake_links(&mut self) -> Result<()> {
        if self.lanes.next_contact > self.now {
            return Ok(());
        }
        let names: Vec<_> = self.destinations.keys().cloned().collect();
        names.iter().try_for_each(|name| self.end_lapsed_leases(name))?;
        let links = self.destinations.values();
        let leases = links.clone().flat_map(|link| link.flights.values().map(|flight| flight.lease_ends));
        let times = links.flat_map(|link| [link.retry_at, link.confirm_at]).chain(leases);
        self.lanes.next_contact = times.filter(|time| *time > self.now).min().unwrap_or(Time::NEVER);
        names.iter().for_each(|name| self.list_lanes_of(name));
        Ok(())
    }

    /// Requests that were under way together count as one failure.
    pub(super) fn link_failed(&mut self, name: &Name, was_probe: bool, error: String) -> Result<()> {
        let jitter = self.random.f64();
        let Some(link) = self.destinations.get_mut(name).filter(|link| link.is_up || was_probe) else { return Ok(()) };
        link.is_up = false;
        link.failures = link.failures.saturating_add(1);
        link.retry_at = self.now + link.settings().pace().pause_after(link.failures, jitter);
        self.lanes.next_contact = self.lanes.next_contact.min(link.retry_at);
        if link.error.replace(error.clone()).as_ref() == Some(&error) {
            return Ok(());
        }
        self.log(Level::Warning, format!("the destination {name} cannot be reached: {error}"), about_destination(name))
    }

    /// The store has been put back from a copy. A new incarnation has every peer stop until its operator has looked.
    pub(super) fn reincarnate(&mut self, witness: &Name) -> Result<()> {
        self.me.incarnation = PeerId(self.random.u128(..).to_le_bytes());
        self.write(Space::Identity.key(), &(self.me.id, self.me.incarnation))?;
        let message = format!(
            "the destination {witness} has seen later requests than ours: this tenant has been restored from a copy"
        );
        self.log(Level::Error, message, about_destination(witness))
    }

    /// Notes who answered, and says whether it is the one expected.
    pub(super) fn link_answered(&mut self, name: &Name, receiver: &Peer) -> Result<bool> {
        let stored = self.link(name)?.stored.clone();
        match &stored.peer {
            Some(peer) if peer == receiver && !stored.moved => {}
            Some(peer) if !peer.is(receiver) && (peer.id == receiver.id || !stored.moved) => {
                self.store_destination(name, Stored { challenger: Some(receiver.clone()), ..stored })?;
                let (why, _) = self.link(name)?.outage().unwrap_or_default();
                self.log(Level::Error, format!("the destination {name} is stopped: {why}"), about_destination(name))?;
                return Ok(false);
            }
            _ => self.store_destination(name, Stored { peer: Some(receiver.clone()), moved: false, ..stored })?,
        }
        Ok(true)
    }

    pub fn destination_view(&self, name: &Name) -> Result<DestinationView> {
        let link = self.link(name)?;
        let is_on = link.settings().registered && !link.stored.dormant;
        let (error, retry_at) = link.outage().unzip();
        let backlog = self.meta.backlog_of(&Some(name.clone()));
        let status = match self.scheduler_status(&LaneId::Outbound(name.clone()), is_on) {
            _ if is_on && error.is_some() && backlog > 0 => SchedulerStatus::WaitingForConnection,
            _ if link.flights.contains_key(&0) => SchedulerStatus::Starting,
            // Only a consumer's fetch looks for the backlog.
            SchedulerStatus::Starting | SchedulerStatus::Waiting if link.settings().kind == Kind::Pull => {
                if backlog > 0 { SchedulerStatus::WaitingForConnection } else { SchedulerStatus::Inactive }
            }
            SchedulerStatus::Inactive if !link.flights.is_empty() => SchedulerStatus::Active,
            status => status,
        };
        Ok(DestinationView {
            name: name.clone(),
            status,
            dormant: link.stored.dormant,
            backlog,
            connections: link.flights.len(),
            error,
            retry_at: retry_at.flatten(),
            peer: link.stored.peer.clone(),
            has_token: link.settings().token.is_some(),
            has_password: link.settings().password.is_some(),
            header_names: link.settings().headers.iter().flatten().map(|(name, _)| name.clone()).collect(),
            settings: link.settings().without_secrets(),
        })
    }

    pub fn list_destinations(&self) -> Result<Vec<DestinationView>> {
        self.destinations.keys().map(|name| self.destination_view(name)).collect()
    }
}
