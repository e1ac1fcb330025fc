//! Backups, disks that are full or damaged, stored data from earlier versions, and growth.

mod backup;
mod damage;
mod faults;
mod fixture;
mod full_disk;
mod growth;
mod moving;
mod peers;
mod salvage;

use std::{collections::BTreeMap, ffi::OsString, fs, path::Path};

use serde_json::{Value, json};

use crate::support::{Api, Server, short::*};

/// The stdout of a command that must succeed. Its words are parted by spaces.
fn cli(server: &Server, line: &str) -> String {
    printed(server.cli().args(line.split(' ')))
}

/// The stderr of one that must fail.
fn cli_fails(server: &Server, line: &str) -> String {
    complaint(server.cli().args(line.split(' ')))
}

/// For a test of redb's own files, whichever store the others run on.
pub fn on_redb(guests: &[&str]) -> Server {
    let server = Server::on_redb("");
    guests.iter().for_each(|guest| drop(server.upload(guest)));
    server
}

pub fn stop(server: &mut Server) {
    assert!(server.terminate().success());
}

/// Stops the server, runs `tidegate restore` with these words, and starts it again.
fn restore(server: &mut Server, words: &str) -> String {
    stop(server);
    let told = cli(server, &format!("restore {words}"));
    assert_has(&cli(server, "check"), "The store is sound");
    server.start_again();
    told
}

/// Leaves its TID in the [`trail`].
fn mark(tid: &str) -> Value {
    unit(tid, &["Q"], "probe.append", json!({"list": "trail", "item": tid}))
}

#[track_caller]
fn run(api: &Api, units: impl IntoIterator<Item = Value>) {
    api.post("units?wait=100s", json!({"units": Value::from_iter(units)})).expect(200);
}

#[track_caller]
fn trail(api: &Api) -> Value {
    row(api, "lists", "trail")
}

type Files = BTreeMap<OsString, Vec<u8>>;

fn read_files(folder: &Path) -> Files {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.file_name().unwrap().into(), fs::read(path).unwrap())).collect()
}

/// Changes one byte wherever `text` stands in a stopped server's tables.
pub fn spoil(server: &Server, text: &str) {
    let path = server.data().join("store/tables.redb");
    let mut file = fs::read(&path).unwrap();
    let places = Vec::from_iter(memchr::memmem::find_iter(&file, text));
    assert!(!places.is_empty());
    places.into_iter().for_each(|place| file[place] ^= 1);
    fs::write(path, file).unwrap();
}
