//! Pipelines, watched folders and timers.

mod changes;
mod clock;
mod crashes;
mod files;
mod folders;
mod kit;
mod ready;
mod steps;
mod timers;
