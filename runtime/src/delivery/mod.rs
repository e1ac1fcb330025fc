//! Transport to destinations, with one file for each kind. What an answer means for a unit is the engine's business.

mod tidegate;

pub use tidegate::Courier;
