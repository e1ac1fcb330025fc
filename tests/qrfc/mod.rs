//! Queues, schedulers, operators' actions, and the exchange between two systems.

pub mod kit;
mod proxy;

mod actions;
mod alerts;
mod backlogs;
mod commands;
mod delivery;
mod faults;
mod links;
mod queues;
mod schedulers;
mod walk_through;
