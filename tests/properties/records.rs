//! What is stored comes back: journal records, units, the order of keys, and the cursors that listings go on from.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use proptest::{
    collection::{btree_set, vec},
    option,
    prelude::*,
    sample::select,
};
use serde::Serialize;
use serde_json::{Value, json};
use tidegate::{
    engine::{QueueFilter, Side, UnitFilter},
    model::{
        Time,
        view::{Detail, Page},
    },
    store::{Key, Partition},
};

use super::{
    bench::{Bench, TENANT},
    for_all,
};
use crate::simulation::disk::Disk;

#[derive(Clone, Debug)]
enum Step {
    /// A value of so many bytes, or a deletion.
    Write(Vec<u8>, Option<usize>),
    Append,
    /// Begins a checkpoint, or ends the one that was begun.
    Checkpoint,
    Recover,
}

/// Of few bytes, so that keys meet, and one is often the start of another.
fn keys() -> impl Strategy<Value = Vec<u8>> {
    (select(vec![0u8, 1, 31]), vec(select(vec![0u8, 1, 255]), 0..4))
        .prop_map(|(space, rest)| [vec![space], rest].concat())
}

fn steps() -> impl Strategy<Value = Step> {
    // Around the lengths at which their own encoding grows.
    let lengths = option::weighted(0.7, select(vec![0, 1, 127, 128, 16_383, 16_384]));
    prop_oneof![
        12 => (keys(), lengths).prop_map(|(key, length)| Step::Write(key, length)),
        1 => Just(Step::Append),
        2 => Just(Step::Checkpoint),
        1 => Just(Step::Recover),
    ]
}

#[test]
fn a_partition_reads_like_a_sorted_map_through_appends_checkpoints_and_recoveries() {
    for_all(150, vec((steps(), keys(), keys(), 1..20usize), 0..120), |steps| {
        let store = Disk::formatted().open_store().unwrap();
        let (mut db, mut fold) = (Partition::recover(store.clone(), TENANT).unwrap(), None);
        let (mut rows, mut durable) = (BTreeMap::<Key, Bytes>::new(), BTreeMap::new());
        for (index, (step, prefix, from, limit)) in steps.into_iter().enumerate() {
            match step {
                Step::Write(key, Some(length)) => {
                    let value = Bytes::from(vec![index as u8; length]);
                    db.put(key[..].into(), value.clone()).unwrap();
                    rows.insert(key.into(), value);
                }
                Step::Write(key, None) => {
                    db.delete(key[..].into()).unwrap();
                    rows.remove(&key[..]);
                }
                Step::Checkpoint if fold.is_none() => fold = db.begin_fold(),
                Step::Append | Step::Checkpoint => {
                    store.append(&db.take_groups()).unwrap();
                    durable = rows.clone();
                    if let Some(fold) = fold.take_if(|_| matches!(step, Step::Checkpoint)) {
                        store.fold(std::slice::from_ref(&fold)).unwrap();
                        db.end_fold();
                        store.trim(TENANT, fold.position).unwrap();
                    }
                }
                Step::Recover => {
                    (db, fold, rows) = (Partition::recover(store.clone(), TENANT).unwrap(), None, durable.clone())
                }
            }
            assert!(db.get(&from).unwrap().as_ref() == rows.get(&from[..]), "the key {from:?}");
            for (prefix, from, limit) in [(&prefix[..], &from[..], limit), (&prefix[..1], &[], usize::MAX)] {
                let expected = rows.clone().into_iter().filter(|(key, _)| key.starts_with(prefix) && &key[..] >= from);
                assert!(db.rows(prefix, from, limit).unwrap() == Vec::from_iter(expected.take(limit)), "{prefix:?}");
            }
        }
    });
}

/// Short, so that one is often the start of another, with the lowest and highest characters that a name may hold.
fn names() -> impl Strategy<Value = String> {
    "[ !a\"%.ß\u{10ffff}]{1,3}"
}

#[test]
fn a_unit_is_shown_as_it_was_submitted_after_a_restart() {
    let sizes = (select(vec![0, 490, 501, 502, 70_000]), option::of(0..250_000_000_000_000u64));
    let inputs = (names(), btree_set(names(), 0..4), btree_set(names(), 0..3), sizes, any::<[bool; 5]>());
    for_all(200, inputs, |(tid, queues, inbound, (length, due), [is_remote, hold, unqueues, replies, folds])| {
        let mut document = json!({"tid": tid, "queues": queues, "calls": [
            {"function": "m.f", "args": {"text": "x".repeat(length)}},
            {"function": "M.F", "body": "e30="},
        ]});
        let options = [
            (is_remote, "destinations", json!(["peer"])),
            (is_remote && !inbound.is_empty(), "inbound_queues", json!(inbound)),
            (due.is_some(), "not_before", json!(due.map(Time))),
            (unqueues, "on_failure", json!("unqueue")),
            (replies, "reply_to", json!({"function": "m.f", "queues": inbound})),
        ];
        options.into_iter().filter(|option| option.0).for_each(|(_, field, value)| document[field] = value);
        let sent = crate::support::short::with(document.clone(), "hold", hold).to_string();

        let mut bench = Bench::new();
        bench.submit(sent.as_bytes()).unwrap();
        bench.restart(folds);
        let repeat = bench.submit(sent.as_bytes()).unwrap();
        let shown = json!(bench.engine.show(repeat, Detail::Full).unwrap()[0]);
        assert_eq!(shown["status"], if hold { "held" } else { "queued" });
        document.as_object().unwrap().iter().for_each(|(field, value)| assert!(shown[field] == *value, "{field}"));
        assert_eq!(bench.engine.usage().backlog, 1);
    });
}

/// One field of each item on every page.
fn all_pages<T: Serialize>(field: &str, list: impl Fn(Option<&str>) -> tidegate::model::Result<Page<T>>) -> Value {
    let pages = std::iter::successors(list(None).ok(), |page| Some(list(Some(page.next.as_ref()?)).unwrap()));
    pages.take(1000).flat_map(|page| page.items).map(|item| json!(item)[field].take()).collect()
}

#[test]
fn listings_give_each_item_once_and_in_order_whatever_the_names_and_page_size() {
    let rows = vec((names(), "[\0 aß\u{10ffff}]{0,3}"), 1..20);
    let inputs = (vec((names(), any::<bool>()), 1..20), rows, "[ a!]{0,1}", 1..6usize, 0..20usize);
    for_all(150, inputs, |(queues, rows, stem, limit, checkpoint_at)| {
        let mut bench = Bench::new();
        bench.submit(br#"{"tid": "writer", "calls": [{"function": "m.f"}]}"#).unwrap();
        bench.run_units(&rows);
        for (index, (queue, is_outbound)) in queues.iter().enumerate() {
            let destinations = Vec::from_iter(is_outbound.then_some("peer"));
            let calls = json!([{"function": "m.f"}]);
            let unit =
                json!({"tid": index.to_string(), "queues": [queue], "destinations": destinations, "calls": calls});
            bench.submit(unit.to_string().as_bytes()).unwrap();
            if index == checkpoint_at {
                bench.restart(true);
            }
        }
        let engine = &bench.engine;

        for (side, is_outbound) in [(Side::Inbound, false), (Side::Outbound(None), true)] {
            let filter = QueueFilter { side, pattern: format!("{stem}*").parse().unwrap(), status: None };
            let wanted = queues.iter().filter(|queue| queue.1 == is_outbound && queue.0.starts_with(&stem));
            let expected = BTreeSet::from_iter(wanted.map(|queue| &queue.0));
            assert_eq!(all_pages("name", |cursor| engine.list_queues(&filter, cursor, limit)), json!(expected));
        }
        let tids =
            |wanted: &dyn Fn(usize) -> bool| (0..queues.len()).filter(|n| wanted(*n)).map(|n| n.to_string()).collect();
        let (route, queue) = (queues[0].1.then(|| "peer".parse().unwrap()), queues[0].0.parse().unwrap());
        let expected: Value = tids(&|index| queues[index] == queues[0]);
        assert_eq!(all_pages("tid", |cursor| engine.list_queue_units(&route, &queue, cursor, limit)), expected);
        let filter = UnitFilter { statuses: vec![tidegate::model::unit::Status::Queued], ..UnitFilter::default() };
        assert_eq!(all_pages("tid", |cursor| engine.list_units(&filter, cursor, limit)), tids(&|_| true));

        let expected = BTreeSet::from_iter(rows.iter().map(|(table, _)| table));
        assert_eq!(all_pages("name", |cursor| engine.list_tables(cursor, limit)), json!(expected));
        let wanted = rows.iter().filter(|(table, key)| *table == rows[0].0 && key.starts_with(&stem));
        let (table, expected) = (rows[0].0.parse().unwrap(), BTreeSet::from_iter(wanted.map(|(_, key)| key)));
        assert_eq!(all_pages("key", |cursor| engine.list_rows(&table, &stem, cursor, limit)), json!(expected));
    });
}
