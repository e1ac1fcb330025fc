//! The store on PostgreSQL by itself: its pages against a map in memory, half a fold, and its fence.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use tidegate::{
    model::{Code, Time},
    store::{Applicant, Group, Key, Partition, PostgresStore, Store},
};

use super::{instance::Instance, kit::postgres};

const ID: u64 = 1;

/// The cache holds a few pages.
fn open(postgres: &Instance, seat: &str, url: Option<&str>) -> tidegate::model::Result<Arc<PostgresStore>> {
    let applicant = Applicant { seat, system: "s", url, started_at: Time(0), lease: Duration::from_secs(60) };
    PostgresStore::open(&postgres.url().parse().unwrap(), &applicant, 100_000).map(Arc::new)
}

fn owner(postgres: &Instance, seat: &str) -> (Arc<PostgresStore>, Partition) {
    let store = open(postgres, seat, Some("http://localhost")).unwrap();
    assert_eq!(store.take(&[ID]).unwrap(), [ID]);
    (store.clone(), Partition::recover(store, ID).unwrap())
}

fn fold(store: &PostgresStore, db: &mut Partition) -> tidegate::model::Result<()> {
    let fold = db.begin_fold().unwrap();
    store.append(&db.take_groups())?;
    store.fold(&[fold]).map(|()| db.end_fold())
}

fn everything(db: &Partition) -> BTreeMap<Key, Bytes> {
    (0..3).flat_map(|space| db.rows(&[space], &[], usize::MAX).unwrap()).collect()
}

#[test]
fn pages_hold_what_a_map_would_while_they_split_merge_and_change_hands() {
    let (postgres, mut random, mut expected) = (postgres(""), fastrand::Rng::with_seed(7), BTreeMap::new());
    let (mut store, mut db) = owner(&postgres, "seat");
    let key = |random: &mut fastrand::Rng| Key::from_slice(&[random.u8(..3), random.u8(..40), random.u8(..)]);
    let mut most_pages = 0;
    for round in 0..24 {
        let snapshot = (Partition::recover(store.snapshot().unwrap(), ID).unwrap(), expected.clone());
        for _ in 0..[5, 200, 3000][round % 3] {
            let length = if random.u8(..100) == 0 { random.usize(30_000..200_000) } else { random.usize(..300) };
            let (key, value) = (key(&mut random), Bytes::from(vec![random.u8(..); length]));
            db.put(key.clone(), value.clone()).unwrap();
            expected.insert(key, value);
        }
        let (from, count) = (key(&mut random), random.usize(..2000));
        for key in Vec::from_iter(expected.range(from..).map(|(key, _)| key.clone()).take(count)) {
            expected.remove(&key);
            db.delete(key).unwrap();
        }
        if round % 5 == 4 {
            store.append(&db.take_groups()).unwrap();
            (store, db) = owner(&postgres, "seat");
        }
        fold(&store, &mut db).unwrap();
        assert!(everything(&db) == expected, "round {round}");
        assert!(everything(&snapshot.0) == snapshot.1, "the snapshot before round {round}");
        for key in (0..100).map(|_| key(&mut random)) {
            assert!(db.get(&key).unwrap().as_ref() == expected.get(&key), "{key:?} in round {round}");
        }
        most_pages = most_pages.max(postgres.sql("SELECT count(*) FROM pages").parse().unwrap());
    }
    assert!(most_pages > 100, "{most_pages}");
    expected.into_keys().for_each(|key| db.delete(key).unwrap());
    fold(&store, &mut db).unwrap();
    let left =
        "SELECT (SELECT count(*) < 10 FROM pages), (SELECT count(*) FROM large_values), (SELECT count(*) FROM journal)";
    assert_eq!(postgres.sql(left), "t|0|0");
}

#[test]
fn a_row_from_half_a_fold_stays_deleted() {
    let (postgres, key) = (postgres(""), Key::from_slice(&[1, 2, 3]));
    let (store, mut db) = owner(&postgres, "seat");
    db.put(key.clone(), "new".into()).unwrap();
    postgres.sql("ALTER TABLE folded ADD CONSTRAINT stop CHECK (false)");
    fold(&store, &mut db).unwrap_err();
    assert_eq!(postgres.sql("ALTER TABLE folded DROP CONSTRAINT stop; SELECT count(*) FROM pages"), "1");

    let (store, mut db) = owner(&postgres, "seat");
    db.delete(key.clone()).unwrap();
    assert_eq!(db.get(&key).unwrap(), None);
    fold(&store, &mut db).unwrap();
    assert_eq!(db.get(&key).unwrap(), None);
}

#[test]
fn an_owner_that_has_not_noticed_its_successor_can_write_nothing() {
    let postgres = postgres("");
    let contents = "SELECT (SELECT string_agg(md5(page), '') FROM pages), (SELECT count(*) FROM journal),
                    (SELECT position FROM folded)";
    for (index, write) in ["append", "fold", "erase"].into_iter().enumerate() {
        let (old, mut db) = owner(&postgres, "old");
        db.put(Key::from_slice(&[1, index as u8]), "folded".into()).unwrap();
        fold(&old, &mut db).unwrap();
        db.put(Key::from_slice(&[2, index as u8]), "appended".into()).unwrap();
        let unfolded = db.begin_fold().unwrap();
        old.append(&db.take_groups()).unwrap();

        let new = open(&postgres, "new", Some("http://localhost")).unwrap();
        assert!(new.take(&[ID]).unwrap().is_empty());
        // The old one's renewals go on, so that only the fence can stop it.
        postgres.sql("UPDATE partitions SET node = NULL");
        assert_eq!(new.take(&[ID]).unwrap(), [ID]);
        let before = postgres.sql(contents);
        let outcome = match write {
            "append" => old.append(&[Group { partition: ID, position: unfolded.position + 1, record: vec![0] }]),
            "fold" => old.fold(&[unfolded]),
            _ => old.erase(ID),
        };
        assert!(outcome.unwrap_err().message.contains("passed to another node"), "{write}");
        assert_eq!(postgres.sql(contents), before, "{write}");
    }
}

#[test]
fn nodes_and_an_offline_writer_keep_each_other_out() {
    let (postgres, node) = (postgres(""), Some("http://localhost"));
    for (first, second) in [(node, None), (None, node), (None, None)] {
        let _first = open(&postgres, "first", first).unwrap();
        assert_eq!(open(&postgres, "second", second).err().unwrap().code, Code::InUse);
    }
}
