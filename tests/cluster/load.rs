//! Producers that each fill one queue with numbered units, through all nodes in turn, and the check of what ran.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

use reqwest::{Method, blocking::RequestBuilder};
use serde_json::json;

use super::kit::Cluster;
use crate::support::{Answer, Api, eventually, short::*, until};

const QUEUES_EACH: usize = 2;
const BACK_WITHIN: Duration = Duration::from_secs(10);
/// A frozen node never answers.
const GIVE_UP_ON_A_NODE: Duration = Duration::from_secs(1);

pub struct Producer {
    /// Its tenant at each node.
    pub apis: Vec<Api>,
    pub queue: String,
    /// The other producers go on as soon as a unit is stored.
    waits_for_runs: bool,
    pub acknowledged: AtomicU64,
}

impl Producer {
    pub fn request(&self, api: &Api, n: u64) -> RequestBuilder {
        let unit =
            unit(&format!("{}-{n}", self.queue), &[&self.queue], "probe.record", json!({"list": self.queue, "n": n}));
        let path = if self.waits_for_runs { "units?wait=60s" } else { "units" };
        api.json(Method::POST, path, &json!({"units": [unit]}))
    }

    /// Sends the unit to one node after another until it is acknowledged.
    pub fn insist(&self, n: u64) {
        let mut nodes = self.apis.iter().cycle().skip(n as usize % self.apis.len());
        eventually("the unit is acknowledged", || {
            let answer = Answer::try_from(self.request(nodes.next()?, n).timeout(GIVE_UP_ON_A_NODE))?;
            assert!([200, 202, 503].contains(&answer.status), "{answer:?}");
            (answer.status == 200 || (answer.status == 202 && !self.waits_for_runs)).then_some(())
        });
    }
}

pub struct Load {
    /// Those of the first tenant come first.
    pub producers: Vec<Producer>,
    is_over: AtomicBool,
}

/// Also when the test has failed.
struct End<'a>(&'a AtomicBool);

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl Load {
    pub fn new(cluster: &Cluster, tenants: &[&str]) -> Self {
        let producers = |token: String| {
            (0..QUEUES_EACH).map(move |index| Producer {
                apis: cluster.at_each(&token),
                queue: format!("Q{index}"),
                waits_for_runs: index == 0,
                acknowledged: AtomicU64::new(0),
            })
        };
        let producers = tenants.iter().flat_map(|name| producers(cluster.tenant(name))).collect();
        Self { producers, is_over: AtomicBool::new(false) }
    }

    /// Keeps up the load during `events`, and then checks that each acknowledged unit ran once and in order.
    pub fn during(&self, send: impl Fn(&Producer, u64) + Sync, events: impl FnOnce()) {
        thread::scope(|scope| {
            let _end = End(&self.is_over);
            for producer in &self.producers {
                scope.spawn(|| {
                    let _end = End(&self.is_over);
                    for n in (1..).take_while(|_| !self.is_over.load(SeqCst)) {
                        send(producer, n);
                        producer.acknowledged.store(n, SeqCst);
                    }
                });
            }
            self.goes_on(20);
            events();
            self.goes_on(20);
        });
        for Producer { apis, queue, acknowledged, .. } in &self.producers {
            let (api, count) = (Api::new(&apis[0].url, &apis[0].token), acknowledged.load(SeqCst));
            until("the backlog is gone", || api.get("usage").body["backlog"] == 0);
            assert_eq!(row(&api, "counters", queue), json!({"last": count, "count": count, "disorder": 0}));
        }
    }

    pub fn goes_on(&self, units: u64) {
        let goals = Vec::from_iter(self.producers.iter().map(|producer| producer.acknowledged.load(SeqCst) + units));
        until("more units are acknowledged", || {
            assert!(!self.is_over.load(SeqCst), "a producer has failed");
            self.producers.iter().zip(&goals).all(|(producer, goal)| producer.acknowledged.load(SeqCst) >= *goal)
        });
    }

    /// The first answer may be from before the fault, so it takes a second.
    pub fn is_served_again_in_time(&self, fault: Instant) {
        self.goes_on(2);
        println!("service was back after {:.1?}", fault.elapsed());
        assert!(fault.elapsed() < BACK_WITHIN, "service was back after {:?}", fault.elapsed());
    }
}
