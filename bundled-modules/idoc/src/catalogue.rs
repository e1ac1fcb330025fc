//! The tenant's definitions: a row of the table `idoc.definitions` for each type, read at most once in a call.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use tidegate_guest::raw;

use crate::definition::Definition;
use crate::names;

const TABLE: &str = "idoc.definitions";

#[derive(Default)]
pub struct Catalogue(RefCell<BTreeMap<String, Option<Rc<Definition>>>>);

impl Catalogue {
    pub fn find(&self, name: &str) -> Result<Option<Rc<Definition>>, String> {
        names::check(name).map_err(|error| format!("the IDoc type {error}"))?;
        let (key, mut loaded) = (name.to_ascii_uppercase(), self.0.borrow_mut());
        if let Some(known) = loaded.get(&key) {
            return Ok(known.clone());
        }
        let definition = raw::get(TABLE, &key).map(|row| load(&key, &row).map(Rc::new)).transpose()?;
        loaded.insert(key, definition.clone());
        Ok(definition)
    }

    pub fn require(&self, name: &str) -> Result<Rc<Definition>, String> {
        self.find(name)?.ok_or_else(|| {
            format!("the IDoc type {name} is not defined: pass its XSD, WSDL or WE60 parser export to idoc.define")
        })
    }
}

pub fn store(definition: &Definition) {
    raw::put(TABLE, &definition.name.to_ascii_uppercase(), definition.to_row().as_bytes());
}

pub fn all() -> impl Iterator<Item = Result<Definition, String>> {
    let after = |key: Option<&str>| raw::scan(TABLE, "", key, 1).pop();
    std::iter::successors(after(None), move |(key, _)| after(Some(key))).map(|(key, row)| load(&key, &row))
}

fn load(key: &str, row: &[u8]) -> Result<Definition, String> {
    let definition = str::from_utf8(row).ok().and_then(Definition::from_row);
    definition.ok_or_else(|| format!("the row {key} of the table {TABLE} is not a definition: define the type again"))
}
