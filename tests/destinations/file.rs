//! The kind `file`.

use std::{fs, path::Path};

use serde_json::json;

use super::{
    assert_all_delivered_at_first_attempt, assert_in_order, deliver, delivering_to, parcel, raw, series, sit_out_outage,
};
use crate::{
    qrfc::kit::{Document, Watch},
    support::{short::assert_has, until},
};

/// Sorted, with hidden files.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_file_has_the_units_bytes_and_a_safe_name_from_any_tid() {
    let folder = tempfile::tempdir().unwrap();
    let server = delivering_to(json!({"kind": "file", "path": folder.path()}));
    server.order("destinations/T/test").has(json!({"detail": "the folder can be written to"}));
    let long = "é".repeat(63);
    let cases: [(&str, &[u8], &str); 6] = [
        ("order-1.a", b"\xef\xbb\xbf<a/>\r\n", "-order-1.a.xml"),
        ("../../up", b"{}", "-..%2F..%2Fup.json"),
        ("a\\b: *é", b"text", "-a%5Cb%3A%20%2A%C3%A9.txt"),
        ("empty", b"", "-empty.txt"),
        (&format!("{long}1"), b"\xff", ".bin"),
        (&format!("{long}2"), b"\xfe", ".bin"),
    ];
    let results = cases.map(|(tid, body, _)| deliver(&server, raw(tid, body))["results"][0]["file"].clone());
    assert_eq!(json!(names(folder.path())), json!(results));
    for (name, (_, body, ending)) in names(folder.path()).iter().zip(cases) {
        assert!(name.ends_with(ending), "{name}");
        assert_eq!(fs::read(folder.path().join(name)).unwrap(), body);
    }
}

#[test]
fn a_missing_folder_is_an_outage_and_names_sort_in_the_order_of_the_queues() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("share");
    let server = delivering_to(json!({"kind": "file", "path": folder, "attempts": 2, "extension": "dat"}));
    server.commit(series(0..12));
    sit_out_outage(&server, "cannot open the folder");
    server.post("destinations/T/test", json!({})).refused(502, "destination_unreachable", "share");
    fs::create_dir(&folder).unwrap();
    assert_all_delivered_at_first_attempt(&server, 36);
    let tid = |name: &String| name.split_once('-').unwrap().1.strip_suffix(".dat").unwrap().to_owned();
    assert_in_order(&Vec::from_iter(names(&folder).iter().map(tid)), 12);
}

#[test]
fn no_file_is_seen_half_written_or_is_written_twice_through_kill_9() {
    const SIZE: usize = 300_000;
    let folder = tempfile::tempdir().unwrap();
    let mut server = delivering_to(json!({"kind": "file", "path": folder.path(), "registered": false}));
    server.commit((0..30).map(|n| raw(&format!("big-{n}"), "x".repeat(SIZE)).queued(&["Q"])));
    server.order("destinations/T/register");
    let whole_files = || {
        let visible = names(folder.path()).into_iter().filter(|name| !name.starts_with('.'));
        visible.inspect(|name| assert_eq!(fs::metadata(folder.path().join(name)).unwrap().len(), SIZE as u64)).count()
    };
    for count in [2, 10, 20] {
        until("more files are there", || whole_files() >= count);
        server.kill_and_restart();
    }
    assert_all_delivered_at_first_attempt(&server, 30);
    assert_eq!((whole_files(), names(folder.path()).len()), (30, 30));
}

#[test]
fn a_file_is_written_in_its_encoding_or_not_at_all() {
    let folder = tempfile::tempdir().unwrap();
    let server = delivering_to(json!({"kind": "file", "path": folder.path(), "encoding": "ISO-8859-1"}));
    let written = |unit| fs::read(folder.path().join(deliver(&server, unit)["results"][0]["file"].as_str().unwrap()));
    assert_eq!(written(raw("text", "\u{feff}Grüße\r\n")).unwrap(), b"Gr\xfc\xdfe\r\n");
    assert_eq!(written(parcel("json", json!({"a": "é"}))).unwrap(), b"{\"a\":\"\xe9\"}");
    assert_eq!(
        written(raw("xml", "<?xml version=\"1.0\" encoding=\"UTF-8\"?><a>é</a>")).unwrap(),
        b"<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><a>\xe9</a>"
    );
    let record = deliver(&server, raw("kanji", "a\n注"));
    record.has(json!({"status": "failed", "attempt_count": 1}));
    assert_has(record["error"].as_str().unwrap(), "line 2: '注'");
    assert_eq!(names(folder.path()).len(), 3);
}
