//! Writes IDocs, one at a time, as a flat file, XML or JSON; and a definition as WIT.

mod flat;
mod json;
mod wit;
mod xml;

pub use flat::Flat;
pub use json::Json;
pub use wit::wit;
pub use xml::Xml;

use crate::catalogue::Catalogue;
use crate::tree::Idoc;

pub trait Writer {
    fn write(&mut self, idoc: &Idoc, catalogue: &Catalogue, out: &mut String) -> Result<(), String>;

    /// Called after the last of one or more IDocs.
    fn finish(&self, _out: &mut String) {}
}
