//! Typed tables: text keys, and values stored as JSON so that the API, the console
//! and modules in other languages can read them.

use std::marker::PhantomData;

use serde::{Serialize, de::DeserializeOwned};

use crate::{Failure, Result, raw};

/// Rows fetched by one host call. A unit conflicts with writes to all that it has fetched, used or not.
const PAGE_SIZE: u32 = 64;

/// A table of the tenant, with values of type `T`. Tables need no declaration.
/// Writes commit with the unit, and reads see the unit's own writes.
pub struct Table<T> {
    name: &'static str,
    value: PhantomData<fn(T) -> T>,
}

impl<T> Table<T> {
    /// Names a table, usually in a `const`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, value: PhantomData }
    }

    /// The table's name.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// Whether there is a row under `key`.
    pub fn contains(&self, key: &str) -> bool {
        raw::get(self.name, key).is_some()
    }

    /// Removes a row, if it is there.
    pub fn delete(&self, key: &str) {
        raw::delete(self.name, key);
    }
}

impl<T: Serialize> Table<T> {
    /// Adds or replaces a row. Fails if JSON cannot carry the value.
    pub fn put(&self, key: &str, value: &T) -> Result {
        let bytes = serde_json::to_vec(value).map_err(|error| bad_row("write", self.name, key, &error))?;
        raw::put(self.name, key, &bytes);
        Ok(())
    }
}

impl<T: DeserializeOwned> Table<T> {
    /// The value under `key`. Fails if what is stored is not a `T`.
    pub fn get(&self, key: &str) -> Result<Option<T>> {
        raw::get(self.name, key).map(|bytes| self.decode(key, &bytes)).transpose()
    }

    /// The rows whose key starts with `prefix`, in key order, fetched a page at a time.
    pub fn scan(&self, prefix: &str) -> Rows<T> {
        Rows { table: Self::new(self.name), prefix: prefix.to_owned(), after: None, page: Vec::new().into_iter() }
    }

    pub(crate) fn decode(&self, key: &str, bytes: &[u8]) -> Result<T> {
        serde_json::from_slice(bytes).map_err(|error| bad_row("read", self.name, key, &error))
    }
}

#[cold]
fn bad_row(verb: &str, table: &str, key: &str, error: &serde_json::Error) -> Failure {
    Failure::Fail(format!("cannot {verb} row `{key}` of table `{table}`: {error}"))
}

/// The keys and values of a [`Table::scan`].
#[must_use = "a scan reads nothing until it is iterated"]
pub struct Rows<T> {
    table: Table<T>,
    prefix: String,
    after: Option<String>,
    page: std::vec::IntoIter<(String, Vec<u8>)>,
}

impl<T> Rows<T> {
    /// Goes on from the first key that sorts after `key`.
    pub fn after(self, key: &str) -> Self {
        Self { after: Some(key.to_owned()), page: Vec::new().into_iter(), ..self }
    }
}

impl<T: DeserializeOwned> Iterator for Rows<T> {
    type Item = Result<(String, T)>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.page.as_slice().is_empty() {
            // The host may return fewer rows than asked for, so only an empty page ends the scan.
            let page = raw::scan(self.table.name, &self.prefix, self.after.as_deref(), PAGE_SIZE);
            self.after = Some(page.last()?.0.clone());
            self.page = page.into_iter();
        }
        let (key, bytes) = self.page.next()?;
        Some(self.table.decode(&key, &bytes).map(|value| (key, value)))
    }
}
