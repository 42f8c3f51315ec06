//! The scheduler lab: real workers against a scenario's `[scheduler]`, while time passes.
//!
//! Workers (`worker`) run as threads or processes of a [`Crew`], and tell it what they deliver. Its
//! [`Ledger`] compares that with what the evaluator says is owed (`rules`). A [`Stage`] is one style on one
//! loaded layout, on which the `experiments` run; [`Lab`] runs them all.
//!
//! The [`drills`] for races and change stand apart from those.

mod clock;
mod crew;
pub mod drills;
mod experiments;
mod ledger;
mod process;
mod producer;
mod rules;
mod run;
mod stage;
mod stock;
mod worker;

pub use clock::Clock;
pub use crew::Crew;
pub use ledger::Ledger;
pub use process::{WorkerCommand, serve};
pub use run::{Lab, Observations};
pub use stage::{Stage, compile};
pub use stock::Stock;
pub use worker::{Brief, Hold, Note, Order};
