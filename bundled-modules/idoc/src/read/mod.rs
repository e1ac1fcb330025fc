//! Reads a document in whichever format it has, and hands on one IDoc at a time.

mod flat;
mod json;
mod xml;

use crate::catalogue::Catalogue;
use crate::text::content;
use crate::tree::Idoc;

type Visit<'v, 'a> = &'v mut dyn FnMut(Idoc<'a>) -> Result<(), String>;

pub fn each_idoc<'a>(
    text: &'a str,
    catalogue: &Catalogue,
    mut visit: impl FnMut(Idoc<'a>) -> Result<(), String>,
) -> Result<(), String> {
    match content(text).as_bytes() {
        [b'<', ..] => xml::read(text, &mut visit),
        [b'{' | b'[', ..] => json::read(text, catalogue, &mut visit),
        _ => flat::read(text, catalogue, &mut visit),
    }
}
