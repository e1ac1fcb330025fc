//! The bytes of a journal record: a row of writes, one after another.

use serde::{Deserialize, Serialize};

use super::damaged;
use crate::model::Result;

#[derive(Serialize, Deserialize)]
pub struct Write<'a> {
    #[serde(with = "serde_bytes")]
    pub key: &'a [u8],
    /// `None` deletes.
    #[serde(borrow, with = "serde_bytes")]
    pub value: Option<&'a [u8]>,
    /// The length of the value that it replaces, so that recovery need not read the tables.
    pub replaces: Option<usize>,
}

impl Write<'_> {
    pub fn append_to(&self, record: &mut Vec<u8>) {
        postcard::to_io(self, record).expect("a vector takes any number of bytes");
    }
}

pub fn writes(mut record: &[u8]) -> impl Iterator<Item = Result<Write<'_>>> {
    std::iter::from_fn(move || {
        let rest = std::mem::take(&mut record);
        (!rest.is_empty()).then(|| {
            let (write, rest) =
                postcard::take_from_bytes(rest).map_err(|error| damaged(format!("a journal record: {error}")))?;
            record = rest;
            Ok(write)
        })
    })
}
