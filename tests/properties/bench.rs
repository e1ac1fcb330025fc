//! One engine on a simulated disk, for tests that feed it generated input and then read it back from that disk.

use std::sync::Arc;

use bytes::Bytes;
use tidegate::{
    engine::{Config, Engine, Report, Rest, Submitted, Transaction},
    model::{
        Principal, Result, Time,
        draft::Draft,
        limits::Limits,
        log::Actor,
        signature::{Field, Function, Signature, Type},
        tenant::Terms,
        text::from_json,
    },
    store::{Partition, Store},
};

use crate::simulation::disk::Disk;

pub const TENANT: u64 = 1;
pub const ACTOR: &Actor = &Actor { principal: Principal::ADMIN, reason: None };
pub const NOW: Time = Time(1_800_000_000_000);

/// It has the function `m.f(text: option<string>)` and the destination `peer`.
pub struct Bench {
    pub engine: Engine,
    store: Arc<dyn Store>,
}

fn open(store: &Arc<dyn Store>) -> Result<Engine> {
    let (limits, terms) = (Arc::new(Limits::default()), Arc::new(Terms::unlimited()));
    let config = Config { system: "bench".parse()?, tenant: "default".parse()?, limits, terms };
    Engine::open(Partition::recover(store.clone(), TENANT)?, config, NOW, 1)
}

impl Bench {
    pub fn new() -> Self {
        let store = Disk::formatted().open_store().unwrap();
        let mut engine = open(&store).unwrap();
        let params = vec![Field { name: "text".into(), ty: Type::Option(Box::new(Type::String)) }];
        let functions =
            [Function { export: None, name: "f".into(), signature: Ok(Signature { params, result: None }) }];
        engine.upload(&"m".parse().unwrap(), &Bytes::new(), [0; 32], &functions, None, ACTOR).unwrap();
        let link = br#"{"url": "http://peer.invalid"}"#;
        engine.put_destination(&"peer".parse().unwrap(), link, Rest::Defaults, true, ACTOR).unwrap();
        Self { engine, store }
    }

    pub fn submit(&mut self, document: &[u8]) -> Result<Vec<Submitted>> {
        let unit = from_json::<Draft>(document)?.check(self.engine.modules(), &Limits::default())?;
        self.engine.submit(vec![unit], &Principal::ADMIN)
    }

    /// Runs every unit that can run. Each writes the rows, given by table and key.
    pub fn run_units(&mut self, rows: &[(String, String)]) {
        while self.engine.wants_worker() {
            let Some(run) = self.engine.start_run().unwrap() else { continue };
            let mut transaction = Transaction::new(&run);
            rows.iter().for_each(|(table, key)| transaction.set(table, key, Some("1".into())).unwrap());
            let outcome = Ok((transaction, "[null]".into()));
            self.engine.finish_run(run.id, Report { outcome, versions: Default::default(), log: vec![] }).unwrap();
        }
    }

    /// Starts again from the journal, or `with_checkpoint` from the tables.
    pub fn restart(&mut self, with_checkpoint: bool) {
        let fold = with_checkpoint.then(|| self.engine.begin_fold().unwrap()).flatten();
        self.store.append(&self.engine.take_groups().unwrap()).unwrap();
        self.store.fold(fold.as_slice()).unwrap();
        self.engine = open(&self.store).expect("what was accepted can be read again");
    }
}
