//! Timers on a virtual clock: the real engine and store, across restarts and both changes of daylight-saving time.

use std::sync::Arc;

use serde_json::{Value, json};
use tidegate::{
    engine::{Config, Engine, Rest, TimerAction, UnitFilter},
    model::{Principal, Time, log::Actor, tenant::Terms},
    store::{Partition, RedbStore, Store},
};

const OWNER: Actor = Actor { principal: Principal::OWNER, reason: None };

struct Clocked {
    store: Arc<dyn Store>,
    engine: Engine,
    now: Time,
    _folder: tempfile::TempDir,
}

fn open(store: &Arc<dyn Store>, now: Time) -> Engine {
    let (system, tenant) = ("clocked".parse().unwrap(), "default".parse().unwrap());
    let config = Config { system, tenant, limits: Arc::default(), terms: Arc::new(Terms::unlimited()) };
    Engine::open(Partition::recover(store.clone(), 1).unwrap(), config, now, 1).unwrap()
}

impl Clocked {
    /// The timer's units wait for a consumer, so each stays to be counted.
    fn with_timer(start: &str, mut timer: Value) -> Self {
        let (folder, now) = (tempfile::tempdir().unwrap(), start.parse().unwrap());
        let store: Arc<dyn Store> = Arc::new(RedbStore::open(&folder.path().join("store"), 1 << 20).unwrap());
        let mut engine = open(&store, now);
        engine.put_destination(&"D".parse().unwrap(), br#"{"kind": "pull"}"#, Rest::Defaults, true, &OWNER).unwrap();
        timer["unit"] = json!({"calls": [{"function": "tick"}], "destinations": ["D"]});
        engine.put_timer(&"t".parse().unwrap(), timer.to_string().as_bytes(), &OWNER).unwrap();
        let mut clocked = Self { store, engine, now, _folder: folder };
        clocked.flush();
        clocked
    }

    fn flush(&mut self) {
        self.store.append(&self.engine.take_groups().unwrap()).unwrap();
    }

    /// Wakes when the engine asks, as the server does.
    fn run_without_flush(&mut self, end: &str) {
        let end: Time = end.parse().unwrap();
        while self.engine.next_tick() <= end {
            self.now = self.now.max(self.engine.next_tick());
            self.engine.set_time(self.now);
            self.engine.tick().unwrap();
        }
        self.now = end;
        self.engine.set_time(end);
    }

    fn run_until(&mut self, end: &str) {
        self.run_without_flush(end);
        self.flush();
    }

    fn restart_at(&mut self, time: &str) {
        self.now = time.parse().unwrap();
        self.engine = open(&self.store, self.now);
    }

    fn units(&self) -> Vec<Value> {
        let page = self.engine.list_units(&UnitFilter::default(), None, 100).unwrap();
        page.items.iter().map(|unit| serde_json::to_value(unit).unwrap()).collect()
    }

    /// Month, day and time in UTC.
    fn fired(&self) -> Vec<String> {
        self.units().iter().map(|unit| unit["submitted_at"].as_str().unwrap()[5..16].into()).collect()
    }
}

fn in_berlin(cron: &str) -> Value {
    json!({"cron": cron, "time_zone": "Europe/Berlin"})
}

#[test]
fn a_time_of_day_that_the_clocks_skip_fires_once_right_after_the_gap() {
    let mut clocked = Clocked::with_timer("2027-03-27T00:00:00Z", in_berlin("30 2,14 * * *"));
    clocked.run_until("2027-03-29T01:00:00Z");
    assert_eq!(clocked.fired(), ["03-27T01:30", "03-27T13:30", "03-28T01:00", "03-28T12:30", "03-29T00:30"]);
}

#[test]
fn a_time_of_day_that_the_clocks_repeat_fires_once_even_with_a_restart_between_the_two() {
    let mut clocked = Clocked::with_timer("2027-10-30T00:00:00Z", in_berlin("30 2 * * *"));
    clocked.run_until("2027-10-31T00:45:00Z");
    clocked.restart_at("2027-10-31T01:10:00Z");
    clocked.run_until("2027-11-01T02:00:00Z");
    assert_eq!(clocked.fired(), ["10-30T00:30", "10-31T00:30", "11-01T01:30"]);
}

#[test]
fn a_tick_that_was_missed_in_the_repeated_hour_fires_once() {
    let mut clocked = Clocked::with_timer("2027-10-31T00:00:00Z", in_berlin("30 2 * * *"));
    clocked.restart_at("2027-10-31T01:10:00Z");
    clocked.run_until("2027-10-31T12:00:00Z");
    assert_eq!(clocked.fired(), ["10-31T01:10"]);
}

#[test]
fn an_hourly_timer_keeps_its_hour_through_both_changes() {
    for (day, eve) in [("03-28", "03-27"), ("10-31", "10-30")] {
        for timer in [in_berlin("0 * * * *"), json!({"every": "1h"})] {
            let mut clocked = Clocked::with_timer(&format!("2027-{eve}T23:00:00Z"), timer);
            clocked.run_until(&format!("2027-{day}T03:00:00Z"));
            assert_eq!(clocked.fired(), [0, 1, 2, 3].map(|hour| format!("{day}T0{hour}:00")));
        }
    }
}

#[test]
fn ticks_missed_during_downtime_fire_as_one_and_the_rhythm_stays() {
    for timer in [in_berlin("0 * * * *"), json!({"every": "1h"})] {
        let mut clocked = Clocked::with_timer("2027-06-01T00:00:00Z", timer);
        clocked.run_until("2027-06-01T01:10:00Z");
        clocked.restart_at("2027-06-03T07:20:00Z");
        clocked.run_until("2027-06-03T08:30:00Z");
        assert_eq!(clocked.fired(), ["06-01T01:00", "06-03T07:20", "06-03T08:00"]);
    }
}

#[test]
fn a_tick_that_a_crash_undid_fires_again_with_the_same_tid() {
    let mut clocked = Clocked::with_timer("2027-06-01T00:00:00Z", json!({"at": "2027-06-01T01:00:00Z"}));
    clocked.run_without_flush("2027-06-01T01:01:00Z");
    let tid = clocked.units()[0]["tid"].take();
    for hour in [2, 4] {
        clocked.restart_at(&format!("2027-06-01T0{hour}:00:00Z"));
        clocked.run_until(&format!("2027-06-01T0{}:00:00Z", hour + 1));
    }
    assert_eq!((clocked.fired(), clocked.units()[0]["tid"].take()), (vec!["06-01T02:00".into()], tid));
}

#[test]
fn a_clock_that_is_set_back_repeats_no_tick_and_a_stopped_timer_makes_up_for_none() {
    let mut clocked = Clocked::with_timer("2027-06-01T00:00:00Z", in_berlin("0 * * * *"));
    clocked.run_until("2027-06-01T01:10:00Z");
    clocked.restart_at("2027-06-01T00:30:00Z");
    for (action, until) in [(None, "02:10"), (Some(TimerAction::Stop), "05:10"), (Some(TimerAction::Start), "06:10")] {
        action
            .into_iter()
            .for_each(|action| clocked.engine.act_on_timer(&"t".parse().unwrap(), action, &OWNER).unwrap());
        clocked.run_until(&format!("2027-06-01T{until}:00Z"));
    }
    assert_eq!(clocked.fired(), ["06-01T01:00", "06-01T02:00", "06-01T06:00"]);
}
