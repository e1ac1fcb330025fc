//! What the world has been told, and the check of the promises against it. It knows nothing of the engine's insides.

use std::collections::BTreeMap;

use serde_json::Value;
use tidegate::{
    engine::Engine,
    model::{Code, view::Detail},
};

use super::guest::{ACCOUNTS, Job};

pub struct Entry {
    pub document: Value,
    pub is_remote: bool,
    /// When the engine last took it as new.
    pub taken: Option<u64>,
    pub is_acknowledged: bool,
    /// The final status, once someone has been told of it.
    pub outcome: Option<String>,
}

/// By TID.
#[derive(Default)]
pub struct Ledger(pub BTreeMap<String, Entry>);

pub fn unit(engine: &mut Engine, tid: &str) -> Option<Value> {
    let found = engine.look_up(&tid.parse().unwrap(), None).ok()?;
    Some(serde_json::to_value(&engine.show(vec![found], Detail::Full).unwrap()[0]).unwrap())
}

fn row<T: Default + serde::de::DeserializeOwned>(engine: &Engine, table: &str, key: &str) -> T {
    match engine.row(&table.parse().unwrap(), key) {
        Ok(row) => serde_json::from_slice(&row).unwrap(),
        Err(error) if error.code == Code::NotFound => T::default(),
        Err(error) => panic!("{error}"),
    }
}

impl Ledger {
    pub fn check_nothing_is_lost(&self, source: &mut Engine) {
        for (tid, entry) in self.0.iter().filter(|(_, entry)| entry.is_acknowledged) {
            let unit = unit(source, tid).unwrap_or_else(|| panic!("{tid} was acknowledged and is lost"));
            assert!(
                entry.outcome.as_ref().is_none_or(|outcome| unit["status"] == *outcome),
                "{tid} was {:?}: {unit}",
                entry.outcome
            );
        }
    }

    /// Once all is drained. Returns how many units took effect.
    pub fn check_effects(&self, source: &mut Engine, target: &Engine) -> usize {
        self.check_nothing_is_lost(source);
        let mut in_order: Vec<_> = self.0.iter().collect();
        in_order.sort_by_key(|(_, entry)| entry.taken);
        let mut lines = BTreeMap::<(bool, String), Vec<String>>::new();
        let mut balances = [[0; ACCOUNTS as usize]; 2];
        let mut effects = 0;
        for (tid, entry) in in_order {
            let unit = unit(source, tid).unwrap();
            let job = Job::of_args(&unit["calls"][0]["args"]);
            let (home, elsewhere) = if entry.is_remote { (target, &*source) } else { (&*source, target) };
            let took_effect = unit["status"] != "discarded";
            for (job, is_due) in [(job.clone(), took_effect), (job.child(), took_effect && job.has_child)] {
                let expected = Vec::from_iter(is_due.then_some(job.amount));
                assert_eq!(
                    row::<Vec<i64>>(home, "effects", &job.name),
                    expected,
                    "the effects of {} do not fit {unit}",
                    job.name
                );
                assert!(row::<Vec<i64>>(elsewhere, "effects", &job.name).is_empty());
                for amount in expected {
                    balances[usize::from(entry.is_remote)][usize::from(job.from)] -= amount;
                    balances[usize::from(entry.is_remote)][usize::from(job.to)] += amount;
                    effects += 1;
                }
            }
            for line in job.lines {
                lines.entry((entry.is_remote, line)).or_default().extend(took_effect.then(|| tid.clone()));
            }
        }
        for ((is_remote, line), expected) in lines {
            assert_eq!(
                row::<Vec<String>>(if is_remote { target } else { source }, "lines", &line),
                expected,
                "the order of {line}"
            );
        }
        for (engine, expected) in [&*source, target].into_iter().zip(balances) {
            let seats = serde_json::to_value(engine.list_rows(&"seats".parse().unwrap(), "", None, 500).unwrap().items)
                .unwrap();
            let mut seats: Vec<_> =
                seats.as_array().unwrap().iter().map(|row| row["value"].as_u64().unwrap()).collect();
            seats.sort_unstable();
            assert_eq!(seats, Vec::from_iter(0..seats.len() as u64), "a seat was taken twice");
            assert_eq!(std::array::from_fn(|account| row::<i64>(engine, "accounts", &account.to_string())), expected);
        }
        effects
    }
}
