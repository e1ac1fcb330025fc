//! Bytes changed, zeroed and cut off all over the store's files give the right data or a refusal: no wrong value, no
//! missing row, and no lost commit but the very last before a crash.

use std::{collections::BTreeMap, fs, path::Path, sync::Arc};

use bytes::Bytes;
use tidegate::{
    model::Result,
    store::{Key, Partition, RedbStore, Store},
};

use super::{Files, read_files};

const PARTITIONS: [u64; 2] = [1, 2];
const SPACES: u8 = 3;
const PAGE: usize = 4096;

type Rows = BTreeMap<Key, Bytes>;

struct Image {
    files: Files,
    rows: Vec<Rows>,
    /// Before the last commit, if the files are those of a crash.
    rows_before: Option<Vec<Rows>>,
}

/// As a crash and as a clean stop leave a store of several checkpoints and a journal.
fn images() -> [Image; 2] {
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("store");
    let store: Arc<dyn Store> = Arc::new(RedbStore::open(&folder, 1 << 20).unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    let mut partitions = PARTITIONS.map(|id| Partition::recover(store.clone(), id).unwrap());
    let (mut rows, mut before) = (vec![Rows::new(); PARTITIONS.len()], Vec::new());
    for round in 0..7 {
        before = rows.clone();
        for (db, rows) in partitions.iter_mut().zip(&mut rows) {
            for _ in 0..if round < 4 { 300 } else { 10 } {
                let key: Key =
                    [&[random.u8(..SPACES)], format!("key-{}", random.u32(..250)).as_bytes()].concat().into();
                let length = if random.u8(..200) == 0 { 6000 } else { random.usize(..24) };
                if random.u8(..6) == 0 {
                    rows.remove(&key);
                    db.delete(key).unwrap();
                } else {
                    let value = Bytes::from_iter((0..length).map(|_| random.u8(1..)));
                    rows.insert(key.clone(), value.clone());
                    db.put(key, value).unwrap();
                }
            }
        }
        store.append(&Vec::from_iter(partitions.iter_mut().flat_map(Partition::take_groups))).unwrap();
        if round < 4 {
            let folds = partitions.each_mut().map(|db| db.begin_fold().unwrap());
            store.fold(&folds).unwrap();
            partitions.iter_mut().for_each(Partition::end_fold);
            folds.iter().for_each(|fold| store.trim(fold.partition, fold.position).unwrap());
        }
    }
    let crashed = Image { files: read_files(&folder), rows: rows.clone(), rows_before: Some(before) };
    drop((partitions, store));
    [crashed, Image { files: read_files(&folder), rows, rows_before: None }]
}

/// Returns which file it has damaged, and how.
fn damage(files: &mut Files, random: &mut fastrand::Rng) -> (&'static str, String) {
    let name =
        ["tables.redb", "journal.redb", "tables.redb", "journal.redb", "tables.redb", "tables.sums"][random.usize(..6)];
    let file = files.get_mut(std::ffi::OsStr::new(name)).unwrap();
    let in_use = Vec::from_iter((0..file.len()).filter(|place| file[*place] != 0));
    let [place, other] = [(); 2].map(|()| in_use[random.usize(..in_use.len())]);
    let page_at = |place: usize| place / PAGE * PAGE..(place / PAGE * PAGE + PAGE).min(file.len());
    let (page, other_page) = (page_at(place), page_at(other));
    let kind = random.u8(..12);
    match kind {
        0 => file.truncate([0, place, page.start][random.usize(..3)]),
        1 => file[page].fill(0),
        2 if page.len() == other_page.len() => file.copy_within(other_page, page.start),
        // The flags that say which commit counts, the rest of the header, and a page's counts and pointers.
        3 => file[9] ^= random.u8(1..16),
        4 => file[random.usize(..320)] ^= 1 << random.u8(..8),
        5 => file[page.start + random.usize(..page.len().min(200))] ^= 1 << random.u8(..8),
        _ => file[place] ^= 1 << random.u8(..8),
    }
    (name, format!("damage of kind {kind} near byte {place} of {name}"))
}

fn write_files(folder: &Path, files: &Files) {
    files.iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
}

fn all_rows(db: &Partition) -> Result<Rows> {
    let spaces = (0..SPACES).map(|space| db.rows(&[space], &[], usize::MAX)).collect::<Result<Vec<_>>>()?;
    Ok(spaces.into_iter().flatten().collect())
}

/// Whether every answer that is no refusal fits `expected`, and whether there was a refusal.
fn read(store: &Arc<dyn Store>, expected: &[Rows]) -> (bool, bool) {
    let (mut fits, mut has_refused) = (true, false);
    let mut note = |answer: Result<bool>| match answer {
        Ok(is_right) => fits &= is_right,
        Err(_) => has_refused = true,
    };
    for (id, rows) in PARTITIONS.into_iter().zip(expected) {
        let db = Partition::recover(store.clone(), id);
        let Ok(db) = db.map_err(|error| note(Err(error))) else { continue };
        rows.iter().for_each(|(key, value)| note(db.get(key).map(|found| found.as_ref() == Some(value))));
        note(all_rows(&db).map(|found| found == *rows));
    }
    (fits, has_refused)
}

#[test]
fn a_damaged_file_gives_right_data_or_a_refusal_which_a_check_foretells() {
    let (images, scratch) = (images(), tempfile::tempdir().unwrap());
    let seeds = std::env::var("TIDEGATE_DAMAGE_SEEDS").unwrap_or("0..500".into());
    let (first, end) = seeds.split_once("..").expect("a range such as 0..5000");
    let seeds: std::ops::Range<u64> = first.parse().unwrap()..end.parse().unwrap();
    let mut outcomes = BTreeMap::<&str, u64>::new();
    for seed in seeds.clone() {
        let (mut random, image) = (fastrand::Rng::with_seed(seed), &images[seed as usize % 2]);
        let mut files = image.files.clone();
        let (name, how) = damage(&mut files, &mut random);
        println!("seed {seed}: {how}");
        write_files(scratch.path(), &files);

        let is_sound = RedbStore::inspect(scratch.path())
            .is_ok_and(|(store, losses)| !read(&store, &image.rows).1 && losses.list().is_empty());
        assert!(read_files(scratch.path()) == files, "a check changes nothing");
        let before = image.rows_before.as_ref().filter(|_| name == "journal.redb");
        let outcome = match RedbStore::open(scratch.path(), 1 << 20).map(|store| Arc::new(store) as Arc<dyn Store>) {
            Err(_) => "refused to open",
            Ok(store) => match read(&store, &image.rows) {
                (true, false) => "right",
                (true, true) => "refused a read",
                _ if before.is_some_and(|before| read(&store, before).0) => "lost the last commit",
                _ => panic!("seed {seed}: {how} gives wrong data"),
            },
        };
        let is_foretold = !is_sound || !outcome.starts_with("refused") || name == "tables.sums";
        assert!(is_foretold, "seed {seed}: {how} is {outcome}, and passes the check");
        if name == "tables.sums" {
            let store: Arc<dyn Store> = Arc::new(RedbStore::open(scratch.path(), 1 << 20).unwrap());
            assert_eq!(read(&store, &image.rows), (true, false), "seed {seed}: the sums are made again");
        }
        *outcomes.entry(outcome).or_default() += 1;
    }
    println!("{outcomes:?}");
    assert!(
        ["right", "refused to open", "refused a read"]
            .iter()
            .all(|outcome| outcomes[outcome] > (seeds.end - seeds.start) / 20)
    );
}
