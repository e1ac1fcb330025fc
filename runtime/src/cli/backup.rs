//! `tidegate backup`, and the handling of backup files that `restore` and `check` share with it.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::output::{Session, items, say, table, text};
use crate::{
    client::Request,
    node::backup::{self, Summary},
};

#[derive(Args)]
#[command(after_help = "With --tenant, only that tenant. The file holds secrets, so only you can read it.")]
pub struct Backup {
    /// An older backup of that name is replaced once the new one is whole
    file: PathBuf,
}

impl Backup {
    pub async fn run(self, session: &mut Session) -> anyhow::Result<()> {
        let request = match &session.client.tenant {
            Some(tenant) => Request::get("backup/{}", &[tenant]),
            None => Request::get("backup", &[]),
        };
        let draft = Draft::of(&self.file)?;
        let downloaded = session.client.download(request, progress("Copying", None).wrap_write(draft.file())).await;
        if let Err(error) = downloaded {
            // If the server knows why it broke off, the file's last frame says so.
            return Err(draft.verify().err().filter(|why| why.is::<backup::BrokeOff>()).unwrap_or(error));
        }
        session.print(&json!(draft.finish()?), |summary| {
            print_summary(summary)?;
            say(format_args!("The backup is in {}", self.file.display()))
        })
    }
}

/// Shown only on a terminal, and gone when it is dropped.
pub fn progress(what: &'static str, bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match bytes {
        Some(bytes) => (ProgressBar::new(bytes), "{msg} {wide_bar} {bytes}/{total_bytes} {eta}"),
        None => (ProgressBar::no_length(), "{spinner} {msg} {bytes} {elapsed}"),
    };
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    bar.with_style(style).with_message(what).with_finish(ProgressFinish::AndClear)
}

pub fn read(path: &Path, what: &'static str) -> anyhow::Result<impl Read> {
    let open = || {
        let file = File::open(path)?;
        let facts = file.metadata()?;
        ensure!(facts.is_file(), "it is no file");
        Ok(BufReader::new(progress(what, Some(facts.len())).wrap_read(file)))
    };
    open().with_context(|| format!("cannot read {}", path.display()))
}

pub fn verify(path: &Path) -> anyhow::Result<Summary> {
    backup::verify(read(path, "Verifying")?).with_context(|| format!("{} is refused", path.display()))
}

pub fn print_summary(summary: &Value) -> io::Result<()> {
    say(format_args!("Taken at {}", text(&summary["taken_at"])))?;
    table(items(&summary["tenants"]), &[("TENANT", "/name"), ("ROWS", "/rows"), ("BYTES", "/bytes")])
}

/// A backup that is being written beside its place, with mode 0600. Dropped, it leaves nothing.
pub struct Draft<'a> {
    file: NamedTempFile,
    place: &'a Path,
    folder: &'a Path,
}

impl<'a> Draft<'a> {
    pub fn of(place: &'a Path) -> anyhow::Result<Self> {
        let may_go = |facts: fs::Metadata| {
            facts.is_file() && (facts.len() == 0 || File::open(place).is_ok_and(backup::is_backup))
        };
        ensure!(
            fs::symlink_metadata(place).ok().is_none_or(may_go),
            "{} exists and is no backup file: choose another name",
            place.display()
        );
        let folder = place.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let file = tempfile::Builder::new().prefix(".tidegate-backup-").tempfile_in(folder);
        Ok(Self { file: file.with_context(|| format!("cannot write to {}", folder.display()))?, place, folder })
    }

    pub fn file(&self) -> &File {
        self.file.as_file()
    }

    fn verify(&self) -> anyhow::Result<Summary> {
        backup::verify(read(self.file.path(), "Verifying")?)
    }

    pub fn finish(self) -> anyhow::Result<Summary> {
        let summary = self.verify().context("what was written is no whole backup")?;
        let keep = || {
            self.file.as_file().sync_all()?;
            self.file.persist(self.place)?;
            File::open(self.folder)?.sync_all()
        };
        keep().with_context(|| format!("cannot write {}", self.place.display()))?;
        Ok(summary)
    }
}
