//! The destination kind `file`: one file for each unit, written under a hidden name, synced and renamed into place.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use super::{Way, label, media};
use crate::{
    document::text,
    engine::{Consignment, Failure, Landing},
    model::{Code, Result, error::refuse, tenant::Terms},
};

/// File systems allow 255 bytes for a whole name.
const LONGEST_LABEL: usize = 180;

/// The folder without symbolic links, if it lies in one that `terms` grant. With no terms it needs no grant.
pub fn granted_folder(path: &Path, terms: Option<&Terms>) -> Result<PathBuf> {
    let real = path.canonicalize();
    let covers = |granted: &PathBuf| match &real {
        Ok(real) => granted.canonicalize().is_ok_and(|granted| real.starts_with(granted)),
        Err(_) => path.starts_with(granted),
    };
    if terms.is_some_and(|terms| !terms.folders.iter().any(covers)) {
        refuse!(FolderNotGranted, "the admin has not granted this tenant the folder {}", path.display());
    }
    real.map_err(|error| {
        Code::DestinationUnreachable.because(format!("cannot open the folder {}: {error}", path.display()))
    })
}

/// Makes its names durable.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// A missing folder is not made, since it may be a share that is not mounted.
async fn in_folder(way: Way<'_>, work: impl FnOnce(&Path) -> io::Result<()> + Send + 'static) -> Result<(), String> {
    let (path, terms) = (way.settings.path.clone().unwrap_or_default(), (!way.trusted).then(|| way.terms.clone()));
    let task = tokio::task::spawn_blocking(move || {
        let folder = granted_folder(&path, terms.as_deref()).map_err(|error| error.message)?;
        work(&folder).map_err(|error| format!("cannot write to {}: {error}", path.display()))
    });
    task.await.map_err(|error| error.to_string())?
}

fn put_in_place(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<()> {
    let hidden = folder.join(format!(".{name}.tmp"));
    // What a crash has left goes first. A new file is never opened through a link.
    fs::remove_file(&hidden).ok();
    let written = File::create_new(&hidden).and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()));
    written.and_then(|()| fs::rename(&hidden, folder.join(name))).inspect_err(|_| drop(fs::remove_file(&hidden)))?;
    sync_folder(folder)
}

pub async fn write(way: Way<'_>, unit: &Consignment) -> Landing {
    let encode = |encoding: &str| text::encode(&text::decode(&unit.call.args, None)?, encoding).map(Into::into);
    let bytes = match way.settings.encoding.as_deref().map_or(Ok(unit.call.args.clone()), encode) {
        Ok(bytes) => bytes,
        Err(why) => return Landing::refused(Failure::fail(why)),
    };
    let extension = way.settings.extension.as_deref().unwrap_or(media(&unit.call).1);
    let name = format!("{:016}-{}.{extension}", unit.counter, label(unit, b".", LONGEST_LABEL));
    let results = Some(serde_json::json!([{"file": name}]).to_string().into());
    match in_folder(way, move |folder| put_in_place(folder, &name, &bytes)).await {
        Ok(()) => Landing::Taken { results, reply: Default::default() },
        Err(error) => Landing::down(error, false),
    }
}

pub async fn test(way: Way<'_>) -> Result<String, String> {
    in_folder(way, |folder| tempfile::tempfile_in(folder)?.write_all(b"test")).await?;
    Ok("the folder can be written to".into())
}
