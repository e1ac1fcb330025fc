//! The bundled `xslt` module, on the engine `uppsala`. That engine runs only a core of XSLT 1.0 correctly, so
//! `rewrite` puts each stylesheet in terms of that core or refuses it, and `result` finishes what the engine made.

mod engine;
mod output;
mod result;
mod rewrite;
mod sheet;
mod sort;
mod source;
mod syntax;
mod vocabulary;

use tidegate_guest::{Failure, Table};

use crate::sheet::{Files, Sheet};

tidegate_guest::module!("bundled:xslt/xslt");

/// An error is the message that the user sees.
type Result<T = ()> = std::result::Result<T, String>;

/// The name of the entry file, and all files.
const STYLESHEETS: Table<(String, Files)> = Table::new("xslt.stylesheets");

impl Guest for Module {
    fn define(name: String, stylesheet: String, files: Vec<File>) -> tidegate_guest::Result {
        let files: Files = files.into_iter().map(|file| (file.name, file.text)).collect();
        Sheet::load(&stylesheet, &files).and_then(|sheet| engine::check(&sheet)).map_err(Failure::fail)?;
        STYLESHEETS.put(&name, &(stylesheet, files))
    }

    fn transform(
        document: String,
        stylesheet: String,
        parameters: Vec<(String, String)>,
    ) -> tidegate_guest::Result<String> {
        let Some((entry, files)) = STYLESHEETS.get(&stylesheet)? else {
            return Err(Failure::fail(format!("there is no stylesheet `{stylesheet}`: store it with `xslt.define`")));
        };
        let sheet = Sheet::load(&entry, &files);
        sheet.and_then(|sheet| engine::transform(&sheet, &document, &parameters)).map_err(Failure::fail)
    }
}
