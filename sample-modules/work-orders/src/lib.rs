//! Selective ordering: one intake receives every update from the field. Changes to a job
//! go to that job's queue, and completions to no queue, so each waits only for what it must.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tidegate_guest::{Failure, Result, Table, Unit, json};

tidegate_guest::module!("sample:work-orders/work-orders");

#[derive(Default, Serialize, Deserialize)]
struct Job {
    fields: BTreeMap<String, String>,
    changes: u64,
    completed_by: Option<String>,
}

const JOBS: Table<Job> = Table::new("jobs");

impl Guest for Module {
    // This only routes. If it judged an update and failed, every job would wait behind that one.
    fn intake(updates: Vec<Update>) -> Result {
        for update in updates {
            let unit = match update {
                Update::Change(Change { job, field, value }) => {
                    let args = json!({ "job": job, "field": field, "value": value });
                    Unit::call("work-orders.apply-change", args).queue(&queue_of(&job))
                }
                Update::Completion(Completion { job, technician }) => {
                    Unit::call("work-orders.complete", json!({ "job": job, "technician": technician }))
                }
            };
            unit.enqueue()?;
        }
        Ok(())
    }

    fn apply_change(job: String, field: String, value: String) -> Result {
        if field.is_empty() {
            return Err(Failure::fail(format!("a change to job {job} names no field")));
        }
        let mut record = JOBS.get(&job)?.unwrap_or_default();
        record.fields.insert(field, value);
        record.changes += 1;
        JOBS.put(&job, &record)
    }

    // A completion may overtake the job's first change, so it cannot count on finding a record.
    fn complete(job: String, technician: String) -> Result {
        let record = JOBS.get(&job)?.unwrap_or_default();
        JOBS.put(&job, &Job { completed_by: Some(technician), ..record })
    }
}

/// A valid queue name for any job. Two odd ids may share one, which orders more than needed but never less.
fn queue_of(job: &str) -> String {
    let safe = job.chars().take(100).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
    "JOB_".chars().chain(safe).collect()
}

#[cfg(test)]
mod tests {
    use tidegate_guest::{Value, testing::Host};

    use super::*;

    fn change(job: &str, value: &str) -> Update {
        Update::Change(Change { job: job.into(), field: "status".into(), value: value.into() })
    }

    fn routed(updates: Vec<Update>) -> Vec<Value> {
        let mut host = Host::new();
        host.run(|| Module::intake(updates)).unwrap();
        host.take_enqueued()
    }

    #[test]
    fn changes_go_to_their_jobs_queue_in_order_and_completions_to_none() {
        let completion = Update::Completion(Completion { job: "1".into(), technician: "kim".into() });
        let units = routed(vec![change("1", "driving"), change("2", "open"), completion, change("1", "on site")]);
        let routes: Value =
            units.iter().map(|unit| json!([unit["queues"], unit["calls"][0]["args"]["value"]])).collect();
        assert_eq!(routes, json!([[["JOB_1"], "driving"], [["JOB_2"], "open"], [null, null], [["JOB_1"], "on site"]]));
        assert_eq!(units[2]["calls"][0]["function"], "work-orders.complete");
    }

    #[test]
    fn no_job_id_can_block_the_intake() {
        let units = routed(vec![change("a/b*\n", ""), change(&"ü".repeat(500), ""), change("", "")]);
        assert_eq!(units.len(), 3);
        assert_eq!(units[0]["queues"], json!(["JOB_a_b__"]));
    }

    #[test]
    fn a_completion_that_overtakes_changes_loses_none() {
        let mut host = Host::new();
        host.run(|| Module::complete("1".into(), "kim".into())).unwrap();
        for status in ["driving", "on site"] {
            host.run(|| Module::apply_change("1".into(), "status".into(), status.into())).unwrap();
        }
        let job = json!({ "fields": { "status": "on site" }, "changes": 2, "completed_by": "kim" });
        assert_eq!(host.get(&Table::new("jobs"), "1"), Some(job));
    }

    #[test]
    fn a_change_without_a_field_fails() {
        let outcome = Host::new().run(|| Module::apply_change("1".into(), String::new(), "x".into()));
        assert_eq!(outcome, Err(Failure::fail("a change to job 1 names no field")));
    }
}
