//! The files of one watched folder: telling which are finished, claiming them, and setting bad ones aside.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Instant, SystemTime},
};

use bytes::Bytes;
use bytesize::ByteSize;
use foldhash::{HashMap, HashSet};
use rustix::fs::{CWD, Mode, OFlags, RenameFlags};

use crate::{
    delivery::sync_folder,
    model::{Code, Result, Tid, error::refuse},
    pipeline::Watch,
};

const CLAIMED_AT_ONCE: usize = 1024;
/// Of the entries of a folder, so many are looked at in one round.
const MOST_SEEN: usize = 200_000;
/// What programs call a file while they write it.
const UNFINISHED: [&str; 6] = [".tmp", ".part", ".partial", ".filepart", ".crdownload", "~"];
/// With a TID and the suffix of a rejected file's note, a name then fits 255 bytes.
const LONGEST_NAME: usize = 200;

/// How each file looked when it last changed, and when that was noticed.
pub type Sightings = HashMap<OsString, (Look, Instant)>;

#[derive(Clone, Copy, PartialEq)]
pub struct Look {
    modified: SystemTime,
    length: u64,
    inode: u64,
}

pub struct Inbox {
    folder: PathBuf,
    claimed: PathBuf,
}

pub struct Claim {
    path: PathBuf,
    pub tid: Tid,
    /// What it was called.
    pub name: String,
}

impl Inbox {
    pub fn new(folder: PathBuf, owner: &str) -> Self {
        Self { claimed: folder.join(format!(".taken-by-{owner}")), folder }
    }

    /// The files that were claimed before, or else those that are finished now, oldest first. Says whether it is these.
    pub fn claim(&self, watch: &Watch, sightings: &mut Sightings) -> io::Result<(Vec<Claim>, bool)> {
        let mut claims = self.claims()?;
        let are_new = claims.is_empty();
        if are_new {
            for name in self.finished_files(watch, sightings)? {
                make_own_folder(&self.claimed)?;
                let text = name.to_string_lossy();
                // These sort in the order in which they were made.
                let id = uuid::Uuid::now_v7();
                let claimed = self.claimed.join(format!("{id}.{}", &text[..text.floor_char_boundary(LONGEST_NAME)]));
                unless_missing(fs::rename(self.folder.join(&name), claimed))?;
            }
            claims = self.claims()?;
        }
        if !claims.is_empty() {
            sync_folder(&self.folder).and_then(|()| self.sync())?;
        }
        Ok((claims, are_new))
    }

    fn claims(&self) -> io::Result<Vec<Claim>> {
        if unless_missing(self.claimed.symlink_metadata())?.is_none() {
            return Ok(Vec::new());
        }
        make_own_folder(&self.claimed)?;
        let mut claims = Vec::new();
        for entry in fs::read_dir(&self.claimed)?.take(MOST_SEEN) {
            let path = entry?.path();
            let whole = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let Some((Ok(id), name)) = whole.split_once('.').map(|(id, name)| (id.parse(), name)) else { continue };
            claims.push(Claim { path, tid: Tid::from_uuid(id), name: name.into() });
        }
        claims.sort_by(|one, other| one.tid.cmp(&other.tid));
        Ok(claims)
    }

    /// Those that have stayed the same for `settle`, and that no process here has open for writing.
    fn finished_files(&self, watch: &Watch, sightings: &mut Sightings) -> io::Result<Vec<OsString>> {
        let (before, now, mut settled) = (std::mem::take(sightings), Instant::now(), Vec::new());
        let mut unsettled = Vec::new();
        let suffix = watch.suffix.as_deref().unwrap_or_default().to_lowercase();
        let is_wanted = |entry: &io::Result<fs::DirEntry>| {
            let Ok(name) = entry.as_ref().map(|entry| entry.file_name().to_string_lossy().to_lowercase()) else {
                return true;
            };
            name.ends_with(&suffix) && !name.starts_with('.') && !UNFINISHED.iter().any(|end| name.ends_with(end))
        };
        for entry in fs::read_dir(&self.folder)?.filter(is_wanted).take(MOST_SEEN) {
            let entry = entry?;
            // An empty file is one whose writer has not begun.
            let Some(file) = unless_missing(entry.metadata())?.filter(|file| file.is_file() && file.len() > 0) else {
                continue;
            };
            let (name, look) =
                (entry.file_name(), Look { modified: file.modified()?, length: file.len(), inode: file.ino() });
            let since = before.get(&name).filter(|(old, _)| *old == look).map(|(_, since)| *since);
            if since.is_some_and(|since| now - since >= watch.settle.into()) {
                settled.push((look.modified, name.clone()));
            } else {
                unsettled.push((look.modified, name.clone()));
            }
            sightings.insert(name, (look, since.unwrap_or(now)));
        }
        // An older file may have been noticed a round later than a newer one.
        if let Some(oldest) = unsettled.into_iter().min() {
            settled.retain(|file| *file < oldest);
        }
        let open = if settled.is_empty() { HashSet::default() } else { open_for_writing(&self.folder) };
        settled.retain(|(_, name)| !open.contains(name));
        settled.sort();
        Ok(settled.into_iter().map(|(_, name)| name).take(CLAIMED_AT_ONCE).collect())
    }

    /// For a file that was surely not submitted. If its name has been taken meanwhile, it keeps its TID before it.
    pub fn give_back(&self, claim: &Claim) -> io::Result<()> {
        let rename = |name: &str| {
            rustix::fs::renameat_with(CWD, &claim.path, CWD, self.folder.join(name), RenameFlags::NOREPLACE)
        };
        rename(&claim.name)
            .or_else(|_| fs::rename(&claim.path, self.folder.join(format!("{}.{}", claim.tid, claim.name))))
    }

    pub fn reject(&self, claim: &Claim, why: &str) -> io::Result<()> {
        let rejected = self.folder.join("rejected");
        make_own_folder(&rejected)?;
        let name = format!("{}.{}", claim.tid, claim.name);
        let note = rejected.join(format!("{name}.error.txt"));
        unless_missing(fs::remove_file(&note))?;
        io::Write::write_all(&mut File::create_new(note)?, format!("{why}\n").as_bytes())?;
        fs::rename(&claim.path, rejected.join(name))
    }

    pub fn sync(&self) -> io::Result<()> {
        sync_folder(&self.claimed)
    }
}

impl Claim {
    /// Whoever writes to the folder must not make us read another file, through a link.
    pub fn read(&self, limit: ByteSize) -> Result<Bytes> {
        let mut bytes = Vec::new();
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = rustix::fs::open(&self.path, flags, Mode::empty()).map(File::from).map_err(io::Error::from);
        file.and_then(|file| file.take(limit.0 + 1).read_to_end(&mut bytes)).map_err(|error| {
            let is_for_good = matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::IsADirectory)
                || self.path.is_symlink();
            if is_for_good { Code::BadRequest } else { Code::Unavailable }
                .because(format!("cannot read {}: {error}", self.name))
        })?;
        if bytes.len() as u64 > limit.0 {
            refuse!(TooLarge, "the file is larger than the limit `request_body` of {limit}");
        }
        Ok(bytes.into())
    }

    pub fn remove(&self) -> io::Result<()> {
        unless_missing(fs::remove_file(&self.path)).map(drop)
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

/// A link in its place could lead out of the granted folder.
fn make_own_folder(path: &Path) -> io::Result<()> {
    match unless_missing(path.symlink_metadata())? {
        None => fs::create_dir(path),
        Some(found) if found.is_dir() => Ok(()),
        Some(_) => Err(io::Error::other(format!("{} is in the way", path.display()))),
    }
}

/// As far as Linux shows us: the files of processes that run as our user, or of all if we are root.
fn open_for_writing(folder: &Path) -> HashSet<OsString> {
    let entries = |path: PathBuf| fs::read_dir(path).into_iter().flatten().flatten();
    let me = std::process::id().to_string();
    let is_other_process = |name: &str| name != me && name.bytes().all(|byte| byte.is_ascii_digit());
    let processes = entries("/proc".into()).filter(|entry| entry.file_name().to_str().is_some_and(is_other_process));
    let written = |descriptor: fs::DirEntry| {
        let file = fs::read_link(descriptor.path()).ok().filter(|file| file.parent() == Some(folder))?;
        (descriptor.metadata().ok()?.permissions().mode() & 0o200 != 0).then(|| file.file_name().map(Into::into))?
    };
    processes.flat_map(|process| entries(process.path().join("fd"))).filter_map(written).collect()
}
