//! Writes as SQL. Each is one statement, and so one transaction.
//!
//! An aggregate's root row is changed first, and only if its version is still the one that was read.
//! The rest of the statement depends on that, so a concurrent writer is seen and never overwritten.

mod append;
mod edits;
mod entries;
mod gaps;
mod matched;
mod save;
mod update;

pub(crate) use gaps::{close_gaps, keep_positions};
pub(crate) use matched::Matched;
pub(crate) use save::{Save, SaveForm};
pub(crate) use update::{Updating, change_matched, needs_of};
