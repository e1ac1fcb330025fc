//! The one function of the simulation, in steps between which other things happen. It moves money, looks at the
//! total or takes the next seat, and notes in the tables that it ran and in which order.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidegate::{
    engine::{Engine, Halt, Run, Transaction},
    model::signature::{Field, Function, Signature, Type},
};

pub const FUNCTION: &str = "simulation.work";
pub const ACCOUNTS: u8 = 4;

/// The argument, as the text of the parameter `job`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    /// The orders that it must keep.
    pub lines: Vec<String>,
    pub from: u8,
    pub to: u8,
    /// An edit changes it.
    pub amount: i64,
    pub has_child: bool,
}

impl Job {
    pub fn call(&self) -> serde_json::Value {
        serde_json::json!({"function": FUNCTION, "args": {"job": serde_json::to_string(self).unwrap()}})
    }

    pub fn of_args(args: &serde_json::Value) -> Self {
        serde_json::from_str(args["job"].as_str().unwrap()).unwrap()
    }

    pub fn child(&self) -> Self {
        Self { name: format!("child of {}", self.name), lines: Vec::new(), has_child: false, ..self.clone() }
    }
}

pub fn functions() -> Vec<Function> {
    let params = vec![Field { name: "job".into(), ty: Type::String }];
    vec![Function { export: None, name: "work".into(), signature: Ok(Signature { params, result: None }) }]
}

pub struct Guest {
    pub run: Run,
    pub transaction: Transaction,
    job: Job,
    steps_done: u8,
}

impl Guest {
    pub fn new(run: Run) -> Self {
        let job = Job::of_args(&serde_json::from_slice(&run.calls[0].args).unwrap());
        Self { transaction: Transaction::new(&run), run, job, steps_done: 0 }
    }

    fn change<T: Default + Serialize + for<'a> Deserialize<'a>>(
        &mut self,
        engine: &mut Engine,
        table: &str,
        key: &str,
        change: impl FnOnce(&mut T),
    ) -> Result<(), Halt> {
        let mut value = self
            .transaction
            .get(engine, table, key)?
            .map_or_else(T::default, |row| serde_json::from_slice(&row).unwrap());
        change(&mut value);
        self.transaction.set(table, key, Some(Bytes::from(serde_json::to_vec(&value).unwrap())))
    }

    /// An account with nothing in it has no row, so that scans meet rows that come and go.
    fn post(&mut self, engine: &mut Engine, account: u8, amount: i64) -> Result<(), Halt> {
        let (key, mut is_empty) = (account.to_string(), false);
        self.change(engine, "accounts", &key, |balance: &mut i64| {
            *balance += amount;
            is_empty = *balance == 0;
        })?;
        if is_empty { self.transaction.set("accounts", &key, None) } else { Ok(()) }
    }

    /// Says whether that was the last step.
    pub fn step(&mut self, engine: &mut Engine) -> Result<bool, Halt> {
        let job = self.job.clone();
        self.steps_done += 1;
        match self.steps_done {
            1 => self.post(engine, job.from, -job.amount)?,
            2 => self.post(engine, job.to, job.amount)?,
            3 if job.amount % 3 == 0 => {
                let first = self.transaction.scan(engine, "accounts", "", None, 2)?.0;
                let rest =
                    self.transaction.scan(engine, "accounts", "", first.last().map(|(key, _)| key.as_str()), 100)?.0;
                let total: i64 =
                    first.iter().chain(&rest).map(|(_, row)| serde_json::from_slice::<i64>(row).unwrap()).sum();
                assert_eq!(total, 0, "a guest saw a state that never was");
            }
            // Only the range that it scanned can show that another unit has taken the same seat.
            3 if job.amount % 3 == 1 => {
                let taken = self.transaction.scan(engine, "seats", "", None, usize::MAX)?.0.len();
                self.transaction.set("seats", &job.name, Some(taken.to_string().into()))?;
            }
            3 => {}
            4 => {
                self.change(engine, "effects", &job.name, |amounts: &mut Vec<i64>| amounts.push(job.amount))?;
                for line in &job.lines {
                    self.change(engine, "lines", line, |names: &mut Vec<String>| names.push(job.name.clone()))?;
                }
                if job.has_child {
                    let unit = self
                        .transaction
                        .prepare(&serde_json::json!({"calls": [job.child().call()]}).to_string())?
                        .unwrap();
                    self.transaction.enqueue(engine, unit)?.unwrap();
                }
            }
            _ => return Ok(true),
        }
        Ok(false)
    }
}
