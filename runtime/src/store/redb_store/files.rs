//! The store's folder: making it, and opening its files so that no damaged page is believed and a store that is
//! refused for its format stays as it is.

use std::{
    fs::{self, File},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use redb::{Database, DatabaseError, StorageBackend, StorageError, backends::FileBackend};

use super::{RedbStore, identity, page_sums::Summed, untouched::Untouched};
use crate::model::{Code, Error, Result};

pub const JOURNAL_FILE: &str = "journal.redb";
pub const TABLES_FILE: &str = "tables.redb";
const SUMS_FILE: &str = "tables.sums";
pub const SMALL_CACHE: usize = 4 << 20;

type Opened = Result<Database, DatabaseError>;

#[derive(Clone, Copy, PartialEq)]
pub enum Pages {
    /// All are read, and held against redb's checksums.
    Verified,
    Trusted,
}

fn file(path: &Path, write: bool) -> Result<FileBackend, DatabaseError> {
    let file = File::options().read(true).write(write).open(path)?;
    // redb would take it for a new database.
    if file.metadata()?.len() == 0 {
        return Err(StorageError::Corrupted("the file is empty".into()).into());
    }
    Ok(FileBackend::new(file))
}

fn database(backend: impl StorageBackend, cache_bytes: usize, pages: Pages) -> Opened {
    let mut builder = Database::builder();
    builder.set_cache_size(cache_bytes).set_check_integrity_on_open(pages == Pages::Verified);
    unless_it_panics(|| builder.create_with_backend(backend))
}

/// redb may panic at a page that it has not verified.
pub fn unless_it_panics<T, E: From<StorageError>>(work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    outcome.unwrap_or_else(|_| Err(StorageError::Corrupted("a page makes no sense".into()).into()))
}

fn untouched(backend: impl StorageBackend, cache_bytes: usize, pages: Pages) -> Opened {
    database(Untouched::new(backend).map_err(StorageError::from)?, cache_bytes, pages)
}

pub fn read_file(path: &Path, cache_bytes: usize, pages: Pages) -> Opened {
    untouched(file(path, false)?, cache_bytes, pages)
}

fn summed_tables(folder: &Path, write: bool) -> Result<Summed, DatabaseError> {
    let path = folder.join(SUMS_FILE);
    Ok(Summed {
        file: file(&folder.join(TABLES_FILE), write)?,
        sums: File::options().read(true).write(write).open(&path)?,
        is_learning: Arc::default(),
        sums_path: write.then_some(path),
    })
}

/// Also says whether the sums fit, as far as opening shows. If not, the whole file has been verified.
fn read_tables(folder: &Path, cache_bytes: usize) -> Result<(Database, bool), DatabaseError> {
    let by_sums = summed_tables(folder, false).and_then(|tables| untouched(tables, cache_bytes, Pages::Trusted));
    match by_sums.ok().filter(|tables| identity(tables).is_ok()) {
        Some(tables) => Ok((tables, true)),
        None => Ok((read_file(&folder.join(TABLES_FILE), cache_bytes, Pages::Verified)?, false)),
    }
}

fn write_tables_with_new_sums(folder: &Path, cache_bytes: usize) -> Opened {
    let (path, draft) = (folder.join(SUMS_FILE), folder.join("tables.sums.new"));
    let sums = File::options().read(true).write(true).create(true).truncate(true).open(&draft)?;
    let is_learning = Arc::new(AtomicBool::new(true));
    let tables = Summed {
        file: file(&folder.join(TABLES_FILE), true)?,
        sums: sums.try_clone()?,
        is_learning: is_learning.clone(),
        sums_path: Some(path.clone()),
    };
    let tables = database(tables, cache_bytes, Pages::Verified)?;
    is_learning.store(false, Relaxed);
    sums.sync_all()?;
    fs::rename(draft, path)?;
    sync(folder)?;
    Ok(tables)
}

fn sync(path: &Path) -> std::io::Result<()> {
    File::open(path)?.sync_all()
}

/// After a failed write, Linux may keep pages that never reached the disk, and recovery would take them for durable.
fn forget_cached_pages(path: &Path) -> std::io::Result<()> {
    let file = File::open(path)?;
    file.sync_all().ok();
    #[cfg(target_os = "linux")]
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
    Ok(())
}

pub fn cannot_open(path: &Path, error: DatabaseError) -> Error {
    use std::io::ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    let is_damaged = match &error {
        DatabaseError::Storage(StorageError::Io(error)) => {
            [InvalidData, NotFound, UnexpectedEof].contains(&error.kind())
        }
        error => matches!(error, DatabaseError::Storage(StorageError::Corrupted(_))),
    };
    if is_damaged {
        Code::Storage.because(format!("{} is damaged ({error}): run `tidegate check`", path.display()))
    } else {
        Error::from(error).at(path.display())
    }
}

/// Built aside and renamed, so that a crash leaves a whole store or none.
fn create(folder: &Path) -> Result<()> {
    let io = |error: std::io::Error| Code::Storage.because(format!("{}: {error}", folder.display()));
    if folder.try_exists().map_err(io)? {
        return Ok(());
    }
    let draft = folder.with_extension("new");
    fs::remove_dir_all(&draft).ok();
    fs::create_dir(&draft).map_err(io)?;
    let [journal, tables] = [JOURNAL_FILE, TABLES_FILE].map(|file| Database::create(draft.join(file)));
    RedbStore::format(&journal?, &tables?, uuid::Uuid::now_v7().as_u128())?;
    sync(&draft).and_then(|()| fs::rename(&draft, folder)).and_then(|()| sync(&folder.join(".."))).map_err(io)
}

impl RedbStore {
    /// Opens the store in `folder`, which is made if it does not exist.
    pub fn open(folder: &Path, cache_bytes: usize) -> Result<Self> {
        create(folder)?;
        [JOURNAL_FILE, TABLES_FILE, SUMS_FILE].iter().for_each(|file| drop(forget_cached_pages(&folder.join(file))));
        let (journal_path, tables_path) = (folder.join(JOURNAL_FILE), folder.join(TABLES_FILE));
        let (look, sums_fit) = read_tables(folder, SMALL_CACHE).map_err(|error| cannot_open(&tables_path, error))?;
        identity(&look)?.check_format()?;
        drop(look);
        // The journal's lock stands for the whole store. It is small, so all of it is verified.
        let journal = file(&journal_path, true).and_then(|file| database(file, SMALL_CACHE, Pages::Verified));
        let journal = journal.map_err(|error| cannot_open(&journal_path, error))?;
        let tables = if sums_fit {
            summed_tables(folder, true).and_then(|tables| database(tables, cache_bytes, Pages::Trusted))
        } else {
            write_tables_with_new_sums(folder, cache_bytes)
        };
        let store = Self::new(journal, tables.map_err(|error| cannot_open(&tables_path, error))?)?;
        store.raise_format()?;
        Ok(store)
    }

    /// Writes no byte, so it works on a disk that takes none. Every write fails.
    pub fn open_for_reading(folder: &Path, cache_bytes: usize) -> Result<Self> {
        let (journal_path, tables_path) = (folder.join(JOURNAL_FILE), folder.join(TABLES_FILE));
        let (tables, _) = read_tables(folder, cache_bytes).map_err(|error| cannot_open(&tables_path, error))?;
        let journal = read_file(&journal_path, SMALL_CACHE, Pages::Verified);
        let journal = journal.map_err(|error| cannot_open(&journal_path, error))?;
        Ok(Self { is_writable: false, ..Self::new(journal, tables)? })
    }

    /// The sizes of its two large files, and the disk space that the tables take.
    pub fn sizes(folder: &Path) -> std::io::Result<([u64; 2], u64)> {
        use std::os::unix::fs::MetadataExt;
        let (journal, tables) = (fs::metadata(folder.join(JOURNAL_FILE))?, fs::metadata(folder.join(TABLES_FILE))?);
        Ok(([journal.len(), tables.len()], tables.blocks() * 512))
    }
}
